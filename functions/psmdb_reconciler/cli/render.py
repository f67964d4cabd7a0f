"""Reports for people and for programs. click drops the colours in a pipe."""

import json
import os
import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import click

from psmdb_reconciler.cli.stop import printable
from psmdb_reconciler.model.findings import Finding, Severity, Status
from psmdb_reconciler.operations.diagnose import Report
from psmdb_reconciler.psmdb.objects import timestamp

_COLOURS = {
    Status.READY: "green", Status.WAITING: "yellow", Status.UNKNOWN: "magenta", Status.BLOCKED: "red",
    Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan",
    "ok": "green", "BROKEN": "red", "waiting": "yellow", "?": "magenta",
}  # fmt: skip
_CHAIN_MARGIN = 27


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


def _width(margin: int) -> int:
    return max(min(shutil.get_terminal_size().columns, 100) - margin - 1, 30)


def _wrapped(prose: str, margin: int) -> list[str]:
    return textwrap.wrap(printable(prose), _width(margin), break_long_words=False, break_on_hyphens=False)


def _print_under(label: str, lines: Sequence[str], indent: int, label_width: int) -> None:
    for index, line in enumerate(lines):
        click.echo(" " * indent + ("" if index else label).ljust(label_width) + line)


def paragraph(label: str, prose: str, *commands: str, indent: int = 4, label_width: int = 9) -> None:
    """Wraps prose under a label, and puts each command on a line of its own."""
    margin = indent + label_width
    lines = [line for command in commands if command for line in _continued(printable(command), _width(margin))]
    _print_under(label, _wrapped(prose, margin) + lines, indent, label_width)


def print_finding(finding: Finding) -> None:
    click.echo(f"\n  {_coloured(finding.severity)} {finding.code.name}  {printable(finding.object)}")
    paragraph("Seen:", finding.message, label_width=7)
    paragraph("Why:", finding.code.value, label_width=7)
    paragraph("Next:", finding.advice, finding.command, label_width=7)
    _print_under("Patch:", [printable(line) for line in finding.patch.splitlines()], 4, 7)


def _by_severity(report: Report) -> list[tuple[str, Finding]]:
    return sorted(report.findings, key=lambda tagged: -list(Severity).index(tagged[1].severity))


def _summary(report: Report, width: int = 0) -> str:
    counts = Counter(finding.severity for _, finding in _by_severity(report))
    tally = ", ".join(f"{n} {severity}{'s' * (n > 1 and severity != Severity.INFO)}" for severity, n in counts.items())
    status = report.status.ljust(7 if width else 0)
    return f"{_title(report).ljust(width)}  {_coloured(status)}  {tally or 'no findings'}"


def _title(report: Report) -> str:
    context = f"{report.context}: " if report.context else ""
    return printable(f"{context}{report.namespace or '*'}/{report.name or '*'}")


def print_text(reports: Sequence[Report]) -> None:
    for index, report in enumerate(reports):
        click.echo("\n" * bool(index) + _summary(report) + "\n" * bool(report.chain))
        for link in report.chain:
            label = f"{_coloured(link.mark.ljust(7))} {link.name.ljust(16)} "
            _print_under(label, _wrapped(link.detail, _CHAIN_MARGIN), 2, _CHAIN_MARGIN - 2)
        for _, finding in _by_severity(report):
            print_finding(finding)
    if len(reports) > 1:
        click.echo("\nSummary")
        width = max(len(_title(report)) for report in reports)
        for report in reports:
            click.echo("  " + _summary(report, width))


def _time(field: str, moment: datetime | None) -> dict[str, str]:
    return {field: timestamp(moment)} if moment else {}


def print_json(reports: Sequence[Report], *, logins_tried: bool) -> None:
    clusters = [
        {
            **({"context": report.context} if report.context else {}),
            "namespace": report.namespace,
            "name": report.name,
            "status": report.status,
            "operatorState": report.operator_state,
            "chain": [
                {"name": link.name, "mark": link.mark, "detail": link.detail, **_time("provenAt", link.proven_at)}
                for link in report.chain
            ],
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
                    **_time("recordedAt", finding.recorded_at),
                }
                for function, finding in _by_severity(report)
            ],
        }
        for report in reports
    ]
    click.echo(json.dumps({"clusters": clusters, "loginsTried": logins_tried}, indent=2))
