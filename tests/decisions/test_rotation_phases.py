"""The table of a rotation's steps, walked with records that only its own steps have made."""

from datetime import timedelta

import pytest

from psmdb_reconciler.rotation import phases
from psmdb_reconciler.rotation.phases import Phase, Step
from psmdb_reconciler.rotation.record import RECORD_KEY, Rotations, stored_in
from tests.support.memory import NOW

STEPS = {name: step for name, step in vars(phases).items() if isinstance(step, Step)}
# What the callers of a step set or clear along with its own time.
FIELDS = {
    "REQUEST": {"by": "command"},
    "STEP_BACK": {"begun_at": None},
    "LET_PASS": {"begun_at": None},
    "REVERT": {"proven_at": None, "unverified_at": None},
    "UNDO": {"failed_at": NOW, "resumed_at": None, "proven_at": None, "unverified_at": None},
}
NO_ROTATION = Rotations(uid="uid-mdb")


def take(record, name, now=NOW):
    return record.after(STEPS[name], now, **FIELDS.get(name, {}))


def after(path):
    record = NO_ROTATION
    for name in path.split():
        record = take(record, name)
    return record


def every_record():
    """All that the table's steps can make. They are few, since every step gets the same time."""
    found, unvisited = {NO_ROTATION.to_text(): NO_ROTATION}, [NO_ROTATION]
    while unvisited:
        record = unvisited.pop()
        for name, step in STEPS.items():
            if record.phase in step.sources and (stepped := take(record, name)).to_text() not in found:
                found[stepped.to_text()] = stepped
                unvisited.append(stepped)
    return list(found.values())


@pytest.fixture(scope="module")
def records():
    return every_record()


# These two tables do not derive from the source's, so that a change to it shows here.
PATHS = {
    "": None,
    "REQUEST": Phase.REQUESTED,
    "REQUEST BEGIN": Phase.BEGUN,
    "REQUEST BEGIN BEGIN": Phase.BEGUN,
    "REQUEST BEGIN STEP_BACK": Phase.REQUESTED,
    "REQUEST BEGIN LET_PASS": Phase.REQUESTED,
    "REQUEST DROP": Phase.DROPPED,
    "REQUEST BEGIN DROP": Phase.DROPPED,
    "REQUEST DROP REQUEST": Phase.REQUESTED,
    "REQUEST BEGIN FAIL": Phase.FAILED,
    "REQUEST BEGIN WRITE": Phase.WRITTEN,
    "REQUEST BEGIN WRITE PROVE": Phase.PROVEN,
    "REQUEST BEGIN WRITE PROVE REQUEST": Phase.REQUESTED,
    "REQUEST BEGIN WRITE PROVE REVERT": Phase.UNDONE,
    "REQUEST BEGIN WRITE PROVE UNDO": Phase.UNDONE,
    "REQUEST BEGIN WRITE PROVE UNDO RESUME": Phase.UNDONE,
    "REQUEST BEGIN WRITE END_UNSEEN": Phase.UNVERIFIED,
    "REQUEST BEGIN WRITE RESUME": Phase.RESUMED,
    "REQUEST BEGIN WRITE FAIL": Phase.FAILED,
    "REQUEST BEGIN WRITE FAIL RESUME": Phase.RESUMED,
    "REQUEST BEGIN WRITE FAIL PROVE": Phase.FAILED,
    "REQUEST BEGIN WRITE FAIL PROVE RESUME": Phase.PROVEN,
    "REQUEST BEGIN WRITE FAIL END_UNSEEN": Phase.FAILED,
    "REQUEST BEGIN WRITE FAIL END_UNSEEN RESUME": Phase.UNVERIFIED,
}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path or "no step")
def test_where_a_path_ends(path):
    assert after(path).phase == PATHS[path]


FORBIDDEN = {
    "a step with no rotation": ("", "BEGIN"),
    "a write before the values are kept": ("REQUEST", "WRITE"),
    "a proof before the write": ("REQUEST BEGIN", "PROVE"),
    "a request over one that is open": ("REQUEST BEGIN WRITE", "REQUEST"),
    "a request over a failure": ("REQUEST BEGIN WRITE FAIL", "REQUEST"),
    "a drop of written passwords": ("REQUEST BEGIN WRITE", "DROP"),
    "a step back from written passwords": ("REQUEST BEGIN WRITE", "STEP_BACK"),
    "a failure after the proof": ("REQUEST BEGIN WRITE PROVE", "FAIL"),
}


@pytest.mark.parametrize("case", FORBIDDEN)
def test_a_step_that_the_table_must_never_allow(case):
    path, name = FORBIDDEN[case]
    record = after(path)
    with pytest.raises(ValueError, match=STEPS[name].event):
        take(record, name)


@pytest.mark.parametrize("name", STEPS)
def test_a_step_is_refused_from_every_phase_that_it_does_not_list(records, name):
    step = STEPS[name]
    unlisted = [record for record in records if record.phase not in step.sources]
    assert unlisted
    for record in unlisted:
        with pytest.raises(ValueError, match=step.event):
            take(record, name)


def test_a_step_is_refused_where_it_would_end_in_a_phase_that_it_does_not_list():
    begun = after("REQUEST BEGIN")
    # Without begun_at=None, the rotation would stay begun.
    with pytest.raises(ValueError, match=phases.STEP_BACK.event):
        begun.after(phases.STEP_BACK, NOW)


@pytest.mark.parametrize("name", STEPS)
def test_a_step_leads_to_each_phase_that_it_lists_and_to_no_other(records, name):
    step = STEPS[name]
    reached = {take(record, name).phase for record in records if record.phase in step.sources}
    assert reached == set(step.targets)


@pytest.mark.parametrize("name", [name for name, step in STEPS.items() if step.stamp])
def test_a_step_records_its_time(records, name):
    step, later = STEPS[name], NOW + timedelta(minutes=1)
    record = next(record for record in records if record.phase in step.sources)
    assert getattr(take(record, name, later).current, step.stamp) == later


def test_every_phase_can_be_reached(records):
    assert {record.phase for record in records} == {None, *Phase}


def test_every_record_is_read_back_as_it_was_stored(records):
    for record in records:
        assert stored_in({RECORD_KEY: record.to_text()}) == record
