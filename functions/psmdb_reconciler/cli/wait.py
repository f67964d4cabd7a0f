"""Holds a pipeline until a cluster is Ready."""

import sys
import time
from dataclasses import dataclass, field
from typing import Any

import click

from ..engine.driver import poll
from ..entrypoints import options
from ..model.errors import Retry
from ..model.findings import Code, Finding, Status, cluster_status
from ..operations.live import LiveContext, Target
from ..operations.waiting import look
from .live import HOSTS, connect, namespaces_of, seconds
from .render import print_finding
from .stop import printable

_GRACE_SECONDS = 5
# The operator's error stays in the status after its cause is gone, until the operator has finished another pass.
_GRACE_SECONDS_OF_OPERATOR_ERROR = 120


def _seconds_if_given(context: click.Context, option: click.Parameter, value: str | None) -> float | None:
    return None if value is None else seconds(context, option, value)


@click.command()
@click.argument("cluster")
@options.NAMESPACES
@options.CONTEXT
@options.KUBECONFIG
@options.OPERATOR_VERSION
@options.setting(
    "--login/--no-login", envvar="PSMDB_RECONCILER_LOGIN", default=True,
    help="Try the logins that have no fresh proof, as by default; or try none, and accept Unverified.",
)  # fmt: skip
@HOSTS
@options.MONGODB_TLS
@click.option(
    "--timeout", default="10m", callback=seconds, metavar="DURATION", show_default=True,
    help="How long to wait before giving up.",
)  # fmt: skip
@click.option(
    "--grace", callback=_seconds_if_given, metavar="DURATION",
    help="How long the cluster may be Blocked before that ends the wait. The default is 5s, or 2m for OperatorError.",
)  # fmt: skip
def wait(**given: Any) -> None:
    """Wait until the cluster is Ready.

    \b
      psmdb-reconciler wait mdb -n db --timeout 15m

    It exits 0 once the cluster is Ready, or Unverified with --no-login. It exits 1 if the cluster is Blocked or the
    time runs out, and 2 if it may not read the cluster.
    """
    if len(given["namespaces"]) > 1:
        raise click.UsageError("wait takes at most one -n")
    live = connect(given, given["context"], ())
    (namespace,) = namespaces_of(live, given | {"all_namespaces": False})
    waiting = _Waiting(live, Target(namespace, given["cluster"]), given["login"], given["grace"])
    in_time = poll(waiting.is_over, given["timeout"])
    if not waiting.is_accepted:
        if waiting.cause:
            print_finding(waiting.cause)
        click.echo("\nIt needs a person." if in_time else "\nThe time is up.", err=True)
        sys.exit(1)


@dataclass
class _Waiting:
    live: LiveContext
    target: Target
    try_logins: bool
    given_grace: float | None
    status: Status | None = None
    cause: Finding | None = None
    _said: str = ""
    _unblocked_at: float = field(default_factory=lambda: time.monotonic())

    @property
    def is_accepted(self) -> bool:
        return self.status == Status.READY or (self.status == Status.UNVERIFIED and not self.try_logins)

    @property
    def grace(self) -> float:
        if self.given_grace is not None:
            return self.given_grace
        if self.cause and self.cause.code == Code.OperatorError:
            return _GRACE_SECONDS_OF_OPERATOR_ERROR
        return _GRACE_SECONDS

    def is_over(self) -> bool:
        if (line := f"{self.target} is {self._look()}") != self._said:
            self._said = line
            click.echo(printable(line))
        if self.status != Status.BLOCKED:
            self._unblocked_at = time.monotonic()
            return self.is_accepted
        return time.monotonic() - self._unblocked_at >= self.grace

    def _look(self) -> str:
        """Returns how the cluster stands, in words."""
        self.status = self.cause = None
        try:
            standing = look(self.live, *self.target, try_logins=self.try_logins)
        except Retry as error:
            return f"not seen: {error}"
        if standing is None:
            return "not there"
        self.status, words = standing.status, str(standing.status)
        # A warning holds nothing up.
        if standing.cause and cluster_status([standing.cause]) != Status.READY:
            self.cause = standing.cause
            words += f": {self.cause.code.name}"
        if standing.by_states:
            words += ", by the functions' states; its Secrets may not be read"
        if self.status == Status.UNVERIFIED and self.try_logins:
            words += "; --no-login accepts that"
        return words
