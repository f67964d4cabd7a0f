"""Runs in which a real API server gets every write of the model's and the product's, and must answer alike."""

from functools import partial

import pytest

from psmdb_reconciler.sandbox.control_plane import control_plane
from tests.simulation import traces
from tests.simulation.mirror import MirroredApi
from tests.support.paths import UPSTREAM


def steps(*names):
    return [name if isinstance(name, dict) else {"name": name, "then": 30} for name in names]


RUNS = {
    "rotation": {
        "shape": {"users": "git", "custom_user": True},
        "steps": steps({"name": "race_a_write"}, "set_rotate_passwords", "time_passes", "apply", "replace", "forget"),
    },
    "flux": {
        "shape": {"tool": "flux", "users": "git", "key": "git", "certificate": "git", "default_mode": "auto"},
        "steps": steps({"name": "set_mode", "by": "hand"}, {"name": "lose_key", "how": "replace"}, "apply", "prune"),
    },
    "issuer": {
        "shape": {"backups": False},
        "steps": steps(
            {"name": "ask_for_another_issuer", "to": "Issuer/team"}, {"name": "time_passes", "seconds": 300}
        ),
    },
    "teardown": {
        "shape": {},
        "steps": steps(
            {"name": "fill_annotations", "room": 0},
            "lose_key",
            "fill_annotations",
            "fix",
            {"name": "delete_cluster", "with_it": "volumes", "then": 30},
        ),
    },
}


@pytest.fixture(scope="module")
def own_plane():
    """The model's Deployment of the operator would show to every other test of a shared server."""
    with control_plane(UPSTREAM) as started:
        yield started


@pytest.mark.parametrize("name", RUNS)
def test_a_real_api_server_answers_each_write_as_the_model_does(own_plane, name):
    simulation = traces.replay(RUNS[name], make_api=partial(MirroredApi, own_plane.kube))

    assert simulation.world.api.compared > 50
    assert simulation.world.api.differences == []
    assert simulation.violations == []
