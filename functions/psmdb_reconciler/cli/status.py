"""One row for each cluster."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import click

from ..entrypoints import options
from ..model.durations import age, time_until
from ..model.errors import Failure
from ..model.spelling import did_you_mean
from ..operations.status import Row, rows_of
from ..rotation.phases import Phase
from ..rotation.record import Rotation, Rotations
from .live import CONTEXTS, SELECTOR, connect, describe_scope, namespaces_of
from .render import coloured, echo_json, essentials_of, if_set, progress
from .stop import Stop, printable


@click.command()
@click.argument("clusters", nargs=-1)
@options.NAMESPACES
@options.ALL_NAMESPACES
@SELECTOR
@CONTEXTS
@options.KUBECONFIG
@click.option(
    "--output", "-o", type=click.Choice(["text", "json"]), default="text", show_default=True,
    help="Print a table, or JSON for programs.",
)  # fmt: skip
def status(**given: Any) -> None:
    """Show what the operator and the functions last said of each cluster. It needs only to list clusters.

    \b
      psmdb-reconciler status -A -l tier=prod --context eu --context us

    It exits 0 whatever the clusters' status, and 2 if something could not be read.
    """
    listed, faults, scope = _listing(given)
    rows = [row for row in listed if not given["clusters"] or row.name in given["clusters"]]
    if not faults:
        names = {row.name for row in listed}
        absent = (name for name in given["clusters"] if name not in names)
        faults = [f"there is no cluster {name} in {scope}{did_you_mean(name, names)}" for name in absent]
    if given["output"] == "json":
        echo_json({"clusters": list(map(_as_json, rows)), "errors": faults})
    elif rows:
        _print_table(rows)
    elif not faults:
        click.echo(f"No clusters were found in {scope}.", err=True)
    if faults:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise Stop("; ".join(faults[:5]) + more)


def _listing(given: dict[str, Any]) -> tuple[list[Row], list[str], str]:
    """The rows, why any could not be read, and in words where they were looked for."""
    rows, faults, searched = [], [], list[str]()
    with progress("Listing") as step:
        for context in dict.fromkeys(given["contexts"]) or [None]:
            step(context or "")
            try:
                live = connect(given, context, ())
                namespaces = None if given["all_namespaces"] else namespaces_of(live, given)
                searched += namespaces or ()
                found, failed = rows_of(live, namespaces, given["selector"])
            except Failure as error:
                found, failed = [], [str(error)]
            rows += found
            names_it = len(given["contexts"]) > 1
            faults += [f"context {context}: {fault}" if names_it else fault for fault in failed]
    return rows, faults, describe_scope(given, searched)


def _as_json(row: Row) -> dict[str, Any]:
    cause = row.cause and essentials_of(row.cause)
    rotation = row.rotations.current and _shown(row.rotations.current)
    applications = list(map(_shown, row.rotations.applications))
    return {
        **if_set(context=row.context),
        "namespace": row.namespace,
        "name": row.name,
        "status": row.status,
        "operatorState": row.operator_state,
        **if_set(cause=cause, ignored=row.ignored, certificateExpiresAt=row.certificate_expiry),
        **if_set(provenAt=row.proven_at, rotatedAt=row.rotations.proven_at, rotation=rotation),
        **if_set(applicationRotations=applications),
    }


def _shown(rotation: Rotation) -> dict[str, Any]:
    return {"phase": rotation.phase, **rotation.model_dump(mode="json", by_alias=True, exclude_defaults=True)}


def _rotated(record: Rotations, now: datetime) -> str:
    notable = (one for one in record.applications if one.is_unfinished or one.halts)
    return ", ".join(
        (_of_system_users(record, now), *(f"{one.application} {one.phase}" for one in notable))
    ).removeprefix("-, ")


def _of_system_users(record: Rotations, now: datetime) -> str:
    if record.phase and record.phase not in (Phase.PROVEN, Phase.DROPPED):
        return "not proven" if record.phase == Phase.RESUMED else record.phase
    return age(record.proven_at, now) if record.proven_at else "-"


def _expiry(moment: datetime | None, now: datetime) -> str:
    if moment is None:
        return "-"
    return "expired" if moment <= now else time_until(moment, now)


def _cause(row: Row) -> str:
    if row.cause:
        return f"{row.cause.code.name} {row.cause.object}".removesuffix(f" PerconaServerMongoDB/{row.name}")
    return ", ".join(f"{code} (ignored)" for code in row.ignored) or "-"


def _cells(row: Row, now: datetime) -> dict[str, str]:
    return {
        "CONTEXT": row.context or "",
        "NAMESPACE": row.namespace,
        "NAME": row.name,
        "OPERATOR": row.operator_state or "-",
        "STATUS": str(row.status),
        "TLS EXPIRES": _expiry(row.certificate_expiry, now),
        "PROVEN": age(row.proven_at, now) if row.proven_at else "-",
        "ROTATED": _rotated(row.rotations, now),
        "CAUSE": _cause(row),
    }


def _print_table(rows: Sequence[Row]) -> None:
    now, any_rotated = datetime.now(UTC), any(row.rotations.all for row in rows)
    table, columns = [_cells(row, now) for row in rows], []
    for head in table[0]:
        cells = [line[head] for line in table]
        if any(cells) and (any_rotated or head != "ROTATED"):
            width = 0 if head == "CAUSE" else max(map(len, (head, *cells)))
            paint = coloured if head == "STATUS" else str
            columns.append([head.ljust(width), *(paint(printable(cell).ljust(width)) for cell in cells)])
    for line in zip(*columns, strict=True):
        click.echo("  ".join(line))
