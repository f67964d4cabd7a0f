"""A sweep of 1,000 converged clusters, and what it does to an event that arrives meanwhile."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

from benchmarks.latency import SAMPLES, sample
from benchmarks.rig import Rig, Row, compared, verdict
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.model.hints import Sweep
from psmdb_reconciler.psmdb.objects import CLUSTER, SECRET
from tests.support.proxy import ApiProxy
from tests.support.world import World

_PER_NAMESPACE = 20
_ROUNDS = 5


def _milliseconds(work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1000

    return median(once() for _ in range(_ROUNDS))


def _grow(rig: Rig, numbers: range) -> World:
    with ThreadPoolExecutor(3) as pool:
        world, *_ = pool.map(lambda number: rig.namespace(f"fleet-{number}", _PER_NAMESPACE), numbers)
    handle(world.reconciler(namespaces=()), Sweep())
    return world


def _quiet_sweep(world: World) -> float:
    reconciler = world.reconciler(namespaces=())
    return _milliseconds(lambda: handle(reconciler, Sweep()))


def _p95(rig: Rig, world: World, sweep_seconds: float) -> float:
    process = rig.run("-A", f"--sweep-seconds={sweep_seconds}")
    samples = [sample(world) for _ in range(SAMPLES)]
    process.stop()
    return quantiles(samples, n=20)[-1]


def measure(rig: Rig) -> Iterator[Row]:
    tenth = _quiet_sweep(_grow(rig, range(5)))
    world = _grow(rig, range(5, 50))
    with ApiProxy(rig.plane) as proxy:
        handle(world.reconciler(namespaces=(), kubeconfig=proxy.kubeconfig), Sweep())
    paths = [path for method, path in proxy.requests if method == "GET"]
    title, result = "Quiet sweep, 1,000 clusters in 50 namespaces", f"{len(proxy.writes)} writes, {len(paths)} reads"
    yield Row(title, result, goal="no write", met=verdict(not proxy.writes))

    whole = _quiet_sweep(world)
    replayed = _milliseconds(
        lambda: [bool(world.kube.request("GET", path)) for path in paths if "/namespaces/" in path]
    )
    listed = _milliseconds(lambda: [sum(1 for _ in world.kube.each(kind, None)) for kind in (CLUSTER, SECRET)])
    yield compared(title, whole, "raw listings by namespace", replayed, 2)
    yield compared(title, whole, "raw cluster-wide listings", listed, 2)
    yield compared(title, whole, "100 clusters", tenth, 12)
    idle, sweeping = _p95(rig, world, 0), _p95(rig, world, 0.1)
    yield compared(
        "Secret complete to `Ready` during unending sweeps of 1,000 clusters, p95", sweeping, "idle", idle, 3
    )
