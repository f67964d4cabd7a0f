"""Reports for people and for programs. click drops the colours in a pipe."""

import json
import os
import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Sequence

import click

from psmdb_reconciler.model.findings import Finding, Severity, Status
from psmdb_reconciler.operations.diagnose import Report

_COLOURS = {
    Status.READY: "green", Status.WAITING: "yellow", Status.UNKNOWN: "magenta", Status.BLOCKED: "red",
    Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan",
    "ok": "green", "BROKEN": "red", "waiting": "yellow", "?": "magenta",
}  # fmt: skip
_COMMANDS = ("kubectl ", "psmdb-reconciler ")


def _printable(line: str) -> str:
    """Names and other controllers' messages must not drive the terminal."""
    return "".join(character if character.isprintable() else "?" for character in line)


def _coloured(word: str) -> str:
    return word if os.environ.get("NO_COLOR") else click.style(word, fg=_COLOURS.get(word.strip()), bold=True)


def _continued(command: str, width: int) -> list[str]:
    """Broken as a shell allows, so that it can still be copied."""
    first, *words = re.findall(r"(?:'[^']*'|\S)+", command)
    lines = [first]
    for word in words:
        if len(f"{lines[-1]} {word} \\") > width:
            lines[-1:] = [f"{lines[-1]} \\", f"  {word}"]
        else:
            lines[-1] += f" {word}"
    return lines


def paragraph(label: str, body: str, indent: int = 4, label_width: int = 9) -> None:
    """Wraps prose and commands under a label. A patch stays as it is."""
    margin = indent + label_width
    width = max(min(shutil.get_terminal_size().columns, 100) - margin - 1, 30)
    lead = " " * indent + label.ljust(label_width)
    for line in map(_printable, body.splitlines()):
        if line.startswith(_COMMANDS):
            parts = _continued(line, width)
        elif label == "Patch:":
            parts = [line]
        else:
            parts = textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
        for part in parts:
            click.echo(lead + part)
            lead = " " * margin


def print_finding(finding: Finding) -> None:
    click.echo(f"\n  {_coloured(finding.severity)} {finding.code.name}  {_printable(finding.object)}")
    for label, body in (
        ("Seen:", finding.message),
        ("Why:", finding.code.value),
        ("Next:", finding.fix),
        ("Patch:", finding.patch),
    ):
        paragraph(label, body, label_width=7)


def _by_severity(report: Report) -> list[tuple[str, Finding]]:
    return sorted(report.findings, key=lambda tagged: -list(Severity).index(tagged[1].severity))


def _summary(report: Report, width: int = 0) -> str:
    counts = Counter(finding.severity for _, finding in _by_severity(report))
    tally = ", ".join(f"{n} {severity}{'s' * (n > 1 and severity != Severity.INFO)}" for severity, n in counts.items())
    status = report.status.ljust(7 if width else 0)
    return f"{_title(report).ljust(width)}  {_coloured(status)}  {tally or 'no findings'}"


def _title(report: Report) -> str:
    context = f"{report.context}: " if report.context else ""
    return _printable(f"{context}{report.namespace or '*'}/{report.name or '*'}")


def print_text(reports: Sequence[Report]) -> None:
    for index, report in enumerate(reports):
        click.echo("\n" * bool(index) + _summary(report) + "\n" * bool(report.chain))
        for link in report.chain:
            click.echo(f"  {_coloured(link.mark.ljust(7))} {link.name.ljust(16)} {_printable(link.detail)}")
        for _, finding in _by_severity(report):
            print_finding(finding)
    if len(reports) > 1:
        click.echo("\nSummary")
        width = max(len(_title(report)) for report in reports)
        for report in reports:
            click.echo("  " + _summary(report, width))


def print_json(reports: Sequence[Report], *, logins_tried: bool) -> None:
    clusters = [
        {
            **({"context": report.context} if report.context else {}),
            "namespace": report.namespace,
            "name": report.name,
            "status": report.status,
            "chain": [link._asdict() for link in report.chain],
            "findings": [
                {
                    "function": function,
                    "code": finding.code.name,
                    "severity": finding.severity,
                    "object": finding.object,
                    "message": finding.message,
                    "why": finding.code.value,
                    "fix": finding.fix,
                    **({"patch": finding.patch} if finding.patch else {}),
                }
                for function, finding in _by_severity(report)
            ],
        }
        for report in reports
    ]
    click.echo(json.dumps({"clusters": clusters, "loginsTried": logins_tried}, indent=2))
