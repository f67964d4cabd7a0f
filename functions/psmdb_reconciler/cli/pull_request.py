"""Findings as a pull request shows them: SARIF, and GitHub's workflow commands."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import click

from .. import __version__
from ..inputs.documents import Place
from ..model.findings import Code, Finding, Severity
from ..operations.diagnose import Report
from ..psmdb.objects import RECONCILER, Obj
from ..report.explanations import as_markdown, as_plain_text, explanation_of, without_marks
from .render import as_consequence, echo_json, if_set, title

_IN_A_MESSAGE = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_IN_A_PROPERTY = _IN_A_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}
_IN_SARIF = {ord("{"): "{{", ord("}"): "}}"}
_IN_A_LINK = {ord(character): f"\\{character}" for character in "[]\\"}


def _severity(finding: Finding) -> Severity:
    """What was not checked fails the run, so it is shown as an error."""
    unread = finding.code in (Code.NotRendered, Code.ReadFailed) and finding.severity == Severity.WARNING
    return Severity.ERROR if unread else finding.severity


def _text(report: Report, finding: Finding) -> str:
    headline = f"{title(report)}: {finding.message}"
    if finding.ignored:
        return f"{headline}\nIgnored: {finding.ignored.reason}"
    consequences = (f"Hence {as_consequence(effect)}" for effect in report.consequences_of(finding))
    return "\n".join(filter(None, (headline, finding.code.value, *consequences, finding.fix, finding.patch)))


def _first_causes(reports: Sequence[Report]) -> list[tuple[Report, Finding]]:
    return [(report, found) for report in reports for _, found in report.findings if found not in report.causes]


def _as_sarif_text(text: str) -> str:
    """SARIF reads {0} as a placeholder, and [words](address) as a link."""
    if "](" in text:
        text = text.translate(_IN_A_LINK)
    return text.translate(_IN_SARIF)


def _in_a_file(report: Report, finding: Finding) -> Place | None:
    return place if (place := report.places.get(finding)) and place.file != "stdin" else None


def _physical_location(report: Report, finding: Finding) -> Obj:
    """GitHub refuses the whole file over one result without this, so a live object gets a path from its names."""
    place = report.places.get(finding) or Place("/".join(filter(None, (report.namespace, finding.object))) or "cluster")
    path = Path(place.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    return {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}}


def _result(report: Report, finding: Finding) -> Obj:
    location = {
        "physicalLocation": _physical_location(report, finding),
        "logicalLocations": [{"name": finding.object, "kind": "resource"}],
    }
    suppressions = [{"kind": "inSource", "justification": finding.ignored.reason}] if finding.ignored else []
    return {
        "ruleId": finding.code.name,
        "level": "note" if finding.severity == Severity.INFO else _severity(finding),
        "message": {"text": _as_sarif_text(_text(report, finding))},
        "locations": [location],
        **if_set(suppressions=suppressions),
    }


def _rule(code: Code) -> Obj:
    explanation = explanation_of(code)
    return {
        "id": code.name,
        "shortDescription": {"text": _as_sarif_text(explanation.danger)},
        "fullDescription": {"text": _as_sarif_text(without_marks(explanation.meaning))},
        "help": {
            "text": _as_sarif_text(as_plain_text(explanation)),
            "markdown": as_markdown(explanation, guide=f"`docs/{explanation.guide}`").translate(_IN_SARIF),
        },
    }


def print_sarif(reports: Sequence[Report]) -> None:
    shown = _first_causes(reports)
    rules = list(map(_rule, dict.fromkeys(finding.code for _, finding in shown)))
    run = {
        "tool": {"driver": {"name": RECONCILER, "version": __version__, "rules": rules}},
        "results": [_result(report, finding) for report, finding in shown],
    }
    echo_json({"version": "2.1.0", "runs": [run]})


def print_github(reports: Sequence[Report]) -> None:
    for report, finding in _first_causes(reports):
        properties = f"title={finding.code.name}"
        if place := _in_a_file(report, finding):
            properties = f"file={place.file.translate(_IN_A_PROPERTY)},line={place.line},{properties}"
        level = "notice" if finding.severity == Severity.INFO else _severity(finding)
        click.echo(f"::{level} {properties}::{_text(report, finding).translate(_IN_A_MESSAGE)}")
