"""The results in Prometheus's text format."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from psmdb_reconciler.engine.results import LastResults
from psmdb_reconciler.psmdb.objects import items, latest_time

# Not "namespace", which Prometheus gives to the pod that it scrapes.
_CLUSTER = ["cr_namespace", "cr_name"]


class _Collector(Collector):
    def __init__(self, results: LastResults) -> None:
        self._results = results

    def collect(self) -> Iterator[Metric]:
        since = GaugeMetricFamily(
            "psmdb_reconciler_status_since_timestamp_seconds",
            "When the function took this status.",
            labels=[*_CLUSTER, "function", "status"],
        )
        findings = GaugeMetricFamily(
            "psmdb_reconciler_finding",
            "1 while it stands.",
            labels=[*_CLUSTER, "function", "code", "severity"],
        )
        expiry = GaugeMetricFamily(
            "psmdb_reconciler_certificate_expiry_timestamp_seconds",
            "The first expiry among the cluster's certificates and their CAs.",
            labels=_CLUSTER,
        )
        for namespace, name, function, state in self._results.rows():
            if began := latest_time([state], "since"):
                since.add_metric([namespace, name, function, state["status"]], began.timestamp())
            for code, severity in sorted({(entry["code"], entry["severity"]) for entry in items(state, "findings")}):
                findings.add_metric([namespace, name, function, code, severity], 1)
            if end := latest_time([state], "expires"):
                expiry.add_metric([namespace, name], end.timestamp())
        yield from (since, findings, expiry)
        results = self._results
        yield GaugeMetricFamily("psmdb_reconciler_last_sweep_timestamp_seconds", "0 until the first.", results.swept_at)
        yield CounterMetricFamily("psmdb_reconciler_failures", "Passes and deliveries that failed.", results.failures)


def render(results: LastResults) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(results))
    return generate_latest(registry)
