"""New passwords for some clusters, verified."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import click

from ..engine.driver import poll
from ..entrypoints import options
from ..model.actions import Action
from ..model.durations import age
from ..model.errors import Failure, Retry
from ..model.snapshot import Caller, Snapshot
from ..operations.live import LiveContext, Session, Target
from ..operations.rotate import Run, left_behind, note_holders
from ..operations.rotation_plan import Entry, Subject, plan, request, select
from ..rotation import by_hand, holders, pair_by_hand, rules
from ..rotation.phases import Phase
from ..rotation.record import rotations_of
from .live import CONFIRMATION, HOSTS, SCOPE, confirm, connect, describe_scope, in_context, namespaces_of, seconds
from .render import paragraph, say
from .stop import printable


@click.command()
@click.argument("clusters", nargs=-1)
@click.option(
    "--selector", "-l", default="", metavar="LABELS", help="In place of names, the clusters with these labels."
)
@SCOPE
@click.option(
    "--custom-user", "custom_users", multiple=True, metavar="NAME", help="Also rotate this user of spec.users."
)
@click.option(
    "--application",
    "applications",
    multiple=True,
    metavar="NAME",
    help="Rotate this application, and not the system users.",
)
@CONFIRMATION
@click.option(
    "--timeout", default="1h", callback=seconds, metavar="DURATION", show_default=True,
    help="How long to follow the rotations. Those that have not ended by then stay requested.",
)  # fmt: skip
@click.option("--resume", is_flag=True, help="Let the rotations go on that these clusters halt or hold up.")
@click.option("--cancel", is_flag=True, help="Withdraw these clusters' rotations that have changed nothing yet.")
@click.option(
    "--alone", is_flag=True, help="Rotate without the installed functions, and without waiting for their turns."
)
@options.MAX_ROTATIONS
@options.PROBES_SETTING
@options.STORE_SETTINGS
@HOSTS
@options.MONGODB_TLS
@options.OPERATOR_VERSION
def rotate(**given: Any) -> None:
    """Give the system users, or an application, new passwords, and prove them. If it is interrupted, run it again.

    \b
      psmdb-reconciler rotate mdb -n db
      psmdb-reconciler rotate -A -l tier=staging
      psmdb-reconciler rotate mdb --application orders

    It exits 0 when every rotation is proven or unverified. It exits 1 if you declined, a rotation failed or the time
    ran out, and 2 if it could not do its job.
    """
    if bool(given["clusters"]) == bool(given["selector"]):
        raise click.UsageError("name the clusters, or give -l, but not both")
    if given["resume"] and given["cancel"]:
        raise click.UsageError("--resume and --cancel cannot be combined")
    if given["applications"] and given["custom_users"]:
        raise click.UsageError("--application leaves the system users alone, and --custom-user rotates with them")
    live = connect(given, given["context"], options.settings_from(given).probes)
    namespaces = namespaces_of(live, given)
    targets = select(live, namespaces, given["clusters"], given["selector"], describe_scope(given, namespaces))
    if given["hosts"] and len(targets) > 1:
        raise click.UsageError("--host names the members of one cluster, and several were chosen")
    if given["resume"] or given["cancel"]:
        _amend(live, targets, given)
        return
    custom_users, applications = (tuple(dict.fromkeys(given[name])) for name in ("custom_users", "applications"))
    entries = plan(live, targets, custom_users, applications, alone=given["alone"])
    _show(live, entries, custom_users, in_context(given))
    if confirm(given):
        click.echo()
        for target in () if applications else targets:
            note_holders(Session(live, target, Caller.ROTATE))
        request(live, entries, custom_users)
        _follow(live, entries, given["timeout"])


def _amend(live: LiveContext, targets: list[Target], given: dict[str, Any]) -> None:
    """Resumes or cancels. A rotation that cannot be changed does not stop the others."""
    done, refused = "resumed" if given["resume"] else "cancelled", False
    for target in targets:
        session, any_told = Session(live, target, Caller.ROTATE), False
        try:
            applications = given["applications"] or session.ask(_all_subjects)
        except Failure as error:
            _report(Subject(target), f"not {done}: {error}")
            refused = True
            continue
        for application in applications:
            change = _amendment(application, resumes=given["resume"])
            try:
                if session.ask(change) if given["dry_run"] else session.make(change):
                    _report(Subject(target, application), f"would be {done}" if given["dry_run"] else done)
                    any_told = True
            except Failure as error:
                _report(Subject(target, application), f"not {done}: {error}")
                refused = any_told = True
        if not any_told:
            _report(Subject(target), f"nothing to be {done}")
    if refused:
        sys.exit(1)


def _all_subjects(snapshot: Snapshot) -> list[str]:
    return ["", *(rotation.application for rotation in rotations_of(snapshot).applications)]


def _amendment(application: str, *, resumes: bool) -> Callable[[Snapshot], Action | None]:
    if application:
        return partial(pair_by_hand.resume if resumes else pair_by_hand.cancel, application=application)
    return by_hand.resume if resumes else by_hand.cancel


def _report(subject: Subject, line: str) -> None:
    click.echo(printable(f"{subject}: {line}"))


def _show(live: LiveContext, entries: list[Entry], custom_users: tuple[str, ...], where: str) -> None:
    applications = list(dict.fromkeys(filter(None, (entry.subject.application for entry in entries))))
    whose = [f"application {name}" for name in applications] or ["the five system users", *custom_users]
    steps = [" ".join((*_sentences(entry), *_holders(live, entry, custom_users))) for entry in entries]
    click.echo(printable(f"Plan{where}: new passwords for {', '.join(whose)}") + "\n")
    for number, step in enumerate(steps, 1):
        paragraph(f"{number}.", step, indent=2, label_width=5)
    click.echo()
    closing = "Any sidecars restart; mongod does not. Applications that use these logins need the new passwords."
    if applications:
        closing = "No workload is restarted. One that does not read its Secret again holds the last step until you do."
    if any(entry.by_functions for entry in entries):
        closing += " The installed psmdb-reconciler will carry this out. If it no longer runs, add --alone."
    say(closing)


def _sentences(entry: Entry) -> Iterator[str]:
    snapshot, (target, application) = entry.snapshot, entry.subject
    if entry.rotation:
        yield f"{entry.subject}: already {entry.rotation.phase}."
    elif application:
        yield f"{entry.subject}: {holders.course_of(snapshot, application)}"
    elif supplier := rules.supplier_of_passwords(snapshot):
        yield f"{target}: you change them where {supplier} gets them from."
    else:
        source = snapshot.asked.users_source or f"Secret {snapshot.cluster.users_secret}"
        yield f"{target}: written to {source}."
    if entry.is_done:
        yield "That was in the run that this one continues, so it gets no new passwords."
    if entry.rotation and entry.rotation.custom_users:
        yield f"It includes {', '.join(entry.rotation.custom_users)}."
    if priority := snapshot.asked.rotation_priority:
        yield f"Priority {priority}."
    if not (entry.rotation and entry.rotation.written_at) and (wait := rules.unsafe_until(snapshot)):
        yield f"Waits until {wait}."
    if not application and (proven_at := rotations_of(snapshot).proven_at):
        yield f"Last proven {age(proven_at, snapshot.now)}."


def _holders(live: LiveContext, entry: Entry, custom_users: tuple[str, ...]) -> list[str]:
    if entry.is_done:
        return []
    named = entry.rotation.custom_users if entry.rotation else custom_users
    with live.prober(entry.snapshot) as prober:
        return prober.ask(lambda snapshot: list(holders.of_plan(snapshot, entry.subject.application, named)))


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
        _close(live, entry.subject)
    click.echo(f"\n{_score(run.phases)}")
    if any(not entry.subject.application for entry in entries):
        click.echo("Take a new backup, since the earlier ones hold the old passwords.")
    if earlier := [str(entry.subject) for entry in entries if entry.is_done]:
        click.echo(printable(f"Done in the earlier run, and not rotated again: {', '.join(earlier)}."))
    sys.exit(int(Phase.RESUMED in run.phases.values()))


def _close(live: LiveContext, subject: Subject) -> None:
    session = Session(live, subject.target, Caller.ROTATE)
    if subject.application:
        session.make(partial(pair_by_hand.note_reported, application=subject.application))
        return
    session.make(by_hand.note_reported)
    for finding in left_behind(session):
        click.echo()
        say(f"{subject}: {finding.code.name}. {finding.message} {finding.advice}", finding.command)


def _score(phases: dict[Subject, Phase]) -> str:
    counts = Counter(phases.values())
    unverified = f", and {counts[Phase.UNVERIFIED]} unverified" if counts[Phase.UNVERIFIED] else ""
    return f"{counts[Phase.PROVEN]} of {len(phases)} proven{unverified}."


def _leave(phases: dict[Subject, Phase], reason: str) -> None:
    rest = "Any that wait stay requested: run this again to go on, or with --cancel."
    click.echo(f"\n{_score(phases)} {reason}\n{rest}", err=True)
    sys.exit(1)
