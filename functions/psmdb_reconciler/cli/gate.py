"""Prints the admission policy."""

import click
import yaml

from psmdb_reconciler.entrypoints.options import list_setting, setting
from psmdb_reconciler.gate.policy import DEFAULT_ACCOUNTS, Gate


@click.command()
@list_setting(
    "--operator-service-account", "accounts", metavar="NS:NAME",
    help="Whom to hold; * and ? are wildcards. By default, any account whose name ends in"
    " percona-server-mongodb-operator or psmdb-operator.",
)  # fmt: skip
@list_setting(
    "--namespace", "-n", "namespaces", envvar="PSMDB_RECONCILER_GATE_NAMESPACE", metavar="GLOB",
    help="Gate these namespaces even without a label.",
)  # fmt: skip
@list_setting("--wait-for", metavar="users,tls,keys", help="What to hold in those namespaces. [default: users]")
@list_setting("--except", "exempt", metavar="NS/SECRET", help="Let the operator write this Secret.")
@setting("--audit", is_flag=True, help="Refuse nothing: only warn, and mark the request in the audit log.")
def gate(
    accounts: tuple[str, ...],
    namespaces: tuple[str, ...],
    wait_for: tuple[str, ...],
    exempt: tuple[str, ...],
    audit: bool,
) -> None:
    """Print the policy that holds the operator until Secrets arrive.

    \b
      psmdb-reconciler gate | kubectl apply -f -
      kubectl label namespace db psmdb-reconciler/wait-for-users=true \\
        --field-manager=flux-client-side-apply

    Flux removes a label that was set without that field manager.
    """
    if wait_for and not namespaces:
        raise click.UsageError("--wait-for needs --namespace; other namespaces are gated by their labels")
    try:
        policy = Gate(accounts or DEFAULT_ACCOUNTS, namespaces, wait_for or ("users",), exempt)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    click.echo(yaml.safe_dump_all(policy.manifests(audit=audit), sort_keys=False, width=110), nl=False)
