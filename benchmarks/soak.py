"""The memory of `run` over an hour, while Secrets change, logins are repeated and clusters come and go."""

import time
from collections.abc import Iterator
from itertools import count

import psutil

from benchmarks.latency import put_password
from benchmarks.rig import Rig, Row
from psmdb_reconciler.psmdb.kinds import CLUSTER

_CLUSTERS = 20
_MINUTES = (1, 10, 20, 30, 40, 50, 60)
_SECONDS_BETWEEN_CHANGES = 1


def measure(rig: Rig) -> Iterator[Row]:
    world = rig.namespace("soak", _CLUSTERS)
    process = rig.run("-n", world.name, "--sweep-seconds=10", "--recheck-seconds=120")
    began, numbers, megabytes = time.monotonic(), count(), []
    for minutes in _MINUTES:
        while time.monotonic() < began + minutes * 60:
            name = world.create_cluster(name=f"passing-{next(numbers)}").name
            for present in (False, True):
                put_password(world, present=present)
                time.sleep(_SECONDS_BETWEEN_CHANGES)
            world.delete(CLUSTER, name)
        megabytes.append(psutil.Process(process.child.pid).memory_info().rss / 1e6)
    title = f"Memory of `run` after {', '.join(map(str, _MINUTES))} minutes of changes"
    yield Row(title, f"{', '.join(f'{figure:.1f}' for figure in megabytes)} MB")
