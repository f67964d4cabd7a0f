"""Brings back a cluster whose passwords disagree."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from psmdb_reconciler.cli.live import ONE_CLUSTER, confirm, connect, namespace_of_cluster
from psmdb_reconciler.cli.render import paragraph
from psmdb_reconciler.cli.stop import Stop
from psmdb_reconciler.model.actions import RestartSidecars, WakeOperator
from psmdb_reconciler.model.errors import Failure, GiveUp, Unreachable
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.operations.recover import steps_of
from psmdb_reconciler.operations.sidecars import await_restart, expected_sidecars, needed_restart, restart_commands
from psmdb_reconciler.psmdb.users import CORE_KEYS
from psmdb_reconciler.restore_guard.recovery import Recovery, plan_recovery


@click.command()
@ONE_CLUSTER
@click.option("--from-secret", metavar="NAME", help="A Secret with the userAdmin login that MongoDB may hold.")
@click.option("--with-member-certificate", is_flag=True, help="Log in as a member; needs no password.")
def recover(**given: Any) -> None:
    """Set MongoDB's users, then the internal Secret, to the values in your Secrets.

    It finds a login that may do so, and names it. Old values are first kept in a backup Secret.
    If it is interrupted, run it again.
    """
    live = connect(given, given["context"], ("login",))
    namespace = namespace_of_cluster(live, given)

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
    click.echo(f"Plan for {cluster.namespace}/{cluster.name}\n")
    for number, step in enumerate(steps, 1):
        paragraph(f"{number}.", step.description, indent=2, label_width=4)
    if not confirm(given):
        return
    current = plan()
    if current.basis != shown.basis:
        raise Stop("the cluster changed after the plan was made, so nothing was changed; run recover again")
    for number, step in enumerate(steps_of(current, live), 1):
        try:
            step.run()
        except (Failure, Unreachable) as error:
            raise Stop(f"step {number} failed: {error}. No password is lost; run recover again") from None
    click.echo(f"\nMongoDB, {cluster.internal_secret} and {cluster.users_secret} now agree.")
    _see_to_sidecars(live, given, current)


def _see_to_sidecars(live: LiveContext, given: dict[str, Any], recovery: Recovery) -> None:
    """They read their password only at start."""
    look = partial(live.to_repair, recovery.snapshot.cluster.namespace, given["cluster"])
    snapshot, changed = look(), recovery.record.keys if recovery.record else []
    if not (snapshot.cluster.enabled("backup") or snapshot.cluster.enabled("pmm")):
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
