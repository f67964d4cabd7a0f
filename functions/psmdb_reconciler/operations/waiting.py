"""One look at a cluster that a pipeline waits for."""

from dataclasses import replace
from typing import NamedTuple

from ..model.errors import Forbidden, GiveUp
from ..model.findings import Code, Finding, Status, cluster_status
from ..model.probes import Probing
from ..model.snapshot import Caller, Snapshot
from ..reads.installation import LiveInstallation
from .diagnose import LOGIN_CHECKS, Report, diagnose
from .live import LiveContext
from .status import first_cause, rows_of


class Standing(NamedTuple):
    status: Status
    cause: Finding | None
    by_states: bool = False


def look(live: LiveContext, namespace: str, name: str, *, try_logins: bool = False) -> Standing | None:
    """By doctor's checks, since a state may be older than the last apply; without the rights, by the states."""
    # The operator may be started, or stopped, during the wait.
    view = replace(live.view(namespace), installation=LiveInstallation(live.kube))
    if name not in view.clusters:
        return None
    snapshot = Snapshot(view, view.clusters[name], Probing.ALWAYS, caller=Caller.DOCTOR)
    if snapshot.cluster.terminating:
        raise GiveUp(f"{name} is being deleted")
    try:
        snapshot.secret(snapshot.cluster.users_secret)
    except Forbidden:
        rows, _ = rows_of(live, [namespace], installation=view.installation)
        return next((Standing(row.status, row.cause, by_states=True) for row in rows if row.name == name), None)
    report = diagnose(snapshot, live.prober(snapshot))
    if try_logins and _only_logins_remain(report):
        report = diagnose(snapshot, live.prober(snapshot), try_logins=True)
    findings = [finding for _, finding in report.findings]
    for finding in findings:
        if finding.code == Code.ReadFailed and finding.status == Status.UNKNOWN and finding.recorded_at is None:
            raise GiveUp(finding.message.removesuffix("."))
    return Standing(report.status, first_cause(findings))


def _only_logins_remain(report: Report) -> bool:
    """While a cluster starts or its passwords rotate, a rejection would end the wait for no good reason."""
    login_checks = {check.id for check in LOGIN_CHECKS}
    others = (finding for _, finding in report.findings if finding.check not in login_checks)
    return cluster_status(others) in (Status.READY, Status.UNVERIFIED)
