"""Brings back a cluster whose passwords disagree."""

from typing import Any

import click

from psmdb_reconciler.cli.live import ONE_CLUSTER, confirm, connect, namespace_of_cluster
from psmdb_reconciler.cli.render import paragraph
from psmdb_reconciler.cli.stop import Stop
from psmdb_reconciler.model.actions import WakeOperator
from psmdb_reconciler.model.errors import Failure, GiveUp, Unreachable
from psmdb_reconciler.operations.recover import sidecar_restarts, steps_of
from psmdb_reconciler.operations.recover_plan import Recovery, plan_recovery


@click.command()
@ONE_CLUSTER
@click.option("--from-secret", metavar="NAME", help="A Secret with the userAdmin login that MongoDB may hold.")
@click.option("--with-member-certificate", is_flag=True, help="Log in as a member; needs no password.")
def recover(**given: Any) -> None:
    """Set MongoDB's system users, then the internal Secret, to the users Secret's values.

    Old values are first kept in a backup Secret. If it is interrupted, run it again.
    """
    live = connect(given, given["context"], ("login",))
    namespace = namespace_of_cluster(live, given)

    def plan() -> Recovery:
        snapshot = live.to_repair(namespace, given["cluster"])
        try:
            with live.prober(snapshot) as prober:
                return plan_recovery(snapshot, prober, given["from_secret"], given["with_member_certificate"])
        except GiveUp as error:
            raise Stop(f"nothing was changed: {error}") from None

    shown = plan()
    cluster = shown.snapshot.cluster
    if not (steps := steps_of(shown, live)):
        click.echo(f"MongoDB, {cluster.internal_secret} and {cluster.users_secret} agree.")
        # A run that was cut off after its last write has not done this yet.
        if not given["dry_run"] and not cluster.ready:
            live.executor.apply(shown.snapshot, WakeOperator())
        _advise(shown, "If they were started before the last change of passwords, restart these sidecars:")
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
    _advise(current, "These sidecars read their password only at start. Restart them:")


def _advise(recovery: Recovery, heading: str) -> None:
    commands = sidecar_restarts(recovery.snapshot)
    paragraph("", heading if commands else "No sidecar needs a restart.", *commands, indent=0, label_width=0)
