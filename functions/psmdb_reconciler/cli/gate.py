"""Prints the admission policy."""

from typing import Any

import click
import yaml

from ..entrypoints.options import list_setting, setting
from ..gate.policy import Gate


@click.command()
@list_setting(
    "--operator-service-account", "accounts", metavar="NS:NAME",
    help="The service account to hold, in which * and ? are wildcards. By default, any account whose name ends in"
    " percona-server-mongodb-operator or psmdb-operator.",
)  # fmt: skip
@list_setting(
    "--namespace", "-n", "namespaces", envvar="PSMDB_RECONCILER_GATE_NAMESPACE", metavar="GLOB",
    help="Gate these namespaces even without a label.",
)  # fmt: skip
@list_setting(
    "--wait-for", metavar="users,tls,keys", help="What to hold in the namespaces that -n names. By default, users."
)
@list_setting("--except", "exempt", metavar="NS/SECRET", help="Let the operator write this Secret.")
@setting("--audit", is_flag=True, help="Refuse nothing: only warn, and mark the request in the audit log.")
def gate(**given: Any) -> None:
    """Print the policy that holds the operator until Secrets arrive.

    \b
      psmdb-reconciler gate | kubectl apply -f -
      kubectl label namespace db psmdb-reconciler/wait-for-users=true \\
        --field-manager=flux-client-side-apply

    Flux removes a label that was set without that field manager.
    """
    if given["wait_for"] and not given["namespaces"]:
        raise click.UsageError("--wait-for needs --namespace; other namespaces are gated by their labels")
    audit = given.pop("audit")
    try:
        policy = Gate(**{name: values for name, values in given.items() if values})
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    click.echo(yaml.safe_dump_all(policy.manifests(audit=audit), sort_keys=False, width=110), nl=False)
