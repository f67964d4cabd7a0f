"""Brings back a cluster whose passwords disagree."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import click

from ..backups.jobs import last_failure
from ..entrypoints import options
from ..model.actions import WakeOperator
from ..model.errors import Failure, GiveUp, Unreachable
from ..model.snapshot import Caller, Snapshot
from ..operations.live import Session
from ..operations.recover import Recovering, apply_all, await_restart, expected_sidecars, needed_restart
from ..operations.rotate import switch_back
from ..passwords.sidecars import RestartSidecars
from ..passwords.soundness import unsettled_until
from ..psmdb.pods import has_sidecars
from ..psmdb.users import CORE_KEYS, all_logins
from ..recovery.plan import Recovery
from ..recovery.ways_in import Given
from ..rotation import by_hand, pair_by_hand
from ..rotation.record import rotations_of
from .live import ONE_CLUSTER, cluster_named, confirm, connect, in_context, seconds
from .render import paragraph, say
from .stop import Stop


@click.command()
@ONE_CLUSTER
@click.option("--from-secret", metavar="NAME", help="Also try the userAdmin login that this Secret holds.")
@click.option(
    "--with-member-certificate", is_flag=True, help="Log in with a member's certificate, which needs no password."
)
@click.option("--undo-rotation", is_flag=True, help="First put back the values from before the last rotation.")
@click.option(
    "--application",
    metavar="NAME",
    help="With --undo-rotation, undo this application's rotation and not the latest one.",
)
@click.option(
    "--system-users", is_flag=True, help="With --undo-rotation, undo the system users' rotation and not the latest one."
)
@click.option(
    "--wait",
    default="0s",
    callback=seconds,
    metavar="DURATION",
    help="First follow a running restore, for at most this long.",
)
@options.STORE_SETTINGS
def recover(**given: Any) -> None:
    """Set MongoDB's users, then the internal Secret, to the values in your Secrets.

    It finds a login that may do so, and names it. Old values are first kept in a backup Secret.
    If it is interrupted, run it again. With --wait, run it as soon as you have created a Restore.

    \b
      psmdb-reconciler recover mdb -n db --dry-run
      psmdb-reconciler recover mdb -n db --yes --wait 24h

    It exits 0 when it is done, 1 if you declined or the restore failed, and 2 if it could not do its job.
    """
    chosen = [flag for flag in ("application", "system_users") if given[flag]]
    if len(chosen) > bool(given["undo_rotation"]):
        raise click.UsageError("--application and --system-users need --undo-rotation, and exclude each other")
    live = connect(given, given["context"], ("login",))
    session = Session(live, cluster_named(live, given), Caller.REPAIR)
    if given["undo_rotation"] and not _undo(replace(session, caller=Caller.UNDO_ROTATION), given):
        return
    recovering = Recovering(session, Given(given["from_secret"], given["with_member_certificate"]))
    if not _follow_restore(recovering, given):
        return
    if given["wait"]:
        recovering.await_members(given["wait"], say)
    shown = _plan(recovering)
    cluster = shown.snapshot.cluster
    if shown.changes or shown.record:
        _show(f"Plan for {session.target}{in_context(given)}", _steps(shown))
        if not confirm(given):
            return
        if (current := _plan(recovering)).basis != shown.basis:
            raise Stop("the cluster changed after the plan was made, so nothing was changed; run recover again")
        recovering.carry_out(current)
        click.echo(f"\nMongoDB, {cluster.internal_secret} and {cluster.users_secret} now agree.")
    else:
        click.echo(f"MongoDB, {cluster.internal_secret} and {cluster.users_secret} agree.")
        # A run that was cut off after its last write has not done this yet.
        if not given["dry_run"] and not cluster.ready:
            session.wake_operator()
    _see_to_sidecars(session, given, shown.record.keys if shown.record else [])
    if given["wait"] and (failure := last_failure(session.look())):
        say(failure.message)
        say(failure.advice, failure.command)
        sys.exit(1)


def _follow_restore(recovering: Recovering, given: dict[str, Any]) -> bool:
    """Returns whether to go on. A restore that only needs time is refused later, unless the person will wait."""
    snapshot = recovering.session.look()
    restore = snapshot.running_restore
    if not (restore and (given["wait"] or any(one.is_stranded for one in snapshot.restores))):
        return True
    steps = (
        f"wait for {restore}, and meanwhile keep the login of the liveness probe working",
        "if the operator cannot see the agents finish, mark the Restore as ended, so that it is not begun again",
        "set the logins that the restore has replaced",
    )
    _show(f"Plan to follow the restore of {recovering.session.target}{in_context(given)}", steps)
    if not confirm(given):
        return False
    # Nobody may be at the keyboard when it ends, and the operator is locked out until the logins are set.
    given["yes"] = True
    click.echo()
    if not recovering.follow_restore(given["wait"], say):
        raise Stop(f"{restore} has not finished; run recover again at once, with --wait 24h")
    return True


def _plan(recovering: Recovering) -> Recovery:
    try:
        return recovering.plan()
    except Unreachable as error:
        raise Stop(f"nothing was changed: {error} (--host RS=HOST:PORT names its address)") from None
    except GiveUp as error:
        raise Stop(f"nothing was changed: {error}") from None


def _steps(recovery: Recovery) -> Iterator[str]:
    if recovery.backup:
        yield f"Keep the old and the new values in Secret {recovery.backup.name}"
    yield from (change.describe() for change in recovery.changes)
    yield f"Prove {all_logins(recovery.snapshot.system_users_in(recovery.users))} on every replica set"
    if recovery.record:
        yield f"Record them in Secret {recovery.record.name}"
    yield "Wake the operator"


def _undo(session: Session, given: dict[str, Any]) -> bool:
    """Returns whether MongoDB is then ours to set."""
    application = given["application"] or ("" if given["system_users"] else session.ask(pair_by_hand.last_written))
    if application:
        _undo_application(session, application, given)
        return False
    return _undo_system_users(session, given)


def _undo_application(session: Session, application: str, given: dict[str, Any]) -> None:
    note_undone = partial(pair_by_hand.undo, application=application)
    try:
        snapshot, action = session.asking(note_undone).settle()
    except GiveUp as error:
        raise Stop(f"nothing was changed: {error}") from None
    rotation = rotations_of(snapshot).of(application)
    if rotation and (action or rotation.returning):
        steps = [f"give {rotation.from_user} its old password again"] if rotation.retiring_at else []
        steps.append(
            f"switch the application's Secret back to {rotation.from_user}; {rotation.to_user} goes on working"
        )
        _show(f"Plan to undo the last rotation of {session.target} {application}{in_context(given)}", steps)
        if not confirm(given):
            return
        session.make(note_undone)
        if waits := switch_back(session):
            raise Stop(f"{waits[0].message} The functions go on with it; with none, run this again")
    click.echo()
    say(f"The rotation of application {application} is undone. No other begins until you run rotate --resume.")
    say("Only that one was taken back. --system-users and --application choose another.")


def _undo_system_users(session: Session, given: dict[str, Any]) -> bool:
    try:
        snapshot, actions = session.asking(by_hand.undo).settle()
    except GiveUp as error:
        raise Stop(f"nothing was changed: {error}") from None
    if actions:
        actions.append(WakeOperator(snapshot.cluster))
        title = f"Plan to undo the last rotation of {session.target}{in_context(given)}"
        _show(title, (action.describe() for action in actions))
        if not confirm(given):
            return False
        apply_all(session, snapshot, actions)
    click.echo("\nThe old values are back. No other rotation begins until you run rotate --resume.\n")
    snapshot = session.look()
    operator_rotates = snapshot.cluster.ready and bool(unsettled_until(snapshot))
    if operator_rotates:
        click.echo("The cluster is ready, so the operator rotates back to them. Then run doctor --login.")
    return not operator_rotates


def _show(title: str, steps: Iterable[str]) -> None:
    click.echo(f"{title}\n")
    for number, step in enumerate(steps, 1):
        paragraph(f"{number}.", f"{step[0].upper()}{step[1:]}.", indent=2, label_width=4)


def _see_to_sidecars(session: Session, given: dict[str, Any], changed_keys: list[str]) -> None:
    """They read their password only at start."""
    snapshot = session.look()
    if not has_sidecars(snapshot.cluster, snapshot.versions):
        click.echo("No sidecar needs a restart.")
    elif not snapshot.visible_pods:
        # A run that was cut off may have changed any of them.
        commands = _restart_commands(snapshot, expected_sidecars(snapshot, changed_keys or CORE_KEYS))
        heading = "If these sidecars started before their passwords last changed, restart them:"
        say(heading if commands else "No sidecar needs a restart.", *commands)
    elif restart := session.ask(partial(needed_restart, changed_keys=changed_keys)):
        containers = restart.containers
        click.echo(f"These run with an old password: {', '.join(container.ref for container in containers)}.")
        if not (_is_wanted(given) and _restarted(session, restart)):
            commands = _restart_commands(snapshot, [(container.pod, container.name) for container in containers])
            say("Restart them:", *commands)
    else:
        click.echo("No sidecar needs a restart.")


def _is_wanted(given: dict[str, Any]) -> bool:
    if given["dry_run"]:
        return False
    return bool(given["yes"]) or (sys.stdin.isatty() and click.confirm("Restart those containers?"))


def _restarted(session: Session, restart: RestartSidecars) -> bool:
    try:
        session.live.executor.apply(session.look(), restart)
        late = await_restart(session, restart)
    except (Failure, Unreachable) as error:
        click.echo(f"They were not restarted: {error}.")
        return False
    click.echo(f"Not yet seen to start again: {', '.join(late)}." if late else "They have restarted.")
    return not late


def _restart_commands(snapshot: Snapshot, containers: list[tuple[str, str]]) -> list[str]:
    """As the operator restarts them: the container's first process is ended, and the pod stays."""
    commands = (snapshot.kubectl("exec", pod, "-c", container) for pod, container in containers)
    return [f"{command} -- /bin/sh -c 'kill 1'" for command in commands if command]
