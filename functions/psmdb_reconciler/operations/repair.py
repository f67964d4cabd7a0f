"""Every write that the functions would make, found by deciding again on top of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from psmdb_reconciler.engine.catalog import load_functions
from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.engine.function import evaluate
from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.engine.source import LiveSource
from psmdb_reconciler.model.decision import Action, WriteSecret
from psmdb_reconciler.model.findings import Finding
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import PREFIX, dig, mapping
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.psmdb.secret import Secret, encode, revision

_MAX_STEPS = 20


@dataclass(frozen=True)
class Plan:
    actions: list[Action]
    remaining: list[Finding]
    """What would still be found afterwards."""
    basis: object
    """Equal for two plans only if they rest on the same objects and make the same writes."""


def make_plan(snapshot: Snapshot, probes: Probes, first: Sequence[Action] = ()) -> Plan:
    """Leaves the snapshot showing the Secrets as they would be."""
    cluster = snapshot.cluster
    asks = {key: value for key, value in cluster.annotations.items() if not key.startswith(PREFIX + "state.")}
    read = {name: revision(snapshot.secret(name)) for name in watched_secrets(cluster)}
    actions: list[Action] = []
    step = list(first)
    while True:
        for action in step:
            _assume(snapshot, action)
        actions += step
        decisions = [evaluate(function, snapshot, probes, {}) for function in load_functions()]
        # A Certificate is not overlaid, so it would be asked for again and again.
        wanted = ([a for a in d.actions if isinstance(a, WriteSecret) or a not in actions] for d in decisions)
        step = next(filter(None, wanted), [])
        if not step or len(actions) >= _MAX_STEPS:
            break
    writes = [action.describe() for action in actions]
    basis = (cluster.uid, dig(cluster.obj, "metadata", "generation"), cluster.ready, asks, read, writes)
    return Plan(actions, [finding for decision in decisions for finding in decision.findings], basis)


def _assume(snapshot: Snapshot, action: Action) -> None:
    if isinstance(action, WriteSecret) and isinstance(snapshot.source, LiveSource):
        raw = action.base.raw if action.base else {}
        metadata = mapping(raw, "metadata") | {"name": action.name}
        for field, added in (("labels", action.labels), ("annotations", action.annotations)):
            metadata[field] = mapping(metadata, field) | added
        merged = raw | {"metadata": metadata, "data": mapping(raw, "data") | encode(action.data)}
        snapshot.source.assume(action.name, Secret.from_api(merged))


class Applier:
    """Applies a plan's writes in turn, each conditional on the one before it to the same Secret."""

    def __init__(self, executor: Executor, snapshot: Snapshot) -> None:
        self._executor = executor
        self._cluster = snapshot.cluster
        self._written: dict[str, Secret] = {}

    def apply(self, action: Action) -> None:
        if isinstance(action, WriteSecret):
            action = replace(action, base=self._written.get(action.name, action.base))
        if secret := self._executor.apply(self._cluster, action):
            self._written[secret.name] = secret
