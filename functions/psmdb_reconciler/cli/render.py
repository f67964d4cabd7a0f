"""Reports as text and as JSON, and a line of progress. click drops the colours in a pipe."""

import json
import os
import re
import shutil
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from ..inputs.documents import Place
from ..inputs.reading import Reading
from ..model.findings import Finding, Severity, Status
from ..operations.diagnose import Report
from ..psmdb.objects import Obj, timestamp
from .stop import printable

_COLOURS = {
    Status.READY: "green", Status.WAITING: "yellow", Status.UNKNOWN: "magenta", Status.BLOCKED: "red",
    Status.UNVERIFIED: "cyan",
    Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan",
    "ok": "green", "BROKEN": "red", "waiting": "yellow", "?": "magenta",
}  # fmt: skip
_CHAIN_MARGIN = 27
_NAMED_UNASKED = 3
_FIRST_SECONDS, _EVERY_SECONDS = 0.5, 0.05
_CLEAR = "\r\x1b[K"


def coloured(word: str) -> str:
    return word if os.environ.get("NO_COLOR") else click.style(word, fg=_COLOURS.get(word.strip()), bold=True)


def _continued(command: str, width: int) -> list[str]:
    """Breaks the command as a shell allows, so that it can still be copied."""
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


def say(prose: str, *commands: str) -> None:
    paragraph("", prose, *commands, indent=0, label_width=0)


def _grade(finding: Finding) -> str:
    return "ignored" if finding.ignored else finding.severity


def as_consequence(finding: Finding) -> str:
    return f"{finding.code.name}: {finding.message}"


def print_finding(finding: Finding, place: Place | None = None, consequences: Sequence[Finding] = ()) -> None:
    click.echo(f"\n  {coloured(_grade(finding))} {finding.code.name}  {printable(finding.object)}")
    if place and place.file != "stdin":
        _print_under("In:", [printable(str(place))], 4, 7)
    paragraph("Seen:", finding.message, label_width=7)
    if finding.ignored:
        paragraph("Note:", finding.ignored.reason, label_width=7)
        return
    paragraph("Why:", finding.code.value, label_width=7)
    for consequence in consequences:
        paragraph("Hence:", as_consequence(consequence), label_width=7)
    advised = finding.with_next_step()
    paragraph("Next:", advised.advice, advised.command, label_width=7)
    _print_under("Patch:", [printable(line) for line in finding.patch.splitlines()], 4, 7)


def _by_severity(report: Report) -> list[tuple[str, Finding]]:
    return sorted(report.findings, key=lambda tagged: -list(Severity).index(tagged[1].severity))


def _first_causes(report: Report) -> list[Finding]:
    return [finding for _, finding in _by_severity(report) if finding not in report.causes]


def _verdict(report: Report) -> str:
    return "no cluster" if report.is_leftovers else report.status


def _counted(grade: str, count: int) -> str:
    return f"{count} {grade}s" if count > 1 and grade in ("error", "warning") else f"{count} {grade}"


def _summary(report: Report, width: int = 0, verdict_width: int = 0) -> str:
    counts = Counter(map(_grade, _first_causes(report)))
    tally = ", ".join(_counted(grade, count) for grade, count in counts.items())
    status = _verdict(report).ljust(verdict_width)
    return f"{title(report).ljust(width)}  {coloured(status)}  {tally or 'no findings'}"


def title(report: Report) -> str:
    if report.source and not report.namespace:
        return printable(report.source)
    context = f"{report.context}: " if report.context else ""
    source = f" ({report.source})" if report.has_a_namesake else ""
    return printable(f"{context}{report.namespace or '*'}/{report.name or '*'}{source}")


def _is_healthy(report: Report) -> bool:
    faultless = report.status in (Status.READY, Status.UNVERIFIED)
    return faultless and all(finding.severity == Severity.INFO for _, finding in report.findings)


def print_text(reports: Sequence[Report], *, brief: bool = False) -> None:
    """`brief` leaves healthy clusters to the summary."""
    in_full = [report for report in reports if not (brief and len(reports) > 1 and _is_healthy(report))]
    for index, report in enumerate(in_full):
        if index:
            click.echo()
        click.echo(_summary(report))
        if report.chain:
            click.echo()
        for link in report.chain:
            label = f"{coloured(link.label.ljust(7))} {link.name.ljust(16)} "
            _print_under(label, _wrapped(link.detail, _CHAIN_MARGIN), 2, _CHAIN_MARGIN - 2)
        for finding in _first_causes(report):
            print_finding(finding, report.places.get(finding), report.consequences_of(finding))
    if len(reports) > 1:
        click.echo("\nSummary" if in_full else "Summary")
        width = max(len(title(report)) for report in reports)
        verdict_width = max(len(_verdict(report)) for report in reports)
        for report in reports:
            click.echo("  " + _summary(report, width, verdict_width))


def print_left_out(reading: Reading, *, verbose: bool) -> None:
    lines, files = list(reading.notes), reading.passed_over
    if verbose or len(files) <= _NAMED_UNASKED:
        lines += [f"Passed over {file}: {reason}." for file, reason in sorted(files.items())]
    else:
        lines.append(f"Passed over {len(files):,} files; -v lists them.")
    if lines:
        click.echo(err=True)
    for line in lines:
        click.echo(printable(line), err=True)


def if_set(**fields: object) -> Obj:
    """The JSON output leaves these fields out where they are empty."""
    return {name: value for name, value in fields.items() if value}


def echo_json(document: Obj) -> None:
    click.echo(json.dumps(document, indent=2, default=timestamp))


def essentials_of(finding: Finding) -> Obj:
    code = finding.code.name
    return {"code": code, "severity": finding.severity, "object": finding.object, "message": finding.message}


def _finding_as_json(function: str, finding: Finding, place: Place | None, cause: Finding | None = None) -> Obj:
    return {
        "function": function,
        **essentials_of(finding),
        "why": finding.code.value,
        "fix": finding.fix,
        **if_set(patch=finding.patch),
        **({"ignored": finding.ignored.reason} if finding.ignored else {}),
        **({"file": place.file, "line": place.line} if place else {}),
        **if_set(recordedAt=finding.recorded_at),
        **({"causedBy": {"code": cause.code.name, "object": cause.object}} if cause else {}),
    }


def report_as_json(report: Report) -> Obj:
    return {
        **if_set(context=report.context),
        "namespace": report.namespace,
        "name": report.name,
        **if_set(source=report.source),
        "status": report.status,
        "operatorState": report.operator_state,
        "chain": [
            {"name": link.name, "mark": link.mark, "detail": link.detail}
            | if_set(provenAt=link.proven_at, hasWarning=link.has_warning)
            for link in report.chain
        ],
        "findings": [
            _finding_as_json(function, finding, report.places.get(finding), report.causes.get(finding))
            for function, finding in _by_severity(report)
        ],
    }


def print_json(reports: Sequence[Report], reading: Reading | None, *, logins_tried: bool) -> None:
    whole: Obj = {"clusters": list(map(report_as_json, reports)), "loginsTried": logins_tried}
    if reading:
        whole["passedOver"] = [{"file": file, "reason": why} for file, why in sorted(reading.passed_over.items())]
        whole["notes"] = reading.notes
    echo_json(whole)


@contextmanager
def progress(verb: str) -> Iterator[Callable[[str], None]]:
    terminal, due, shown = sys.stderr.isatty(), time.monotonic() + _FIRST_SECONDS, False

    def step(subject: str) -> None:
        nonlocal due, shown
        if terminal and time.monotonic() >= due:
            line = printable(f"{verb} {subject}")[: shutil.get_terminal_size().columns - 1]
            click.echo(_CLEAR + line, err=True, nl=False)
            due, shown = time.monotonic() + _EVERY_SECONDS, True

    try:
        yield step
    finally:
        if shown:
            click.echo(_CLEAR, err=True, nl=False)
