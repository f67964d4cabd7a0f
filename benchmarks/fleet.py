"""Sweeps of 1,000 converged clusters, doctor on them, and then 5,000 in one process."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles

from benchmarks.footprint import peak_megabytes
from benchmarks.latency import SAMPLES, sample
from benchmarks.rig import Rig, Row, compared, sweeps_done
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.entrypoints.embedded import Embedded
from psmdb_reconciler.model.hints import Sweep
from psmdb_reconciler.model.settings import PROBES
from tests.support.proxy import ApiProxy
from tests.support.world import World, cli

_PER_NAMESPACE = 20
_ROUNDS = 5
# No proof falls due while a sweep is timed.
_A_DAY = 86400
_SETTINGS = {"namespaces": (), "probes": PROBES, "recheck_seconds": _A_DAY}


def _milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def _grow(rig: Rig, numbers: range) -> World:
    with ThreadPoolExecutor(3) as pool:
        world, *_ = pool.map(lambda number: rig.namespace(f"fleet-{number}", _PER_NAMESPACE), numbers)
    return world


def _sweeps(rig: Rig, world: World) -> Iterator[Row]:
    stateless, cached = world.reconciler(**_SETTINGS), world.reconciler(**_SETTINGS)
    with ApiProxy(rig.plane) as proxy:
        handle(world.reconciler(kubeconfig=proxy.kubeconfig, **_SETTINGS), Sweep())
    assert not proxy.writes
    paths = [path for _, path in proxy.requests if "/namespaces/" in path]
    service = Embedded(cached, 0)
    service.start()
    while not cached.results.swept_at:
        time.sleep(0.1)
    ways = (
        lambda: handle(cached, Sweep()),
        lambda: handle(stateless, Sweep()),
        lambda: handle(world.reconciler(**_SETTINGS), Sweep()),
        lambda: [bool(world.kube.request("GET", path)) for path in paths],
    )
    rounds = [list(map(_milliseconds, ways)) for _ in range(_ROUNDS)]
    service.stop()
    ours, warm, cold, raw = map(median, zip(*rounds, strict=True))
    yield compared("Quiet sweep by `run`, 1,000 clusters in 50 namespaces", ours, "raw listings", raw)
    yield compared("The same with no cache, as in `serve` and a warm Lambda", warm, "raw listings", raw)
    yield compared("The same as the first sweep of a process", cold, "raw listings", raw)


def _doctor(rig: Rig) -> Row:
    with ApiProxy(rig.plane) as proxy:
        assert cli("doctor", "-A", f"--kubeconfig={proxy.kubeconfig}").exit_code == 0
    return Row("API calls of `doctor -A`, for each of those clusters", f"{len(proxy.requests) / 1000:.2f}")


def _latency(world: World) -> tuple[float, float]:
    samples = [sample(world) for _ in range(SAMPLES)]
    return median(samples), quantiles(samples, n=20)[-1]


def measure(rig: Rig) -> Iterator[Row]:
    world, recheck = _grow(rig, range(1)), f"--recheck-seconds={_A_DAY}"
    process = rig.run("-A", recheck)
    rig.await_ready()
    idle, idle_p95 = _latency(world)
    _grow(rig, range(1, 50))
    rig.await_ready()
    process.stop()
    yield _doctor(rig)
    yield from _sweeps(rig, world)

    _grow(rig, range(50, 250))
    process = rig.run("-A", recheck, "--sweep-seconds=30")
    rig.await_ready()
    # The first sweep after a pass decides once more.
    before = sweeps_done(process)
    while sweeps_done(process) < before + 2:
        time.sleep(1)
    busy, busy_p95 = _latency(world)
    megabytes = peak_megabytes(process)
    yield Row("Peak memory of `run`, 5,000 clusters", f"{megabytes:.0f} MB")
    yield compared("Secret complete to `Ready` among 5,000, median", busy, "among 20", idle)
    yield compared("Secret complete to `Ready` among 5,000, p95", busy_p95, "among 20", idle_p95)
