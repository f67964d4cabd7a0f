"""One cluster's part of the report, and how urgent it is."""

from dataclasses import dataclass
from datetime import datetime

from ..model.findings import Finding, Link, Severity, Status
from ..model.proofs import Mark
from ..model.snapshot import Caller, NamespaceView, Snapshot
from ..operations.diagnose import Report
from ..operations.status import first_cause
from .audit import Audit, audit_of
from .items import Item
from .shown import Gap
from .timeline import Timeline, timeline_of


@dataclass
class Entry:
    report: Report
    timeline: Timeline | None = None
    """None, like the audit, where the report is of no cluster, or of one that could not be read."""
    audit: Audit | None = None

    @property
    def findings(self) -> list[Finding]:
        return [finding for _, finding in self.report.findings]

    @property
    def first_causes(self) -> list[Finding]:
        """Without those that only follow from another finding."""
        return [finding for finding in self.findings if finding not in self.report.causes]

    @property
    def cause(self) -> Finding | None:
        return first_cause([finding for finding in self.first_causes if not finding.ignored])

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return (*self.timeline.not_checked, *self.audit.not_checked) if self.timeline and self.audit else ()

    def count(self, severity: Severity) -> int:
        return sum(finding.severity == severity for finding in self.first_causes)

    def overdue(self, now: datetime) -> list[Item]:
        """A bundle may hold an expired CA that nothing uses. The certificates in use have findings of their own."""
        items = self.audit.items if self.audit else ()
        return [item for item in items if item.due_at and item.due_at < now and item.due_for == "rotation"]

    def needs_a_person(self, now: datetime) -> bool:
        is_stuck = self.report.status in (Status.BLOCKED, Status.UNKNOWN) and not self.report.is_leftovers
        return bool(is_stuck or self.count(Severity.ERROR) or self.count(Severity.WARNING) or self.overdue(now))


def entry_for(report: Report, view: NamespaceView | None) -> Entry:
    entry = Entry(report)
    if view and report.cluster:
        snapshot = Snapshot(view, report.cluster, caller=Caller.DOCTOR)
        rejected = (link for link in report.chain if (link.name, link.mark) == (Link.MONGODB, Mark.BROKEN))
        last_login = next((link.proven_at for link in rejected), None)
        entry.timeline, entry.audit = timeline_of(snapshot, entry.findings, last_login), audit_of(snapshot)
    return entry


def worst_first(entries: list[Entry], now: datetime) -> list[Entry]:
    def place(entry: Entry) -> tuple[object, ...]:
        report = entry.report
        weight = (
            entry.needs_a_person(now),
            -1 if report.is_leftovers else list(Status).index(report.status),
            entry.count(Severity.ERROR),
            entry.count(Severity.WARNING),
        )
        return *(-part for part in weight), report.context or "", report.namespace, report.name

    return sorted(entries, key=place)
