"""What the commands that a person runs against a live cluster have in common."""

import re
from collections import defaultdict
from typing import Any

import click
import durationpy

from ..clients.kube import Kube
from ..clients.kubeconfig import current_context, default_namespace, kubeconfig_path
from ..engine.prober import WayToMongoDb
from ..entrypoints import options
from ..operations.live import LiveContext, Target
from ..operations.misspellings import no_such_cluster
from ..reads.live import ClusterSource
from .stop import Stop, printable

HOSTS = options.list_setting(
    "--host", "hosts", envvar="PSMDB_RECONCILER_MONGODB_HOST", metavar="RS=HOST:PORT",
    accepts=lambda value: bool(re.fullmatch(r"[-a-z0-9]+=[-\w.:\[\]]+:\d{1,5}", value, re.ASCII)),
    expected="RS=HOST:PORT",
    help="Reach this replica set at this address, and not through a port-forward. It may be repeated.",
)  # fmt: skip
SELECTOR = click.option("--selector", "-l", default="", metavar="LABELS", help="Only the clusters with these labels.")
CONTEXTS = options.setting(
    "--context", "contexts", multiple=True, metavar="NAME",
    help="The kubeconfig's context. By default, the current one. It may be repeated.",
)  # fmt: skip
SCOPE = options.options(options.NAMESPACES, options.ALL_NAMESPACES, options.CONTEXT, options.KUBECONFIG)
CONFIRMATION = options.options(
    click.option("--dry-run", is_flag=True, help="Show the plan and stop."),
    click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation."),
)
ONE_CLUSTER = options.options(
    click.argument("cluster"), SCOPE, CONFIRMATION, HOSTS, options.MONGODB_TLS, options.OPERATOR_VERSION
)


def seconds(_context: click.Context, _option: click.Parameter, value: str) -> float:
    try:
        length: float = durationpy.from_str(f"{value}s" if value[-1:].isdigit() else value).total_seconds()
    except (ValueError, OverflowError):
        length = -1
    if length < 0:
        raise click.BadParameter("expected a duration such as 90s or 10m")
    return length


def connect(given: dict[str, Any], context: str | None, probes: tuple[str, ...]) -> LiveContext:
    hosts = defaultdict(list)
    for entry in given.get("hosts", ()):
        replica_set, _, host = entry.partition("=")
        hosts[replica_set].append(host)
    kube = Kube.from_kubeconfig(given["kubeconfig"], context)
    outside = kubeconfig_path(given["kubeconfig"], context) is not None
    way = WayToMongoDb(dict(hosts), tunnel_through=kube if outside else None)
    return LiveContext(kube, context, options.settings_from(given, probes=probes), way, given["kubeconfig"])


def in_context(given: dict[str, Any]) -> str:
    """For a plan's title, so that nobody confirms the plan for the wrong Kubernetes cluster."""
    context = given["context"] or current_context(given["kubeconfig"])
    return f" in context {printable(context)}" if context else ""


def namespaces_of(live: LiveContext, given: dict[str, Any]) -> list[str]:
    if given["all_namespaces"]:
        return list(live.all_namespaces())
    return list(given["namespaces"]) or [default_namespace(given["kubeconfig"], live.name)]


def cluster_named(live: LiveContext, given: dict[str, Any]) -> Target:
    """The one cluster that a command may change."""
    name, namespaces = given["cluster"], namespaces_of(live, given)
    found = [namespace for namespace in namespaces if ClusterSource(live.kube, namespace).cluster(name)]
    if not found:
        raise Stop(no_such_cluster(live, name, namespaces, describe_scope(given, namespaces)))
    if len(found) > 1:
        raise Stop(f"more than one namespace has a cluster {name}; choose one with -n")
    return Target(found[0], name)


def describe_scope(given: dict[str, Any], namespaces: list[str]) -> str:
    return "any namespace" if given["all_namespaces"] else f"namespace {', '.join(dict.fromkeys(namespaces))}"


def confirm(given: dict[str, Any]) -> bool:
    """False for a dry run; a refusal ends the command."""
    if given["dry_run"]:
        click.echo("\nDry run: nothing was changed.")
        return False
    if not given["yes"]:
        click.confirm("\nGo ahead?", abort=True)
    return True
