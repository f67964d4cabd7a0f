"""Brings back a cluster whose passwords disagree."""

from typing import Any

import click

from psmdb_reconciler.cli.live import ONE_CLUSTER, confirm, connect, find_cluster
from psmdb_reconciler.cli.render import paragraph
from psmdb_reconciler.cli.stop import Stop
from psmdb_reconciler.clients.kube import ApiError
from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.engine.prober import Probes
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.operations.recover import sidecar_restarts, steps_of
from psmdb_reconciler.operations.recover_plan import Recovery, Refused, plan_recovery


@click.command()
@ONE_CLUSTER
@click.option("--from-secret", metavar="NAME", help="A Secret with the userAdmin login that MongoDB may hold.")
@click.option("--with-member-certificate", is_flag=True, help="Log in as a member; needs no password.")
def recover(**given: Any) -> None:
    """Set MongoDB's system users, then the internal Secret, to the users Secret's values.

    Old values are first kept in a backup Secret. If it is interrupted, run it again.
    """
    live = connect(given, given["context"], ("login",))
    executor = Executor(live.kube)

    with live.probes() as probes, live.probes() as fresh_probes:

        def plan(using: Probes) -> Recovery:
            try:
                return plan_recovery(
                    find_cluster(live, given), using, given["from_secret"], given["with_member_certificate"]
                )
            except (Refused, Unreachable) as error:
                raise Stop(f"nothing was changed: {error}") from None

        shown = plan(probes)
        cluster = shown.snapshot.cluster
        steps = steps_of(shown, executor)
        if not steps:
            click.echo(f"MongoDB, {cluster.internal_secret} and {cluster.users_secret} agree.")
            # A run that was cut off after its last write has not done this yet.
            if not given["dry_run"] and not cluster.ready:
                executor.wake_operator(cluster)
            _advise(shown, "If they were started before the last change of passwords, restart these sidecars:")
            return
        click.echo(f"Plan for {cluster.namespace}/{cluster.name}\n")
        for number, step in enumerate(steps, 1):
            paragraph(f"{number}.", step.description, indent=2, label_width=4)
        if not confirm(given):
            return
        current = plan(fresh_probes)
        if current.basis != shown.basis:
            raise Stop("the cluster changed after the plan was made, so nothing was changed; run recover again")
        for number, step in enumerate(steps_of(current, executor), 1):
            try:
                step.run()
            except (ApiError, Unreachable) as error:
                raise Stop(f"step {number} failed: {error}. No password is lost; run recover again") from None
        click.echo(f"\nMongoDB, {cluster.internal_secret} and {cluster.users_secret} now agree.")
        _advise(current, "These sidecars read their password only at start. Restart them:")


def _advise(recovery: Recovery, heading: str) -> None:
    commands = sidecar_restarts(recovery.snapshot)
    paragraph("", "\n".join([heading, *commands]) if commands else "No sidecar needs a restart.", 0, 0)
