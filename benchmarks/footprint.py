"""What many or large Secrets cost: memory, API calls and room in the annotations."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.latency import reads_of_one_pass, sample, start_peer
from benchmarks.rig import PRODUCT, Rig, Row, compared, sweeps_done
from psmdb_reconciler.model.settings import PROBES
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.objects import PREFIX
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.sandbox.processes import Process
from tests.support.http import serving
from tests.support.proxy import ApiProxy
from tests.support.samples import custom_users
from tests.support.world import World

_UNRELATED = 10_000
_LARGE = 150
_CHANGES = 100
_CUSTOM_USERS = 1500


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
    yield _large_named_secrets(rig)
    yield _annotations(rig)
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

    yield compared("Peak memory of `run`, three clusters", settled(), "kopf", peak_megabytes(kopf), "MB")
    alone = restarted()
    for names, size in ((range(-_LARGE, 0), 900_000), (range(_UNRELATED), 1000)):
        _add_unrelated(world, names, size)
        growth = restarted() - alone
        title = f"Peak memory of `run`, after adding {len(names):,} unrelated Secrets of {size // 1000} kB"
        yield Row(title, f"{growth:+.1f} MB")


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
    return Row(f"{_CHANGES} unrelated Secrets, with the forwarder", result)


def _with_custom_users(rig: Rig, namespace: str, count: int, data: dict[str, bytes]) -> World:
    world, spec = rig.namespace(namespace), custom_users(count)
    for user in spec["users"]:
        world.kube.create(SECRET, world.name, {"metadata": {"name": user["name"]}, "data": encode(data)})
    world.patch_spec(spec)
    return world


def _large_named_secrets(rig: Rig) -> Row:
    world = _with_custom_users(rig, "large", _LARGE, {"password": b"a-good-password", "archive": b"x" * 1_000_000})
    process = rig.run("-n", world.name, "--sweep-seconds=2")
    process.wait_until(lambda: world.status("secret-wait") and sweeps_done(process) > 3)
    megabytes = peak_megabytes(process)
    process.stop()
    return Row(f"Peak memory of `run`, where one cluster names {_LARGE} Secrets of 1 MB", f"{megabytes:.0f} MB")


def _annotations(rig: Rig) -> Row:
    world = _with_custom_users(rig, "many-users", _CUSTOM_USERS, {"password": b"a-good-password"})
    world.reconcile(probes=PROBES)
    ours = (key + value for key, value in world.cluster().annotations.items() if key.startswith(PREFIX))
    size = len("".join(ours).encode())
    return Row(f"Our annotations on a cluster with {_CUSTOM_USERS:,} custom users", f"{size / 1024:.1f} KiB")
