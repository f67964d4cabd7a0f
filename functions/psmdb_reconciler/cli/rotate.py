"""New passwords for some clusters, verified."""

import sys
import time
from datetime import UTC, datetime
from typing import Any

import click

from psmdb_reconciler.cli.live import HOSTS, confirm, connect, namespaces_of, seconds
from psmdb_reconciler.cli.render import paragraph
from psmdb_reconciler.cli.stop import printable
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.model.errors import Retry
from psmdb_reconciler.model.rotation import Phase
from psmdb_reconciler.operations.chain import age
from psmdb_reconciler.operations.rotate import (
    Entry,
    Plan,
    Rotator,
    Target,
    cancellation,
    change_record,
    resumption,
    select,
)

_POLL_SECONDS = 1


@click.command()
@click.argument("clusters", nargs=-1)
@click.option("--selector", "-l", default="", metavar="LABELS", help="In place of names; as for kubectl.")
@options.NAMESPACES
@options.ALL_NAMESPACES
@options.CONTEXT
@options.KUBECONFIG
@click.option("--custom-user", "custom_users", multiple=True, metavar="NAME", help="Also this user of spec.users.")
@click.option("--dry-run", is_flag=True, help="Show the plan and stop.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--timeout", default="1h", callback=seconds, metavar="DURATION", show_default=True)
@click.option("--resume", is_flag=True, help="Accept these clusters' failed rotations, so that others go on.")
@click.option("--cancel", is_flag=True, help="Withdraw these clusters' rotations that have changed nothing yet.")
@click.option("--alone", is_flag=True, help="Do not leave it to the installed functions, nor wait for their turns.")
@options.MAX_ROTATIONS
@options.PROBES_SETTING
@options.STORE_SETTINGS
@HOSTS
@options.MONGODB_TLS
@options.OPERATOR_VERSION
def rotate(**given: Any) -> None:
    """Give the system users new passwords, and prove them. If it is interrupted, run it again.

    \b
      psmdb-reconciler rotate mdb -n db
      psmdb-reconciler rotate -A -l tier=staging

    Exit 0: all are proven. 1: declined, failed, or out of time. 2: it could not do its job.
    """
    if bool(given["clusters"]) == bool(given["selector"]):
        raise click.UsageError("name the clusters, or give -l, but not both")
    if given["resume"] and given["cancel"]:
        raise click.UsageError("--resume and --cancel cannot be combined")
    live = connect(given, given["context"], options.settings_from(given).probes)
    targets = select(live, namespaces_of(live, given), given["clusters"], given["selector"])
    if given["hosts"] and len(targets) > 1:
        raise click.UsageError("--host names the members of one cluster, and several were chosen")
    if given["resume"] or given["cancel"]:
        change, done = (resumption, "resumed") if given["resume"] else (cancellation, "cancelled")
        for target in targets:
            changed = not given["dry_run"] and change_record(live, target, change)
            _say(target, done if changed else "nothing was changed")
        return
    rotator = Rotator(live, tuple(dict.fromkeys(given["custom_users"])), given["alone"], _say)
    plan = rotator.plan(targets)
    _show(plan, rotator.custom_users)
    if confirm(given):
        click.echo()
        rotator.request(plan)
        _follow(rotator, plan.entries, time.monotonic() + given["timeout"])


def _say(target: Target, line: str) -> None:
    click.echo(printable(f"{target}: {line}"))


def _show(plan: Plan, custom_users: tuple[str, ...]) -> None:
    click.echo(printable(f"Plan: new passwords for {', '.join(('the five system users', *custom_users))}\n"))
    for number, entry in enumerate(plan.entries, 1):
        paragraph(f"{number}.", " ".join(filter(None, _sentences(entry))), indent=2, label_width=5)
    click.echo()
    closing = "The sidecars restart; mongod does not. Applications that use these logins need the new passwords."
    if any(each.by_functions for each in plan.entries):
        closing += " The installed functions make the rotations, in their turns. If they no longer run, add --alone."
    paragraph("", closing, indent=0, label_width=0)


def _sentences(entry: Entry) -> list[str]:
    where = f"you change them at the source of {entry.supplier}" if entry.supplier else f"written to {entry.source}"
    return [
        f"{entry.target}: {f'already {entry.rotation.phase}' if entry.rotation else where}.",
        f"Priority {entry.priority}." if entry.priority else "",
        f"Waits until {entry.waits_until}." if entry.waits_until else "",
        f"Last proven {age(entry.last_proven, datetime.now(UTC))}." if entry.last_proven else "",
    ]


def _follow(rotator: Rotator, entries: list[Entry], deadline: float) -> None:
    total = len(entries)
    while True:
        try:
            standing = rotator.advance(entries)
        except Retry as error:
            click.echo(printable(f"Trying again: {error}"), err=True)
        else:
            entries = [each for each in entries if standing[each.target].phase != Phase.PROVEN]
            if not entries:
                click.echo(f"\n{total} of {total} proven.")
                return
            # Those that are being written are seen through first.
            ended = [target for target, each in standing.items() if not each.is_open and each.phase != Phase.PROVEN]
            if ended and not any(each.phase == Phase.WRITTEN for each in standing.values()):
                _leave(f"{ended[0]} was not proven. See doctor; once it is mended, rotate --resume.", total, entries)
        if time.monotonic() >= deadline:
            _leave("The time is up.", total, entries)
        time.sleep(_POLL_SECONDS)


def _leave(reason: str, total: int, left: list[Entry]) -> None:
    rest = "Any that wait stay requested: run this again to go on, or with --cancel."
    click.echo(f"\n{total - len(left)} of {total} proven. {reason}\n{rest}", err=True)
    sys.exit(1)
