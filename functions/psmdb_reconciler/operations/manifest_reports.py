"""Diagnoses what was read from files, and gives each finding its file and line."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from ..catalog import load_functions, only_checks
from ..engine.decide import decide
from ..engine.guards import refusal
from ..engine.prober import Prober, WayToMongoDb
from ..inputs.documents import Place
from ..inputs.lines import Lines
from ..inputs.manifests import KINDS, ManifestSource
from ..inputs.reading import Reading
from ..model.findings import Code, Finding, Severity, unknown
from ..model.settings import Settings
from ..model.snapshot import Caller, NamespaceView, Snapshot
from ..psmdb.backups import Restore
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import RESTORE, Kind
from ..psmdb.objects import is_name
from .diagnose import Question, Report, reports_of

# In place of a function's name.
_INPUT = "input"


def more_kinds() -> set[Kind]:
    """The kinds that are loaded from manifests only because a check names them."""
    named = {kind for function in load_functions() for check in function.checks for kind in check.also_reads}
    return named.difference(KINDS)


def diagnose_manifests(reading: Reading, asked: Question, settings: Settings, *, complete: bool) -> list[Report]:
    reports, kinds = [], more_kinds()
    for number, environment in enumerate(reading.environments):
        lines = Lines(environment)
        for namespace in environment.namespaces:
            source = ManifestSource(environment.manifests, namespace, complete=complete, more_kinds=kinds)
            view = NamespaceView(source, environment.manifests, settings, datetime.now(UTC), refusal)
            found = reports_of(view, asked, lambda snapshot: Prober(snapshot, WayToMongoDb()))
            for report in (*found, *_restores_alone(view, asked)):
                cluster = lines.cluster(namespace, report.name)
                report.environment = number
                report.source = cluster.source if cluster else ""
                told = {finding: _explained(finding, lines, report) for _, finding in report.findings}
                report.findings = [(by, told[finding]) for by, finding in report.findings]
                report.causes = {told[effect]: told[cause] for effect, cause in report.causes.items()}
                places = ((finding, lines.of(finding, namespace, report.name)) for _, finding in report.findings)
                report.places = {finding: place for finding, place in places if place}
                reports.append(report)
    names = Counter((report.namespace, report.name) for report in reports)
    for report in reports:
        report.has_a_namesake = names[report.namespace, report.name] > 1
    reports.sort(key=lambda report: (report.namespace, not report.name, report.name, report.source))
    return [*reports, *_unread(reading)]


def _explained(finding: Finding, lines: Lines, report: Report) -> Finding:
    """A Secret that seems to be missing may be in the input, under another name or in another namespace."""
    if finding.code != Code.SecretMissing or finding.ignored:
        return finding
    if secret := lines.renamed(finding, report.namespace, report.name):
        message = f"kustomize renames Secret {secret.written_name} to {secret.name}, but not in the cluster's spec."
        advice = "Keep the name as it is written, or list the spec's field as a nameReference under configurations."
    elif secret := lines.parted_by_a_default(finding, report.namespace, report.name):
        theirs, own = "is in namespace " + secret.namespace, "names none"
        if not secret.namespace:
            theirs, own = "names no namespace", f"is in {report.namespace}"
        message = f"{secret.ref} in {secret.place} {theirs}, and the cluster {own}, so it was not checked."
        advice = f"If both are applied to one namespace, run this with -n {secret.namespace or report.namespace}."
    else:
        return finding
    severity = Severity.WARNING if finding.severity == Severity.INFO else finding.severity
    return replace(finding, severity=severity, message=message, advice=advice, command="", patch="")


def _unread(reading: Reading) -> Iterator[Report]:
    def report(place: Place, finding: Finding) -> Report:
        return Report(None, "", "", [(_INPUT, finding)], source=place.file, places={finding: place})

    distinct = {(place, subject, str(error)): error for place, subject, error in reading.unchecked}
    for (place, subject, why), error in distinct.items():
        advice = error.advice or ("Render it yourself:" if error.command else "")
        message = f"{subject} was not rendered: {why}."
        yield report(place, unknown(Code.NotRendered, subject, message, advice, error.command))
    for place, fault in reading.broken:
        advice = "Correct the file, or leave it out with --exclude."
        yield report(place, unknown(Code.ReadFailed, place.file, f"{fault}.", advice))


def _restores_alone(view: NamespaceView, asked: Question) -> Iterator[Report]:
    """A Restore is often applied by itself, without its cluster's manifest."""
    namespace, restores = view.source.namespace, map(Restore, view.source.objects(RESTORE))
    (function,) = only_checks("restore_will_not_fit")
    for name in sorted({restore.cluster for restore in restores if not restore.ended} - view.clusters.keys()):
        if is_name(name) and asked.cluster in (None, name):
            cluster = Cluster({"metadata": {"name": name, "namespace": namespace}})
            snapshot = Snapshot(view, cluster, caller=Caller.DOCTOR)
            absent = unknown(Code.ReadFailed, snapshot.cluster.ref, f"Cluster {name} is not in the input.", "Add it.")
            findings = (*decide(function, snapshot).findings, absent)
            yield Report(None, namespace, name, [(function.name, finding) for finding in findings])
