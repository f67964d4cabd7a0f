"""What Secrets that are none of our business cost: memory, and API calls."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.latency import reads_of_one_pass, sample, start_peer
from benchmarks.rig import PRODUCT, Rig, Row, compared, sweeps_done, verdict
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.sandbox.processes import Process
from tests.support.http import serving
from tests.support.proxy import ApiProxy
from tests.support.world import World

_UNRELATED = 10_000
_LARGE = 150
_CHANGES = 100


def peak_megabytes(process: Process) -> float:
    status = Path(f"/proc/{process.child.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def _add_unrelated(world: World, names: range, size: int = 1024) -> None:
    def create(number: int) -> None:
        secret = {"metadata": {"name": f"unrelated-{number}"}, "data": encode({"value": b"x" * size})}
        world.kube.create(SECRET, world.name, secret)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, names))


def measure(rig: Rig) -> Iterator[Row]:
    yield _api_calls(rig)
    world, other = rig.namespace("product", clusters=3), rig.namespace("kopf")
    ours = rig.run("-n", world.name, "--sweep-seconds=2")
    kopf = start_peer(rig, "kopf", other, reads_of_one_pass(rig))

    def settled() -> float:
        for tenant in (world, other):
            sample(tenant)
        before = sweeps_done(ours)
        ours.wait_until(lambda: sweeps_done(ours) > before + 3)
        return peak_megabytes(ours)

    def restarted() -> float:
        """A new process, since the first sweep reads the most. It finds the logins proven, and loads no driver."""
        nonlocal ours
        ours.stop()
        ours = rig.run("-n", world.name, "--sweep-seconds=2")
        return settled()

    yield compared("Peak memory of `run`, three clusters", settled(), "kopf", peak_megabytes(kopf), 1, "MB")
    alone = restarted()
    for names, size in ((range(-_LARGE, 0), 900_000), (range(_UNRELATED), 1000)):
        _add_unrelated(world, names, size)
        growth = restarted() - alone
        title = f"Peak memory of `run`, after adding {len(names):,} unrelated Secrets of {size // 1000} kB"
        yield Row(title, f"{growth:+.1f} MB", goal="under 5 MB more", met=verdict(growth < 5))


def _api_calls(rig: Rig) -> Row:
    world, sent = rig.namespace("forwarded"), []
    with ApiProxy(rig.plane) as proxy, serving(lambda handler, body: sent.append(body) or handler.reply(204)) as port:
        flags = ["-n", world.name, f"--sink=http://127.0.0.1:{port}", "--sweep-seconds=0"]
        forwarder = rig.python(*PRODUCT, "forward", *flags, KUBECONFIG=str(proxy.kubeconfig))
        forwarder.wait_until(lambda: sent)
        time.sleep(2)
        sent.clear()
        proxy.requests.clear()
        _add_unrelated(world, range(_CHANGES))
        # Once this one is through, the watch has seen the others.
        world.put_secret("mdb-users", {"note": b"last"})
        forwarder.wait_until(lambda: sent)
        calls = len(proxy.requests)
        forwarder.stop()
    result = f"{calls} API calls, {len(sent) - 1} events"
    return Row(f"{_CHANGES} unrelated Secrets, with the forwarder", result, goal="no call", met=verdict(not calls))
