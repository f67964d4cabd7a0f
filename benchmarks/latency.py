"""From the write that completes a users Secret to the watch event that shows the state Ready."""

import json
import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from statistics import median

from benchmarks.rig import Rig, Row, compared
from psmdb_reconciler.model.state import state_key
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET, Kind
from psmdb_reconciler.psmdb.objects import Obj
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.sandbox.processes import Process
from tests.support.proxy import ApiProxy
from tests.support.samples import users
from tests.support.world import World

SAMPLES = 100
PEERS = Path(__file__).parent / "peers"
_KEY = "MONGODB_BACKUP_PASSWORD"
_VALUE = encode(users())[_KEY]
# Long enough for the passes that follow a state write to end.
_REST_SECONDS = 0.3


def put_password(world: World, *, present: bool) -> None:
    world.kube.patch(SECRET, world.name, "mdb-users", {"data": {_KEY: _VALUE if present else None}})


def await_status(changes: Iterator[Obj], status: str) -> None:
    states = (Cluster(obj).annotations.get(state_key("secret-wait"), "") for obj in changes)
    next(state for state in states if state.startswith(f'{{"v":1,"status":"{status}"'))


def changes_from_now(world: World, kind: Kind) -> Iterator[Obj]:
    version = next(world.kube.pages(kind, world.name, limit=1))["metadata"]["resourceVersion"]
    return (obj for _, obj in world.kube.watch(kind, world.name, version, metadata_only=True))


def sample(world: World) -> float:
    changes = changes_from_now(world, CLUSTER)

    def milliseconds_until(status: str) -> float:
        time.sleep(_REST_SECONDS)
        began = time.perf_counter()
        put_password(world, present=status == "Ready")
        await_status(changes, status)
        return (time.perf_counter() - began) * 1000

    # This half also opens the watch.
    milliseconds_until("Waiting")
    return milliseconds_until("Ready")


def reads_of_one_pass(rig: Rig) -> list[str]:
    """What a pass with no cache reads before its state write, recorded by a proxy, for the peers to repeat."""
    world = rig.namespace("recorded")
    with ApiProxy(rig.plane) as proxy:
        reconciler = world.reconciler(kubeconfig=proxy.kubeconfig)
        for present in (False, True):
            put_password(world, present=present)
            proxy.requests.clear()
            reconciler.reconcile(world.name, "mdb")
        reads = takewhile(lambda request: request[0] == "GET", proxy.requests)
        return [path.replace(world.name, "{namespace}") for _, path in reads]


def start_peer(rig: Rig, peer: str, world: World, reads: list[str]) -> Process:
    script = str(PEERS / f"{peer}_peer.py")
    command = ["-m", "kopf", "run", "--standalone", "-q", "-n", world.name, script] if peer == "kopf" else [script]
    process = rig.python(*command, PYTHONPATH=str(PEERS), NAMESPACE=world.name, READS=json.dumps(reads))
    process.wait_until(lambda: state_key("secret-wait") in world.cluster().annotations)
    return process


def against_peers(rig: Rig) -> Iterator[Row]:
    reads = reads_of_one_pass(rig)
    worlds = {name: rig.namespace(name) for name in ("product", "kopf", "floor", "bare")}
    rig.run("-n", "product")
    for peer in ("kopf", "floor"):
        start_peer(rig, peer, worlds[peer], reads)
    needed = [path for path in reads if "perconaservermongodbs?" in path]
    needed.append("/api/v1/namespaces/{namespace}/secrets/mdb-users")
    start_peer(rig, "floor", worlds["bare"], needed)
    # In turns, so that the machine's moods fall on all alike.
    rounds = [[sample(world) for world in worlds.values()] for _ in range(SAMPLES)]
    ours, kopf, floor, bare = map(median, zip(*rounds, strict=True))
    yield compared("Secret complete to `Ready`, median", ours, f"kopf, with {len(reads)} reads", kopf)
    yield compared("Secret complete to `Ready`, median", ours, "floor", floor)
    yield Row(
        f"The floor with only the {len(needed)} reads that its write needs",
        f"{bare:.1f} ms",
        f"kopf: {kopf:.1f} ms",
        f"{bare / kopf:.2f}",
    )
