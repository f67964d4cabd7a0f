"""Kubernetes changes, sent on as CloudEvents."""

from typing import Any

import click

from psmdb_reconciler.cli.service import SERVICE, WATCHER, run_until_stopped
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine import logs
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import list_setting


@click.command()
@list_setting(
    "--sink",
    "sinks",
    required=True,
    metavar="URL",
    help="http(s)://... or eventbridge://BUS; may be repeated.",
)
@SERVICE
@WATCHER
def forward(**given: Any) -> None:
    """Send Kubernetes changes as CloudEvents, which name objects and hold no values.

    Without -n it watches every namespace.
    """
    from psmdb_reconciler.bus.sinks import open_sink
    from psmdb_reconciler.entrypoints.relay import Relay

    logs.configure(given["log_level"])
    sinks = [open_sink(url) for url in given["sinks"]]
    kube = Kube.from_kubeconfig(given["kubeconfig"], given["context"])
    run_until_stopped(Relay(kube, options.settings_from(given), given["sweep_seconds"], sinks), given)
