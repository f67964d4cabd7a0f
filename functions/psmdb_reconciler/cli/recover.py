"""Brings back a cluster whose passwords disagree."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from psmdb_reconciler.cli.live import ONE_CLUSTER, confirm, connect, in_context, namespace_of_cluster
from psmdb_reconciler.cli.render import paragraph
from psmdb_reconciler.cli.stop import Stop
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.model.actions import RestartSidecars, WakeOperator
from psmdb_reconciler.model.errors import Failure, GiveUp, Unreachable
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.operations.recover import Step, steps_of
from psmdb_reconciler.operations.sidecars import await_restart, expected_sidecars, needed_restart, restart_commands
from psmdb_reconciler.operations.undo_rotation import undo_steps
from psmdb_reconciler.psmdb.sidecars import has_sidecars
from psmdb_reconciler.psmdb.users import CORE_KEYS
from psmdb_reconciler.recovery.plan import Recovery, plan_recovery
from psmdb_reconciler.rotation.rules import unsettled_until


@click.command()
@ONE_CLUSTER
@click.option("--from-secret", metavar="NAME", help="A Secret with the userAdmin login that MongoDB may hold.")
@click.option("--with-member-certificate", is_flag=True, help="Log in as a member; needs no password.")
@click.option("--undo-rotation", is_flag=True, help="First put back the values from before the last rotation.")
@options.STORE_SETTINGS
def recover(**given: Any) -> None:
    """Set MongoDB's users, then the internal Secret, to the values in your Secrets.

    It finds a login that may do so, and names it. Old values are first kept in a backup Secret.
    If it is interrupted, run it again.
    """
    live = connect(given, given["context"], ("login",))
    namespace = namespace_of_cluster(live, given)

    if given["undo_rotation"] and not _undo(live, namespace, given):
        return

    def plan() -> Recovery:
        snapshot = live.to_repair(namespace, given["cluster"])
        try:
            with live.prober(snapshot) as prober:
                return plan_recovery(snapshot, prober.accepts, given["from_secret"], given["with_member_certificate"])
        except Unreachable as error:
            raise Stop(f"nothing was changed: {error} (--host RS=HOST:PORT names its address)") from None
        except GiveUp as error:
            raise Stop(f"nothing was changed: {error}") from None

    shown = plan()
    cluster = shown.snapshot.cluster
    if not (steps := steps_of(shown, live)):
        click.echo(f"MongoDB, {cluster.internal_secret} and {cluster.users_secret} agree.")
        # A run that was cut off after its last write has not done this yet.
        if not given["dry_run"] and not cluster.ready:
            live.executor.apply(shown.snapshot, WakeOperator())
        _see_to_sidecars(live, given, shown)
        return
    _show(f"Plan for {cluster.namespace}/{cluster.name}{in_context(given)}", steps)
    if not confirm(given):
        return
    current = plan()
    if current.basis != shown.basis:
        raise Stop("the cluster changed after the plan was made, so nothing was changed; run recover again")
    _run(steps_of(current, live))
    click.echo(f"\nMongoDB, {cluster.internal_secret} and {cluster.users_secret} now agree.")
    _see_to_sidecars(live, given, current)


def _undo(live: LiveContext, namespace: str, given: dict[str, Any]) -> bool:
    """Returns whether MongoDB is then ours to set."""
    try:
        steps = undo_steps(live, namespace, given["cluster"])
    except GiveUp as error:
        raise Stop(f"nothing was changed: {error}") from None
    if steps:
        _show(f"Plan to undo the last rotation of {namespace}/{given['cluster']}{in_context(given)}", steps)
        if not confirm(given):
            return False
        _run(steps)
    click.echo("\nThe old values are back. No other rotation begins until you run rotate --resume.\n")
    snapshot = live.to_repair(namespace, given["cluster"])
    operator_rotates = snapshot.cluster.ready and bool(unsettled_until(snapshot))
    if operator_rotates:
        click.echo("The cluster is ready, so the operator rotates back to them. Then run doctor --login.")
    return not operator_rotates


def _show(title: str, steps: list[Step]) -> None:
    click.echo(f"{title}\n")
    for number, step in enumerate(steps, 1):
        paragraph(f"{number}.", step.description, indent=2, label_width=4)


def _run(steps: list[Step]) -> None:
    for number, step in enumerate(steps, 1):
        try:
            step.run()
        except (Failure, Unreachable) as error:
            raise Stop(f"step {number} failed: {error}. No password is lost; run recover again") from None


def _see_to_sidecars(live: LiveContext, given: dict[str, Any], recovery: Recovery) -> None:
    """They read their password only at start."""
    look = partial(live.to_repair, recovery.snapshot.cluster.namespace, given["cluster"])
    snapshot, changed = look(), recovery.record.keys if recovery.record else []
    if not has_sidecars(snapshot.cluster, snapshot.versions):
        click.echo("No sidecar needs a restart.")
    elif not snapshot.visible_pods:
        # A run that was cut off may have changed any of them.
        commands = restart_commands(snapshot, expected_sidecars(snapshot, changed or CORE_KEYS))
        heading = "If these sidecars started before their passwords last changed, restart them:"
        paragraph("", heading if commands else "No sidecar needs a restart.", *commands, indent=0, label_width=0)
    elif restart := needed_restart(live, snapshot, changed):
        click.echo(f"These run with an old password: {', '.join(each.ref for each in restart.containers)}.")
        if not (_is_wanted(given) and _restarted(live, look, restart)):
            commands = restart_commands(snapshot, [(each.pod, each.name) for each in restart.containers])
            paragraph("", "Restart them:", *commands, indent=0, label_width=0)
    else:
        click.echo("No sidecar needs a restart.")


def _is_wanted(given: dict[str, Any]) -> bool:
    return not given["dry_run"] and (
        given["yes"] or (sys.stdin.isatty() and click.confirm("Restart those containers?"))
    )


def _restarted(live: LiveContext, look: Callable[[], Snapshot], restart: RestartSidecars) -> bool:
    try:
        live.executor.apply(look(), restart)
        late = await_restart(look, restart)
    except (Failure, Unreachable) as error:
        click.echo(f"They were not restarted: {error}.")
        return False
    click.echo(f"Not yet seen to start again: {', '.join(late)}." if late else "They have restarted.")
    return not late
