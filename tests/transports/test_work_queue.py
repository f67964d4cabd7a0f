import threading

from psmdb_reconciler.watch.work_queue import WorkQueue
from tests.support.waiting import eventually


def test_a_burst_is_one_item_and_urgent_keys_go_first():
    queue, worked = WorkQueue(), []
    for key in ("swept", "promoted"):
        queue.add(key, urgent=False)
    for key in ("burst", "burst", "promoted", "burst"):
        queue.add(key)
    queue.start(lambda keys: worked.extend(keys) or [], workers=1)
    eventually(lambda: len(queue) == 0)
    assert worked == ["burst", "promoted", "swept"]


def test_a_key_added_while_it_is_worked_on_comes_once_more_and_never_beside_itself():
    queue, worked, release = WorkQueue(), [], threading.Event()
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
    queue, worked, release = WorkQueue(background_limit=1), [], threading.Event()
    queue.start(lambda keys: worked.extend(keys) or (keys != ["urgent"] and release.wait(60) and []) or [], workers=2)
    for key in "abc":
        queue.add(key, urgent=False)
    eventually(lambda: worked)
    queue.add("urgent")
    eventually(lambda: "urgent" in worked)
    assert worked == ["a", "urgent"]
    release.set()
    eventually(lambda: len(worked) == 4)


def test_a_key_that_fails_or_crashes_comes_again():
    queue, outcomes = WorkQueue(), [lambda keys: [], lambda keys: 1 / 0, lambda keys: keys]
    queue.start(lambda keys: outcomes.pop()(keys), workers=1)
    queue.add("key")
    eventually(lambda: len(queue) == 0)
    assert outcomes == []
