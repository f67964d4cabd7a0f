"""A sidecar that we restart must not start so soon after a write that it stays in doubt."""

import pytest

from tests.simulation import traces
from tests.simulation.world.api import annotations_of
from tests.simulation.world.truth import stale_sidecars

HURRY = {"name": "hurry_the_kubelet"}
CURES = {
    "recover": [
        {"name": "cut_off_the_operator", "after_users": 5},
        {"name": "change_passwords", "then": 30},
        HURRY,
        {"name": "recover"},
    ],
    "fix": [
        {"name": "stop_operator"},
        {"name": "change_a_password_everywhere"},
        HURRY,
        {"name": "fix", "arguments": "mdb --yes --login"},
    ],
}
AFTERWARDS = [{"name": "start_what_was_stopped", "then": 90}]


@pytest.mark.parametrize("command", CURES)
def test_functions_that_may_not_exec_have_no_doubt_after_the_command(command):
    simulation = traces.replay({"shape": {"login_probe": False}, "steps": CURES[command] + AFTERWARDS})
    site = simulation.tenants["shop"].site

    assert simulation.reached["action RestartSidecars"] > 0
    assert stale_sidecars(site) == []
    assert "SidecarCredentialStale" not in str(annotations_of(site.cluster))
    assert simulation.violations == []
