"""New passwords for some clusters, verified."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from ..engine.driver import poll
from ..entrypoints import options
from ..model.errors import Failure, Retry
from ..model.snapshot import Caller
from ..operations.chain import age
from ..operations.live import LiveContext, Session, Target
from ..operations.rotate import Entry, Run, plan, request, select
from ..rotation import by_hand, rules
from ..rotation.phases import Phase
from ..rotation.record import rotations_of
from .live import CONFIRMATION, HOSTS, SCOPE, confirm, connect, in_context, namespaces_of, seconds
from .render import paragraph, say
from .stop import printable


@click.command()
@click.argument("clusters", nargs=-1)
@click.option("--selector", "-l", default="", metavar="LABELS", help="In place of names; as for kubectl.")
@SCOPE
@click.option("--custom-user", "custom_users", multiple=True, metavar="NAME", help="Also this user of spec.users.")
@CONFIRMATION
@click.option("--timeout", default="1h", callback=seconds, metavar="DURATION", show_default=True)
@click.option("--resume", is_flag=True, help="Let rotations go on that these clusters halt or hold up.")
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

    Exit 0: all are proven or unverified. 1: declined, failed, or out of time. 2: it could not do its job.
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
        _amend(live, targets, given)
        return
    custom_users = tuple(dict.fromkeys(given["custom_users"]))
    entries = plan(live, targets, custom_users, alone=given["alone"])
    _show(entries, custom_users, in_context(given))
    if confirm(given):
        click.echo()
        request(live, entries, custom_users)
        _follow(live, entries, given["timeout"])


def _amend(live: LiveContext, targets: list[Target], given: dict[str, Any]) -> None:
    """Resumes or cancels. A cluster that cannot be changed does not stop the others."""
    change, done = (by_hand.resume, "resumed") if given["resume"] else (by_hand.cancel, "cancelled")
    refused = False
    for target in targets:
        session = Session(live, target, Caller.ROTATE)
        try:
            changed = session.ask(change) if given["dry_run"] else session.make(change)
            outcome = f"would be {done}" if given["dry_run"] else done
            _report(target, outcome if changed else f"nothing to be {done}")
        except Failure as error:
            _report(target, f"not {done}: {error}")
            refused = True
    if refused:
        sys.exit(1)


def _report(target: Target, line: str) -> None:
    click.echo(printable(f"{target}: {line}"))


def _show(entries: list[Entry], custom_users: tuple[str, ...], where: str) -> None:
    users = ", ".join(("the five system users", *custom_users))
    steps = [" ".join(_sentences(entry)) for entry in entries]
    click.echo(printable(f"Plan{where}: new passwords for {users}") + "\n")
    for number, step in enumerate(steps, 1):
        paragraph(f"{number}.", step, indent=2, label_width=5)
    click.echo()
    closing = "The sidecars restart; mongod does not. Applications that use these logins need the new passwords."
    if any(entry.by_functions for entry in entries):
        closing += " The installed functions make the rotations, in their turns. If they no longer run, add --alone."
    say(closing)


def _sentences(entry: Entry) -> Iterator[str]:
    snapshot = entry.snapshot
    if entry.rotation:
        yield f"{entry.target}: already {entry.rotation.phase}."
    elif supplier := rules.supplier_of_passwords(snapshot):
        yield f"{entry.target}: you change them at the source of {supplier}."
    else:
        source = snapshot.asked.users_source or f"Secret {snapshot.cluster.users_secret}"
        yield f"{entry.target}: written to {source}."
    if _is_done(entry):
        yield "That was in the run that this one continues, so it gets no new passwords."
    if entry.rotation and entry.rotation.custom_users:
        yield f"It includes {', '.join(entry.rotation.custom_users)}."
    if priority := snapshot.asked.rotation_priority:
        yield f"Priority {priority}."
    if not (entry.rotation and entry.rotation.written_at) and (wait := rules.unsafe_until(snapshot)):
        yield f"Waits until {wait}."
    if proven_at := rotations_of(snapshot).proven_at:
        yield f"Last proven {age(proven_at, snapshot.now)}."


def _is_done(entry: Entry) -> bool:
    return entry.rotation is not None and not entry.rotation.is_open


def _follow(live: LiveContext, entries: list[Entry], timeout: float) -> None:
    run = Run(live, entries, _report)

    def is_over() -> bool:
        try:
            run.advance()
        except Retry as error:
            click.echo(printable(f"Trying again: {error}"), err=True)
        return run.is_over

    if not poll(is_over, timeout):
        _leave(run.phases, "The time is up.")
    if run.given_up:
        first = run.given_up[0]
        advice = "" if run.phases[first] == Phase.DROPPED else " See doctor; once it is mended, rotate --resume."
        _leave(run.phases, f"{first} was not proven.{advice}")
    for entry in entries:
        Session(live, entry.target, Caller.ROTATE).make(by_hand.note_reported)
    click.echo(f"\n{_score(run.phases)}")
    if earlier := [str(entry.target) for entry in entries if _is_done(entry)]:
        click.echo(printable(f"Done in the earlier run, and not rotated again: {', '.join(earlier)}."))
    sys.exit(int(Phase.RESUMED in run.phases.values()))


def _score(phases: dict[Target, Phase]) -> str:
    counts = Counter(phases.values())
    unverified = f", and {counts[Phase.UNVERIFIED]} unverified" if counts[Phase.UNVERIFIED] else ""
    return f"{counts[Phase.PROVEN]} of {len(phases)} proven{unverified}."


def _leave(phases: dict[Target, Phase], reason: str) -> None:
    rest = "Any that wait stay requested: run this again to go on, or with --cancel."
    click.echo(f"\n{_score(phases)} {reason}\n{rest}", err=True)
    sys.exit(1)
