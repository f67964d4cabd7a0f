"""The last results in Prometheus's text format."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from psmdb_reconciler.certificates.notes import EXPIRES
from psmdb_reconciler.engine.results import LastResults
from psmdb_reconciler.model.operator_state import OPERATOR_FINDINGS


def _gauge(name: str, help_: str, *labels: str) -> GaugeMetricFamily:
    # Not "namespace", which Prometheus gives to the pod that it scrapes.
    return GaugeMetricFamily(f"psmdb_reconciler_{name}", help_, labels=["cr_namespace", *labels])


class _Collector(Collector):
    def __init__(self, results: LastResults) -> None:
        self._results = results

    def collect(self) -> Iterator[Metric]:
        results = self._results
        status = _gauge("cluster_status", "1 for the worst of the functions and the operator.", "cr_name", "status")
        operator = _gauge("operator_state", "1 for the state that the operator reports.", "cr_name", "state")
        since = _gauge(
            "status_since_timestamp_seconds", "When the function took this status.", "cr_name", "function", "status"
        )
        findings = _gauge("finding", "1 while it stands.", "cr_name", "function", "code", "severity")
        ignored = _gauge("finding_ignored", "1 while it stands and is ignored.", "cr_name", "function", "code")
        proven = _gauge("link_proven_timestamp_seconds", "When the link last passed its checks.", "cr_name", "link")
        expiry = _gauge(
            "certificate_expiry_timestamp_seconds", "The first expiry among certificates and CAs.", "cr_name"
        )
        phase = _gauge("rotation_phase", "1 for the phase of the last password rotation.", "cr_name", "phase")
        rotated = _gauge("rotation_proven_timestamp_seconds", "When a rotation was last proven.", "cr_name")
        due = _gauge("rotation_due_timestamp_seconds", "When the next rotation can, or could, first begin.", "cr_name")
        unreadable = _gauge("namespace_unreadable", "1 if the last sweep could not read it.")
        for namespace, name, result in results.rows():
            status.add_metric([namespace, name, result.status], 1)
            if result.uid:
                operator.add_metric([namespace, name, result.operator_state or "none"], 1)
            if finding := result.operator_finding:
                findings.add_metric([namespace, name, OPERATOR_FINDINGS, finding.code.name, finding.severity], 1)
            if result.rotations and result.rotations.phase:
                phase.add_metric([namespace, name, result.rotations.phase], 1)
            if result.rotations and result.rotations.proven_at:
                rotated.add_metric([namespace, name], result.rotations.proven_at.timestamp())
            if result.rotation_due_at:
                due.add_metric([namespace, name], result.rotation_due_at.timestamp())
            for link, moment in result.proven_at.items():
                proven.add_metric([namespace, name, link], moment.timestamp())
            for function, state in result.states.items():
                since.add_metric([namespace, name, function, state.status], state.since.timestamp())
                for code, severity in sorted(
                    {(each.code, each.severity) for each in state.findings if not each.ignored}
                ):
                    findings.add_metric([namespace, name, function, code, severity], 1)
                for code in sorted({each.code for each in state.findings if each.ignored}):
                    ignored.add_metric([namespace, name, function, code], 1)
            if expires := EXPIRES.value_in(result.states.values()):
                expiry.add_metric([namespace, name], expires.timestamp())
        for namespace, failed in results.unreadable.copy().items():
            unreadable.add_metric([namespace], failed)
        yield from (status, operator, since, findings, ignored, proven, expiry, phase, rotated, due, unreadable)
        yield GaugeMetricFamily("psmdb_reconciler_last_sweep_timestamp_seconds", "0 until the first.", results.swept_at)
        yield CounterMetricFamily("psmdb_reconciler_failures", "Passes and deliveries that failed.", results.failures)


def render(results: LastResults) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(results))
    return generate_latest(registry)
