"""The last results in Prometheus's text format."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..certificates.notes import EXPIRES
from ..engine.results import ClusterResult, LastResults

# Each gauge's help text, and the labels that follow the cluster's namespace and name.
_GAUGES = {
    "cluster_status": ("1 for the worst of the functions and the operator.", "status"),
    "operator_state": ("1 for the state that the operator reports.", "state"),
    "status_since_timestamp_seconds": ("When the function took this status.", "function", "status"),
    "finding": ("1 while it stands.", "function", "code", "severity"),
    "locked_out": ("1 while the system users cannot log in, or a restore will see to that.", "code", "rotating"),
    "finding_ignored": ("1 while it stands and is ignored.", "function", "code"),
    "link_proven_timestamp_seconds": ("When the link last passed its checks.", "link"),
    "certificate_expiry_timestamp_seconds": ("The first expiry among certificates and CAs.",),
    "rotation_phase": ("1 for the phase of the last password rotation.", "phase"),
    "rotation_proven_timestamp_seconds": ("When a rotation was last proven.",),
    "rotation_due_timestamp_seconds": ("When the next rotation can, or could, first begin.",),
}
Sample = tuple[str, list[str], float]


def _gauge(name: str, help_: str, *labels: str) -> GaugeMetricFamily:
    # Not "namespace", which Prometheus gives to the pod that it scrapes.
    return GaugeMetricFamily(f"psmdb_reconciler_{name}", help_, labels=["cr_namespace", *labels])


def _statuses(result: ClusterResult) -> Iterator[Sample]:
    yield "cluster_status", [result.status], 1
    if result.uid:
        yield "operator_state", [result.operator_state or "none"], 1
    if result.rotations and result.rotations.phase:
        yield "rotation_phase", [result.rotations.phase], 1
    if result.lock_out:
        yield "locked_out", [result.lock_out.code.name, str(result.lock_out.rotating).lower()], 1
    for finding in sorted(result.standing):
        yield "finding", list(finding), 1
    for function, state in result.states.items():
        yield "status_since_timestamp_seconds", [function, state.status], state.since.timestamp()
        for code in sorted({found.code for found in state.findings if found.ignored}):
            yield "finding_ignored", [function, code], 1


def _moments(result: ClusterResult) -> Iterator[Sample]:
    for link, moment in result.proven_at.items():
        yield "link_proven_timestamp_seconds", [link], moment.timestamp()
    if result.rotations and result.rotations.proven_at:
        yield "rotation_proven_timestamp_seconds", [], result.rotations.proven_at.timestamp()
    if result.rotation_due_at:
        yield "rotation_due_timestamp_seconds", [], result.rotation_due_at.timestamp()
    if expires := EXPIRES.value_in(result.states.values()):
        yield "certificate_expiry_timestamp_seconds", [], expires.timestamp()


class _Collector(Collector):
    def __init__(self, results: LastResults) -> None:
        self._results = results

    def collect(self) -> Iterator[Metric]:
        results = self._results
        gauges = {name: _gauge(name, help_, "cr_name", *labels) for name, (help_, *labels) in _GAUGES.items()}
        for namespace, name, result in results.rows():
            for gauge, labels, value in (*_statuses(result), *_moments(result)):
                gauges[gauge].add_metric([namespace, name, *labels], value)
        unreadable = _gauge("namespace_unreadable", "1 if the last sweep could not read it.")
        for namespace, failed in results.unreadable.copy().items():
            unreadable.add_metric([namespace], failed)
        yield from (*gauges.values(), unreadable)
        yield GaugeMetricFamily("psmdb_reconciler_last_sweep_timestamp_seconds", "0 until the first.", results.swept_at)
        yield CounterMetricFamily("psmdb_reconciler_failures", "Passes and deliveries that failed.", results.failures)


def render(results: LastResults) -> bytes:
    return generate_latest(_Collector(results))
