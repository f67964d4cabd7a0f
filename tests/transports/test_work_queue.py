import threading
from operator import itemgetter

from psmdb_reconciler.watch.work_queue import Lane, Limit, WorkQueue
from tests.support.waiting import eventually


def test_a_burst_is_one_item_and_a_swept_key_can_become_urgent():
    queue, worked = WorkQueue({}), []
    for key in ("swept", "promoted"):
        queue.add(key, Lane.BACKGROUND)
    for key in ("burst", "burst", "promoted", "burst"):
        queue.add(key)
    queue.start(lambda keys: worked.extend(keys) or [], workers=1)
    eventually(lambda: len(queue) == 0)
    assert worked == ["swept", "burst", "promoted"]


def test_a_key_added_while_it_is_worked_on_comes_once_more_and_never_beside_itself():
    queue, worked, release = WorkQueue({}), [], threading.Event()
    queue.start(lambda keys: worked.extend(keys) or (keys == ["slow"] and release.wait(60) and []) or [], workers=3)
    queue.add("slow")
    eventually(lambda: worked)
    for key in ("slow", "slow", "other"):
        queue.add(key)
    eventually(lambda: "other" in worked)
    assert worked == ["slow", "other"]
    release.set()
    eventually(lambda: len(queue) == 0)
    assert worked == ["slow", "other", "slow"]


def test_background_work_leaves_a_worker_free():
    queue, worked, release = WorkQueue({Lane.BACKGROUND: Limit(1)}), [], threading.Event()
    queue.start(lambda keys: worked.extend(keys) or (keys != ["urgent"] and release.wait(60) and []) or [], workers=2)
    for key in "abc":
        queue.add(key, Lane.BACKGROUND)
    eventually(lambda: worked)
    queue.add("urgent")
    eventually(lambda: "urgent" in worked)
    assert worked == ["a", "urgent"]
    release.set()
    eventually(lambda: len(worked) == 4)


def test_a_key_that_fails_or_crashes_comes_again():
    queue, outcomes = WorkQueue({}), [lambda keys: [], lambda keys: 1 / 0, lambda keys: keys]
    queue.start(lambda keys: outcomes.pop()(keys), workers=1)
    queue.add("key")
    eventually(lambda: len(queue) == 0)
    assert outcomes == []


def test_tenants_and_their_sweeps_take_turns():
    queue, worked = WorkQueue({}, itemgetter(0)), []
    for key in ("a1", "a2", "a3", "b1"):
        queue.add(key)
    queue.add("a-swept", Lane.BACKGROUND)
    queue.start(lambda keys: worked.extend(keys) or [], workers=1)
    eventually(lambda: len(queue) == 0)
    assert worked == ["a1", "b1", "a-swept", "a2", "a3"]


def test_slow_work_has_a_limit_and_what_is_put_off_comes_again():
    queue, release = WorkQueue({Lane.SLOW: Limit(3, for_a_tenant=2)}, itemgetter(0)), threading.Event()
    asked, slow = set(), []

    def work(keys):
        if may := queue.may_be_slow(keys[0]):
            slow.extend(keys)
        asked.update(keys)
        return (may and release.wait(60) and []) or []

    queue.start(work, workers=8)
    for key in ("a1", "a2", "a3", "b1", "c1"):
        queue.add(key)
        eventually(lambda key=key: key in asked)
    assert slow == ["a1", "a2", "b1"]
    release.set()
    eventually(lambda: len(queue) == 0)
    assert sorted(slow) == sorted(asked)


def test_the_marks_of_a_burst_add_up_and_are_not_lost_with_a_failure():
    queue, seen = WorkQueue({}), []

    def fail_once(keys):
        seen.append(queue.marks_of("key"))
        return keys if len(seen) == 1 else []

    for marks in (1, 0, 2):
        queue.add("key", marks=marks)
    queue.start(fail_once, workers=1)
    eventually(lambda: len(queue) == 0)
    assert seen == [3, 3]


def test_the_earlier_of_two_timers_brings_the_key_with_its_marks():
    queue, seen = WorkQueue({}), []
    queue.start(lambda keys: seen.append(queue.marks_of("key")) or [], workers=1)
    queue.add_later("key", 3000, marks=1)
    queue.add_later("key", 0.05, marks=2)
    queue.add_later("key", 3000, marks=4)
    assert eventually(lambda: seen) == [2]
