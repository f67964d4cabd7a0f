"""What one Secret's change and a first start cost the API server, in a small namespace and in a large one."""

import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.latency import await_status, changes_from_now
from benchmarks.rig import Rig, Row, compared
from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.proxy import ApiProxy
from tests.support.samples import users

_FEW, _MANY = 10, 500
_ROUNDS = 5
_REST_SECONDS = 1
_KEY = "MONGODB_BACKUP_PASSWORD"
# In this order: the value that the users Secret gets, and the status that follows.
_CHANGES = {
    "causes a fault": (users()[_KEY] + b"\n", "Blocked"),
    "ends that fault": (users()[_KEY], "Ready"),
}


class _Cost(NamedTuple):
    calls: float
    kilobytes: float


def _costs(rig: Rig, clusters: int) -> tuple[float, dict[str, _Cost]]:
    """Calls for each cluster at the first start, and the cost of each change."""
    world, samples = rig.namespace(f"of-{clusters}", clusters), {change: [] for change in _CHANGES}
    with ApiProxy(rig.plane) as proxy:
        process = rig.run("-n", world.name, "--sweep-seconds=0", f"--kubeconfig={proxy.kubeconfig}")
        rig.await_ready(world.name)
        time.sleep(_REST_SECONDS)
        first, changes = len(proxy.requests) / clusters, changes_from_now(world, CLUSTER)
        for _ in range(_ROUNDS):
            for change, (value, status) in _CHANGES.items():
                calls, received = len(proxy.requests), proxy.received
                world.put_secret("mdb-users", {_KEY: value})
                await_status(changes, status)
                time.sleep(_REST_SECONDS)
                samples[change].append(_Cost(len(proxy.requests) - calls, (proxy.received - received) / 1000))
        process.stop()
    return first, {change: _Cost(*map(median, zip(*costs, strict=True))) for change, costs in samples.items()}


def measure(rig: Rig) -> Iterator[Row]:
    (first_few, few), (first_many, many) = _costs(rig, _FEW), _costs(rig, _MANY)
    for change in _CHANGES:
        title = f"Received by `run` for a Secret's change that {change}, among {_MANY} clusters"
        yield compared(title, many[change].kilobytes, f"among {_FEW}", few[change].kilobytes, "kB")
        yield Row("API calls for that change", f"{many[change].calls:g}", f"among {_FEW}: {few[change].calls:g}")
    title = f"API calls for each of {_MANY} clusters at the first start"
    yield Row(title, f"{first_many:.1f}", f"of {_FEW}: {first_few:.1f}")
