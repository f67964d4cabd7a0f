"""One pass of the repairs, with nothing installed."""

import sys
from typing import Any

import click

from psmdb_reconciler.cli import mint
from psmdb_reconciler.cli.live import ONE_CLUSTER, confirm, connect, find_cluster
from psmdb_reconciler.cli.render import paragraph, print_finding
from psmdb_reconciler.cli.stop import Stop
from psmdb_reconciler.clients.kube import ApiError
from psmdb_reconciler.engine.executor import Executor
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import setting
from psmdb_reconciler.model import pki
from psmdb_reconciler.model.decision import Action, WriteCertificate
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Severity, Status, most_severe_first
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.operations.diagnose import LiveContext
from psmdb_reconciler.operations.repair import Applier, Plan, make_plan
from psmdb_reconciler.psmdb.objects import timestamp

_STALE = "the cluster changed after the plan was made, so {} applied; run fix again"


@click.command()
@ONE_CLUSTER
@setting("--login", is_flag=True, help="Also try the logins, and record the ones that work.")
@click.option("--mint-pmm-token", is_flag=True, help="Have PMM3 make a token; asks for an admin's password.")
@setting("--pmm-admin", default="admin", show_default=True, metavar="USER", help="Who mints it.")
@setting("--pmm-server", metavar="HOST:PORT", help="Where to mint it, if not at spec.pmm.serverHost.")
@options.PMM_TLS
def fix(**given: Any) -> None:
    """Show the repairs that a cluster needs, ask, and make them. It changes no password in MongoDB.

    Exit 0: done. 1: declined, or an error remains. 2: it could not do its job.
    """
    live = connect(given, given["context"], ("login",) if given["login"] else ())
    snapshot, plan = _plan(live, given)
    _show(snapshot, plan)
    if plan.actions:
        if not confirm(given):
            return
        _apply(live, given, plan)
        _say_who_renews(snapshot := find_cluster(live, given), plan.actions)
        with live.probes() as probes:
            plan = make_plan(snapshot, probes)
    left = [
        finding for finding in plan.remaining if finding.severity == Severity.ERROR or finding.status == Status.UNKNOWN
    ]
    if left:
        click.echo("\nLeft to you, or to time:")
        for finding in most_severe_first(left):
            print_finding(finding)
        sys.exit(1 if any(finding.severity == Severity.ERROR for finding in left) else 2)


def _plan(live: LiveContext, given: dict[str, Any], *token: bytes) -> tuple[Snapshot, Plan]:
    snapshot = find_cluster(live, given)
    first = [mint.token_write(snapshot, given, *token)] if given["mint_pmm_token"] else []
    with live.probes() as probes:
        return snapshot, make_plan(snapshot, probes, first)


def _show(snapshot: Snapshot, plan: Plan) -> None:
    title = f"{snapshot.cluster.namespace}/{snapshot.cluster.name}"
    click.echo(f"Plan for {title}" if plan.actions else f"There is nothing that fix can repair in {title}.")
    for number, action in enumerate(plan.actions, 1):
        click.echo()
        paragraph(f"{number}.", action.describe(), indent=2, label_width=3)
        for label, body in (("Why:", action.reason), ("Restarts:", action.restarts), ("Undo:", action.undo)):
            paragraph(label, body, indent=5, label_width=10)
    if plan.actions:
        click.echo("\nThen the annotation psmdb-reconciler/woken-at wakes the operator.")


def _apply(live: LiveContext, given: dict[str, Any], shown: Plan) -> None:
    executor, done = Executor(live.kube), 0

    def same_plan(*token: bytes) -> tuple[Snapshot, list[Action]]:
        snapshot, plan = _plan(live, given, *token)
        if plan.basis != shown.basis:
            raise Stop(_STALE.format("nothing was"))
        return snapshot, plan.actions

    snapshot, actions = same_plan()
    applier = Applier(executor, snapshot)
    try:
        if given["mint_pmm_token"]:
            with mint.minted(snapshot, given) as token:
                actions = same_plan(token)[1]
                applier.apply(actions[0])
            done = 1
        for action in actions[done:]:
            applier.apply(action)
            done += 1
    except Unreachable as error:
        raise Stop(f"PMM minted no token: {error}") from None
    except ApiError as error:
        progress = f"{done} of {len(actions)} steps were"
        raise Stop(_STALE.format(progress) if error.conflict else f"{error}; {progress} applied") from None
    executor.wake_operator(snapshot.cluster)
    click.echo(f"\nApplied {done} step{'s' * (done > 1)}.")


def _say_who_renews(snapshot: Snapshot, actions: list[Action]) -> None:
    ssl = snapshot.secret(snapshot.cluster.ssl_secret)
    if any(isinstance(action, WriteCertificate) for action in actions):
        paragraph("Renewal:", "cert-manager renews the certificate. Run fix again when the topology changes.", 0)
    elif ssl and any(action.ref == ssl.ref for action in actions):
        leaf = pki.load_certificates(ssl.data["tls.crt"])[0]
        advice = (
            f"The operator will NOT renew this certificate, which expires at {timestamp(leaf.not_valid_after_utc)}."
            f" Run fix again after {timestamp(pki.renewal_time(leaf))}, or install psmdb-reconciler, which renews it"
        )
        automatic = snapshot.asked.tls_issuer or snapshot.asked.mode == "auto"
        paragraph(
            "Renewal:",
            advice + ("." if automatic else f" once you:\n{snapshot.annotate('tls-issuer', 'builtin')}"),
            0,
        )
