"""Clusters that name one bucket and prefix. A function sees one namespace, and doctor all that it was asked about."""

from collections import defaultdict
from collections.abc import Sequence

from ..backups.sharing import shared_path, written_paths
from ..model.annotations import Annotations
from ..model.findings import Code
from ..psmdb.buckets import host_of
from ..psmdb.storage import Storage
from .diagnose import Report


def _scope(report: Report, storage: Storage) -> str:
    """Another Kubernetes cluster, or another environment's manifests, may have its own Service of the same name."""
    host = host_of(storage).partition(":")[0]
    is_inside = host and (host.count(".") < 2 or ".svc." in f"{host}.")
    return f"{report.context} {report.environment}" if is_inside else ""


def name_shared_paths(reports: Sequence[Report]) -> None:
    users = defaultdict(list)
    for report in reports:
        for path, storage in written_paths(report.cluster).items() if report.cluster else ():
            users[path, _scope(report, storage)].append((report, storage))
    for sharing in users.values():
        for report, storage in sharing:
            # Manifests may hold one cluster twice, as a base and as what is built from it.
            others = (other for other, _ in sharing if _identity(other) != _identity(report))
            is_named = any(finding.code == Code.SharedBackupPath for _, finding in report.findings)
            if report.cluster and not is_named and (other := next(others, None)):
                where = f" in context {other.context}" if other.context != report.context else ""
                finding = shared_path(report.cluster, storage, f"cluster {other.namespace}/{other.name}{where}")
                report.findings += [("restore-guard", one) for one in Annotations(report.cluster).graded([finding])]


def _identity(report: Report) -> tuple[str | None, ...]:
    if report.cluster and report.cluster.uid:
        return (report.cluster.uid,)
    return report.namespace, report.name
