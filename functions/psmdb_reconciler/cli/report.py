"""The fleet on one page, or the same as JSON."""

import json
import re
import stat
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from ..entrypoints import options
from ..model.findings import Code, Status
from ..operations.diagnose import Question
from ..operations.shared_paths import name_shared_paths
from ..psmdb.objects import Obj, timestamp
from ..report.entry import Entry, entry_for, worst_first
from ..report.page import page_of
from .live import CONTEXTS, HOSTS, SELECTOR
from .output_file import write_privately
from .render import report_as_json
from .stop import Stop, printable
from .survey import LOGIN, no_cluster_found, survey

_GENERATOR = "psmdb-reconciler report"
# How either format begins, by which an earlier report is told from a file that must not be replaced.
_A_REPORT = re.compile(
    rf'\s*(<!DOCTYPE html>.*"generator" content=|{{\s*"generator": )"{_GENERATOR}"'.encode(), re.DOTALL
)
_HEAD_BYTES = 200


@click.command()
@click.argument("cluster", required=False)
@options.NAMESPACES
@options.ALL_NAMESPACES
@SELECTOR
@CONTEXTS
@options.KUBECONFIG
@click.option(
    "--output-file", type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write it. An earlier report is replaced. Without this, -o json prints.",
)  # fmt: skip
@click.option(
    "--output", "-o", type=click.Choice(["html", "json"]), default="html", show_default=True,
    help="The page, or its data.",
)  # fmt: skip
@LOGIN
@HOSTS
@options.MONGODB_TLS
@options.PMM_TLS
@options.OPERATOR_VERSION
def report(**given: Any) -> None:
    """Write one HTML page with each cluster's findings, chain, timeline and audit table. It changes no cluster.

    \b
      psmdb-reconciler report -A --output-file report.html
      psmdb-reconciler report -n db -o json

    It exits 0 whatever the clusters' status, and 2 if no cluster was found or something could not be read.
    """
    path: Path | None = given["output_file"]
    if path:
        refuse_another_file(path)
    elif given["output"] == "html":
        raise click.UsageError("name the page with --output-file FILE, or print its data with -o json")
    entries, where = survey(given, Question(given["cluster"], selector=given["selector"]), entry_for)
    labelled = f" with the labels {given['selector']}" if given["selector"] else ""
    if all(entry.report.is_leftovers for entry in entries):
        raise Stop(no_cluster_found(given, where + labelled, is_live=True))
    name_shared_paths([entry.report for entry in entries])
    now = datetime.now(UTC)
    entries = worst_first(entries, now)
    logins_tried = bool(given["login"]) or any(entry.report.logins_tried for entry in entries)
    if given["output"] == "html":
        scope = "all namespaces" if given["all_namespaces"] else where
        text = page_of(entries, now, scope + labelled, logins_tried)
    else:
        text = json.dumps(_as_json(entries, now, logins_tried), indent=2, default=timestamp) + "\n"
    if path:
        write_privately(path, text.encode())
        click.echo(printable(f"Wrote {path}: {_tally(entries, now)}."))
    else:
        click.echo(text, nl=False)
    if unread := sum(map(_is_partial, entries)):
        raise Stop(
            f"{unread} of the report's {len(entries)} entries could not be read in full; each says what is missing"
        )


def refuse_another_file(path: Path) -> None:
    """Before the clusters are read, which may take minutes."""
    if str(path) == "-":
        raise Stop("--output-file takes a file's name; -o json prints without it")
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise Stop(f"{path} is not a regular file")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except FileNotFoundError:
        head = b""
    except OSError as error:
        raise Stop(f"{path} cannot be written: {error.strerror}") from None
    if not path.resolve().parent.is_dir():
        raise Stop(f"{path} cannot be written: its directory does not exist")
    if head and not _A_REPORT.match(head):
        raise Stop(f"{path} exists, and is not a report; name another file")


def _as_json(entries: Sequence[Entry], now: datetime, logins_tried: bool) -> Obj:
    clusters = []
    for entry in entries:
        cluster = report_as_json(entry.report) | {"needsAPerson": entry.needs_a_person(now)}
        if entry.timeline and entry.audit:
            parts = {"timeline": entry.timeline, "audit": entry.audit}
            cluster |= {name: part.model_dump(by_alias=True) for name, part in parts.items()}
        clusters.append(cluster)
    return {"generator": _GENERATOR, "generatedAt": now, "loginsTried": logins_tried, "clusters": clusters}


def _tally(entries: Sequence[Entry], now: datetime) -> str:
    clusters = [entry for entry in entries if entry.report.name]
    urgent = sum(entry.needs_a_person(now) for entry in clusters)
    noun = "cluster" if len(clusters) == 1 else "clusters"
    tally = f"{len(clusters):,} {noun}, of which {urgent:,} {'needs' if urgent == 1 else 'need'} a person"
    has_unread_places = any(not entry.report.name and not entry.report.is_leftovers for entry in entries)
    return f"{tally}; other clusters could not be listed" if has_unread_places else tally


def _is_partial(entry: Entry) -> bool:
    """What a function has recorded of its own trouble was read well enough."""
    failures = (finding for finding in entry.findings if finding.code in (Code.ReadFailed, Code.InternalError))
    return bool(entry.gaps) or any(finding.status == Status.UNKNOWN and not finding.recorded_at for finding in failures)
