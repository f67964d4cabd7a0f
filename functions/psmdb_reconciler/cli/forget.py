"""Removes what the functions recorded on clusters."""

from typing import Any

import click

from ..model.actions import ForgetStates
from ..model.errors import Failure
from ..operations.status import with_states
from .live import SCOPE, connect, namespaces_of
from .stop import Stop


@click.command()
@click.argument("clusters", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Forget the states of every cluster in the namespace.")
@SCOPE
@click.option("--dry-run", is_flag=True, help="Name the clusters and stop.")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
def forget(**given: Any) -> None:
    """Remove the state annotations, as after an uninstall. A function that still runs writes them again.

    \b
      psmdb-reconciler forget mdb -n db
      psmdb-reconciler forget -A
    """
    if not (given["clusters"] or given["every"] or given["all_namespaces"]):
        raise click.UsageError("name a cluster, or give --all for the namespace's, or -A for every namespace's")
    live = connect(given, given["context"], ())
    snapshots, faults = with_states(live, namespaces_of(live, given), given["clusters"])
    for snapshot in snapshots:
        try:
            if not given["dry_run"]:
                live.executor.apply(snapshot, ForgetStates(snapshot.cluster))
            verb = "would be forgotten" if given["dry_run"] else "forgotten"
            click.echo(f"{snapshot.cluster.namespace}/{snapshot.cluster.name} {verb}")
        except Failure as error:
            faults.append(str(error))
    if faults:
        raise Stop(f"some states may remain: {'; '.join(faults[:5])}")
    if not snapshots:
        click.echo("There is no state to remove.")
