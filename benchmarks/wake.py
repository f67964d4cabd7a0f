"""How soon the real operator acts on a Secret that it has been held for, with the product and without."""

import time
from collections.abc import Iterator

from benchmarks.latency import changes_from_now
from benchmarks.rig import Rig, Row, new_rig
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.objects import name_of
from tests.support.paths import UPSTREAM
from tests.support.real_operator import operator_binaries, real_operator
from tests.support.samples import INTERNAL, OWN_USERS, users

_TITLE = "Secret complete to the operator's next pass, after a 2-minute hold"
_HOLD_SECONDS = 120


def _seconds_to_next_pass(rig: Rig, version: str, *, with_product: bool) -> float:
    rig.stack.enter_context(real_operator(rig.plane, version, operator_binaries()[version], UPSTREAM))
    world = rig.namespace("held", clusters=0)
    rig.operator.await_gate(world.name)
    if with_product:
        rig.run("-n", world.name, "--probes=none")
    world.create_cluster(OWN_USERS | {"crVersion": version})
    time.sleep(_HOLD_SECONDS)
    changes = changes_from_now(world, SECRET)
    began = time.perf_counter()
    world.put_secret("users", users())
    next(obj for obj in changes if name_of(obj) == INTERNAL)
    return time.perf_counter() - began


def measure(rig: Rig) -> Iterator[Row]:
    if not (UPSTREAM and (version := max(operator_binaries(), default=""))):
        yield Row(_TITLE, "skipped: needs PSMDB_RECONCILER_OPERATORS and PSMDB_RECONCILER_UPSTREAM")
        return
    with new_rig() as other:
        woken = _seconds_to_next_pass(other, version, with_product=True)
    alone = _seconds_to_next_pass(rig, version, with_product=False)
    figures = f"{woken:.2f} s", f"gate alone: {alone:.1f} s", f"{alone / woken:,.0f} times sooner"
    yield Row(f"{_TITLE} ({version})", *figures)
