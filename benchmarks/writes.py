"""What a rotation and a repair cost the API server, with no cache."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from benchmarks.rig import Rig, Row
from tests.support.proxy import ApiProxy
from tests.support.rotation import Fleet
from tests.support.samples import PMM2

_UNTIL_ITS_TURN = timedelta(seconds=16)


def _rotation(rig: Rig, proxy: ApiProxy) -> Row:
    """A pass of all five functions after the request, one when its turn comes, and one after the operator's."""
    world = rig.namespace("rotating", clusters=0)
    fleet = Fleet(world, rig.operator, rig.mongod, rig.ssl)
    fleet.add()
    functions = fleet.reconciler(kubeconfig=proxy.kubeconfig)
    functions.reconcile(world.name, "mdb")
    proxy.requests.clear()

    world.annotate({"rotate-passwords": "once"})
    functions.reconcile(world.name, "mdb")
    functions.clock = lambda: datetime.now(UTC) + _UNTIL_ITS_TURN
    functions.reconcile(world.name, "mdb")
    assert fleet.operator_rotates()
    functions.reconcile(world.name, "mdb")
    assert fleet.phase() == "proven"
    return _calls("API calls for one rotation, with no cache", proxy)


def _fix(rig: Rig, proxy: ApiProxy) -> Row:
    """A PMM credential goes into the users Secret and into the internal one."""
    world = rig.namespace("repaired")
    world.reconcile()
    world.put_secret("pmm", {"PMM_SERVER_API_KEY": b"a-good-key"})
    world.patch_spec(PMM2)
    world.annotate({"pmm-secret": "pmm"})
    world.set_state("initializing")
    proxy.requests.clear()

    assert world.cli("fix", "mdb", "--yes", kubeconfig=proxy.kubeconfig).exit_code == 0
    assert sum("/secrets" in path for _, path in proxy.writes) == 2
    return _calls("API calls for a `fix` of two Secrets", proxy)


def _calls(title: str, proxy: ApiProxy) -> Row:
    return Row(title, str(len(proxy.requests)), f"of which writes: {len(proxy.writes)}")


def measure(rig: Rig) -> Iterator[Row]:
    with ApiProxy(rig.plane) as proxy:
        yield _rotation(rig, proxy)
        yield _fix(rig, proxy)
