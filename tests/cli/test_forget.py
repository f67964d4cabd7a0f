import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.psmdb.objects import PREFIX
from tests.support.world import cli

ASKS = {PREFIX + "tls-issuer": "builtin"}


@pytest.fixture
def recorded(world):
    for name in ("mdb", "other"):
        world.create_cluster(asks={"tls-issuer": "builtin"}, name=name)
        world.reconcile(name)
    return world


def forgotten(world):
    return [name for name in ("mdb", "other") if world.cluster(name).annotations == ASKS]


@pytest.mark.parametrize(
    ("words", "exit_code", "names"),
    [
        (["mdb"], 0, ["mdb"]),
        (["mdb", "other"], 0, ["mdb", "other"]),
        (["--all"], 0, ["mdb", "other"]),
        (["mdb", "--dry-run"], 0, []),
        (["mdb", "typo"], 2, []),
        ([], 2, []),
    ],
)
def test_it_removes_the_states_and_nothing_else(recorded, words, exit_code, names):
    before = recorded.secrets()
    assert recorded.cli("forget", *words).exit_code == exit_code
    assert forgotten(recorded) == names
    assert recorded.secrets() == before


def test_a_disabled_cluster_is_forgotten_and_a_second_run_writes_nothing(recorded, proxy):
    recorded.annotate({"mode": "disabled", "state.of-a-later-release": "{}"})
    assert recorded.cli("forget", "mdb").output == f"{recorded.name}/mdb forgotten\n"
    assert recorded.cluster().annotations == ASKS | {PREFIX + "mode": "disabled"}
    assert recorded.cli("forget", "mdb", kubeconfig=proxy.kubeconfig).exit_code == 0
    assert proxy.writes == []


def test_in_every_namespace_one_refusal_stops_no_other_and_is_reported(world, new_world, proxy):
    other = new_world()
    for tenant in (world, other):
        tenant.create_cluster(name=world.name)
        tenant.reconcile(world.name)
    proxy.forbid(f"/{min(world.name, other.name)}/{CLUSTER.plural}", "PATCH")
    result = cli("forget", world.name, "-A", "--kubeconfig", proxy.kubeconfig)
    assert result.exit_code == 2
    assert result.stdout == f"{max(world.name, other.name)}/{world.name} forgotten\n"
    assert "403" in result.stderr
