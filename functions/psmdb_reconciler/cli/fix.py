"""One pass of the repairs, with nothing installed."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import click

from ..certificates import pki
from ..certificates.actions import WriteCertificate
from ..entrypoints import options
from ..model.actions import Action, WriteSecret
from ..model.errors import Forbidden, GiveUp
from ..model.findings import Code, Command, Severity, Status, most_severe_first
from ..model.snapshot import Caller
from ..operations import repair
from ..operations.live import Session
from ..operations.repair import Minting, Plan
from ..psmdb.objects import timestamp
from ..psmdb.references import Use
from .live import ONE_CLUSTER, cluster_named, confirm, connect, in_context
from .render import paragraph, print_finding, say

# No flag for it: a command line shows in the process list.
_PASSWORD_VARIABLE = "PSMDB_RECONCILER_PMM_ADMIN_PASSWORD"


@click.command()
@ONE_CLUSTER
@options.setting("--login", is_flag=True, help="Also try the logins, and record the ones that work.")
@click.option(
    "--mint-pmm-token",
    is_flag=True,
    help=f"Have PMM3 make a token. It asks for an admin's password, or reads {_PASSWORD_VARIABLE}.",
)
@click.option("--accept-key", is_flag=True, help="Take the present encryption key as the right one.")
@options.setting(
    "--pmm-admin", default="admin", show_default=True, metavar="USER", help="The PMM user who makes the token."
)
@options.setting("--pmm-server", metavar="HOST:PORT", help="Make the token here, and not at spec.pmm.serverHost.")
@options.PMM_TLS
def fix(**given: Any) -> None:
    """Show the repairs that a cluster needs, ask, and make them. It changes no password in MongoDB.

    \b
      psmdb-reconciler fix mdb -n db --dry-run
      psmdb-reconciler fix mdb -n db

    It exits 0 when it is done, 1 if you declined or an error remains, and 2 if it could not do its job.
    """
    live = connect(given, given["context"], ("login",) if given["login"] else ())
    caller, minting = Caller.ACCEPT_KEY if given["accept_key"] else Caller.REPAIR, _minting(given)
    session = Session(live, cluster_named(live, given), caller)
    plan = repair.plan(session, minting) if given["dry_run"] else repair.plan_when_due(session, minting, say)
    _show(f"{session.target}{in_context(given)}", plan)
    if plan.actions:
        if not confirm(given):
            return
        repair.apply(session, plan, minting)
        click.echo(f"\nApplied {len(plan.actions)} {'step' if len(plan.actions) == 1 else 'steps'}.")
        _wake(session)
        repair.follow(session, plan, say)
        _say_who_renews(session, plan.actions)
        plan = repair.plan(replace(session, caller=Caller.REPAIR))
    elif not given["dry_run"] and not session.look().cluster.ready:
        _offer_to_wake(session, given["yes"])
    _end_with(plan)


def _end_with(plan: Plan) -> None:
    remaining = plan.remaining
    errors = [finding for finding in remaining if finding.severity == Severity.ERROR]
    faults = errors + [finding for finding in remaining if finding.status == Status.UNKNOWN]
    notices = [finding for finding in remaining if finding.refusal or finding.code == Code.ReadFailed]
    if left := [finding for finding in remaining if finding in faults or finding in notices]:
        click.echo("\nLeft to you, or to time:")
        for finding in most_severe_first(left):
            if plan.causes.get(finding) not in left:
                print_finding(finding, consequences=[effect for effect in left if plan.causes.get(effect) == finding])
    if faults:
        sys.exit(1 if errors else 2)


def _wake(session: Session) -> None:
    """The repairs stand even where this fails, as it does when the cluster's annotations are full."""
    try:
        session.wake_operator()
    except GiveUp as error:
        say(f"The operator was not woken, and acts at its next try: {error}.")


def _offer_to_wake(session: Session, yes: bool) -> None:
    """A run that was cut off after its last write has not done this yet."""
    if yes or (sys.stdin.isatty() and click.confirm("The cluster is not ready. Wake the operator?")):
        with suppress(Forbidden):
            session.wake_operator()
            click.echo("The cluster is not ready, so the operator was woken.")


def _minting(given: dict[str, Any]) -> Minting | None:
    def ask_password() -> str:
        prompt = f"PMM password of {given['pmm_admin']}"
        return os.environ.get(_PASSWORD_VARIABLE) or str(click.prompt(prompt, hide_input=True))

    return Minting(given["pmm_server"], given["pmm_admin"], ask_password) if given["mint_pmm_token"] else None


def _show(title: str, plan: Plan) -> None:
    click.echo(f"Plan for {title}" if plan.actions else f"There is nothing that fix can repair in {title}.")
    for number, action in enumerate(plan.actions, 1):
        click.echo()
        paragraph(f"{number}.", action.describe(), indent=2, label_width=3)
        undo = ("", action.undo) if isinstance(action.undo, Command) else (action.undo,)
        for label, *body in (("Why:", action.reason), ("Restarts:", action.restarts), ("Undo:", *undo)):
            paragraph(label, *body, indent=5, label_width=10)
    if plan.actions:
        click.echo("\nThen the annotation psmdb-reconciler/woken-at wakes the operator.")


def _say_who_renews(session: Session, actions: list[Action]) -> None:
    if any(isinstance(action, WriteCertificate) for action in actions):
        paragraph("Renewal:", "cert-manager renews the certificate. Run fix again when the topology changes.", indent=0)
        return
    written = {action.name for action in actions if isinstance(action, WriteSecret) and action.use == Use.TLS}
    if not written:
        return
    snapshot = session.look()
    if (ssl := snapshot.ssl) is None or ssl.name not in written:
        return
    leaf = pki.load_certificates(ssl.data["tls.crt"])[0]
    advice = (
        f"The operator will NOT renew this certificate, which expires at {timestamp(leaf.not_valid_after_utc)}."
        f" Run fix again after {timestamp(pki.renewal_time(leaf))}, or install psmdb-reconciler, which renews it"
    )
    if snapshot.asked.tls_issuer or snapshot.asked.mode == "auto":
        paragraph("Renewal:", f"{advice}.", indent=0)
    else:
        paragraph("Renewal:", f"{advice} once you:", snapshot.annotate("tls-issuer", "builtin"), indent=0)
