"""A minute of random steps, the same each time. `make simulate` runs long, on fresh seeds."""

import json
from pathlib import Path

import pytest

from tests.simulation import machine, traces
from tests.simulation.invariants.groups import AFTER_STEP
from tests.simulation.survey import survey

FOUND_BEFORE = sorted(Path(__file__).with_name("found").glob("*.json"))


@pytest.mark.parametrize("first", range(0, 20, 5))
def test_random_steps_break_no_invariant(first):
    machine.run(machine.Machine, range(first, first + 5), shrink=True)


@pytest.mark.parametrize("file", FOUND_BEFORE, ids=lambda file: file.stem)
def test_steps_that_once_broke_an_invariant_break_none(file):
    assert traces.replay(json.loads(file.read_text())).violations == []


def test_a_violation_shrinks_to_its_cause_and_replays(request):
    def nobody_forgets(simulation, tenant):
        if simulation.reached["step forget"]:
            yield "planted", "forget was run"

    AFTER_STEP(nobody_forgets)
    request.addfinalizer(AFTER_STEP.pop)
    kind = "nobody_forgets: planted"
    steps = [{"name": name} for name in ("apply", "replace", "forget", "status")]

    shrunk = traces.shrunk({"shape": {"backups": False}, "steps": steps}, kind)

    assert shrunk == {"shape": {}, "steps": [{"name": "forget"}]}
    assert [violation.kind for violation in traces.replay(shrunk).violations] == [kind]


def test_a_seed_names_one_run(monkeypatch):
    monkeypatch.setattr(machine, "STEPS_IN_A_RUN", 25)

    first, second = survey([7]), survey([7])

    assert first.steps > 0
    assert first.reached == second.reached


def test_the_model_knows_nothing_of_the_product():
    sources = Path(__file__).with_name("world").glob("*.py")

    assert [source.name for source in sources if "psmdb_reconciler" in source.read_text()] == []
