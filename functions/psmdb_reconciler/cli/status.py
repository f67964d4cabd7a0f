"""One row for each cluster."""

import json
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import click

from psmdb_reconciler.cli.live import connect, namespaces_of
from psmdb_reconciler.cli.render import coloured, progress, time_field
from psmdb_reconciler.cli.stop import Stop, printable
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import setting
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.operations.chain import age
from psmdb_reconciler.operations.status import Row, rows_of
from psmdb_reconciler.rotation.phases import Phase
from psmdb_reconciler.rotation.record import Rotation, Rotations


@click.command()
@click.argument("clusters", nargs=-1)
@options.NAMESPACES
@options.ALL_NAMESPACES
@click.option("--selector", "-l", default="", metavar="LABELS", help="As for kubectl.")
@setting("--context", "contexts", multiple=True, metavar="NAME", help="As for kubectl; may be repeated.")
@options.KUBECONFIG
@click.option("--output", "-o", type=click.Choice(["text", "json"]), default="text")
def status(**given: Any) -> None:
    """Show what the operator and the functions last said of each cluster. It needs only to list clusters.

    \b
      psmdb-reconciler status -A -l tier=prod --context eu --context us

    Exit 0, whatever the clusters' status. 2: something could not be read.
    """
    rows, faults = [], []
    with progress("Listing") as step:
        for context in dict.fromkeys(given["contexts"]) or [None]:
            step(context or "")
            try:
                live = connect(given, context, ())
                namespaces = None if given["all_namespaces"] else namespaces_of(live, given)
                found, failed = rows_of(live, namespaces, given["selector"])
            except Failure as error:
                found, failed = [], [str(error)]
            rows += [row for row in found if not given["clusters"] or row.name in given["clusters"]]
            faults += [f"context {context}: {each}" if context else each for each in failed]
    if not faults:
        faults = [f"there is no cluster {name}" for name in given["clusters"] if all(row.name != name for row in rows)]
    if given["output"] == "json":
        click.echo(json.dumps({"clusters": list(map(_as_json, rows)), "errors": faults}, indent=2))
    elif rows:
        _print_table(rows)
    elif not faults:
        click.echo("No clusters were found.", file=sys.stderr)
    if faults:
        raise Stop("; ".join(faults[:5]) + f"; and {len(faults) - 5} more" * (len(faults) > 5))


def _as_json(row: Row) -> dict[str, Any]:
    cause = row.cause and {
        "code": row.cause.code.name,
        "severity": row.cause.severity,
        "object": row.cause.object,
        "message": row.cause.message,
    }
    return {
        **({"context": row.context} if row.context else {}),
        "namespace": row.namespace,
        "name": row.name,
        "status": row.status,
        "operatorState": row.operator_state,
        **({"cause": cause} if cause else {}),
        **({"ignored": row.ignored} if row.ignored else {}),
        **time_field("certificateExpiresAt", row.certificate_expiry),
        **time_field("provenAt", row.proven_at),
        **time_field("rotatedAt", row.rotations.proven_at),
        **({"rotation": {"phase": last.phase, **_fields(last)}} if (last := row.rotations.current) else {}),
    }


def _fields(rotation: Rotation) -> dict[str, Any]:
    return rotation.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def _rotated(record: Rotations, now: datetime) -> str:
    if record.phase and record.phase not in (Phase.PROVEN, Phase.DROPPED):
        return "not proven" if record.phase == Phase.RESUMED else record.phase
    return age(record.proven_at, now) if record.proven_at else "-"


def _expiry(moment: datetime | None, now: datetime) -> str:
    return "-" if moment is None else "expired" if moment <= now else f"in {age(now, moment).removesuffix(' ago')}"


def _print_table(rows: Sequence[Row]) -> None:
    now, any_rotated = datetime.now(UTC), any(row.rotations.current for row in rows)
    columns = {
        "CONTEXT": [row.context or "" for row in rows],
        "NAMESPACE": [row.namespace for row in rows],
        "NAME": [row.name for row in rows],
        "OPERATOR": [row.operator_state or "-" for row in rows],
        "STATUS": [str(row.status) for row in rows],
        "TLS EXPIRES": [_expiry(row.certificate_expiry, now) for row in rows],
        "PROVEN": [age(row.proven_at, now) if row.proven_at else "-" for row in rows],
        "ROTATED": [_rotated(row.rotations, now) for row in rows if any_rotated],
        "CAUSE": [
            f"{row.cause.code.name} {row.cause.object}".removesuffix(f" PerconaServerMongoDB/{row.name}")
            if row.cause
            else ", ".join(f"{code} (ignored)" for code in row.ignored) or "-"
            for row in rows
        ],
    }
    shown = []
    for head, cells in columns.items():
        if any(cells):
            width = 0 if head == "CAUSE" else max(map(len, (head, *cells)))
            paint = coloured if head == "STATUS" else str
            shown.append([head.ljust(width), *(paint(printable(cell).ljust(width)) for cell in cells)])
    for line in zip(*shown, strict=True):
        click.echo("  ".join(line))
