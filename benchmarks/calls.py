"""What one Secret's change and a first start cost the API server, in a small namespace and in a large one."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.latency import await_status, changes_from_now, put_password
from benchmarks.rig import Rig, Row, compared, verdict
from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.proxy import ApiProxy

_FEW, _MANY = 10, 500
_ROUNDS = 5
_REST_SECONDS = 1


def _costs(rig: Rig, clusters: int) -> tuple[float, float, float]:
    """Calls for each cluster at the first start; calls and kilobytes for one change."""
    world = rig.namespace(f"of-{clusters}", clusters)
    with ApiProxy(rig.plane) as proxy:
        process = rig.run("-n", world.name, "--sweep-seconds=0", f"--kubeconfig={proxy.kubeconfig}")
        rig.await_ready(world.name)
        time.sleep(_REST_SECONDS)
        first, changes, samples = len(proxy.requests) / clusters, changes_from_now(world, CLUSTER), []
        for _ in range(_ROUNDS):
            for present, status in ((False, "Waiting"), (True, "Ready")):
                calls, received = len(proxy.requests), proxy.received
                put_password(world, present=present)
                await_status(changes, status)
                time.sleep(_REST_SECONDS)
            samples.append((len(proxy.requests) - calls, (proxy.received - received) / 1000))
        process.stop()
    calls, kilobytes = map(median, zip(*samples, strict=True))
    return first, calls, kilobytes


def measure(rig: Rig) -> Iterator[Row]:
    (first_few, _, few), (first_many, calls, many) = _costs(rig, _FEW), _costs(rig, _MANY)
    yield compared(f"Received for one Secret's change among {_MANY} clusters", many, f"among {_FEW}", few, 1.2, "kB")
    yield Row("API calls for that change", f"{calls:g}", goal="at most 8", met=verdict(calls <= 8))
    title, met = f"API calls for each of {_MANY} clusters at the first start", verdict(max(first_few, first_many) <= 20)
    yield Row(title, f"{first_many:.1f}", f"of {_FEW}: {first_few:.1f}", goal="at most 20", met=met)
