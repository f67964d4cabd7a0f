"""Holds a pipeline until a cluster is Ready."""

import sys
import time
from typing import Any

import click

from psmdb_reconciler.cli.live import HOSTS, connect, namespaces_of, seconds
from psmdb_reconciler.cli.render import print_finding
from psmdb_reconciler.cli.stop import printable
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import setting
from psmdb_reconciler.model.errors import Retry
from psmdb_reconciler.model.findings import Status, cluster_status
from psmdb_reconciler.operations.waiting import look

_POLL_SECONDS = 1


@click.command()
@click.argument("cluster")
@options.NAMESPACES
@options.CONTEXT
@options.KUBECONFIG
@options.OPERATOR_VERSION
@setting(
    "--login/--no-login", envvar="PSMDB_RECONCILER_LOGIN", default=True,
    help="Try the logins that have no fresh proof, as by default; or try none, and accept Unverified.",
)  # fmt: skip
@HOSTS
@options.MONGODB_TLS
@click.option("--timeout", default="10m", callback=seconds, metavar="DURATION", show_default=True)
@click.option(
    "--grace", default="5s", callback=seconds, metavar="DURATION", show_default=True,
    help="How long it may be Blocked before that ends the wait.",
)  # fmt: skip
def wait(**given: Any) -> None:
    """Wait until the cluster is Ready.

    \b
      psmdb-reconciler wait mdb -n db --timeout 15m

    Exit 0: Ready, or Unverified with --no-login. 1: Blocked, or out of time. 2: it may not look.
    """
    if len(given["namespaces"]) > 1:
        raise click.UsageError("wait takes at most one -n")
    live = connect(given, given["context"], ())
    (namespace,), name = namespaces_of(live, given | {"all_namespaces": False}), given["cluster"]
    started = unblocked = time.monotonic()
    accepted = (Status.READY,) if given["login"] else (Status.READY, Status.UNVERIFIED)
    said = ""
    while True:
        try:
            standing = look(live, namespace, name, try_logins=given["login"])
            words = standing.status if standing else "not there"
        except Retry as error:
            standing, words = None, f"not seen: {error}"
        status, cause, by_states = standing or (None, None, False)
        if cause and cluster_status([cause]) == Status.READY:
            cause = None  # A warning holds nothing up.
        line = f"{namespace}/{name} is {words}" + (f": {cause.code.name}" if cause else "")
        if by_states:
            line += ", by the functions' states; its Secrets may not be read"
        if status == Status.UNVERIFIED and status not in accepted:
            line += "; --no-login accepts that"
        if line != said:
            click.echo(printable(said := line))
        if status in accepted:
            return
        now = time.monotonic()
        unblocked = unblocked if status == Status.BLOCKED else now
        late = now - started >= given["timeout"]
        if late or (status == Status.BLOCKED and now - unblocked >= given["grace"]):
            if cause:
                print_finding(cause)
            click.echo("\nThe time is up." if late else "\nIt needs a person.", err=True)
            sys.exit(1)
        time.sleep(_POLL_SECONDS)
