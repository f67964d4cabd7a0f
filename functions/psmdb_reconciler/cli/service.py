"""What run, serve and forward have in common."""

import signal
from typing import TYPE_CHECKING, Any

import click

from psmdb_reconciler import __version__
from psmdb_reconciler.catalog import load_functions
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine import logs
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import setting

if TYPE_CHECKING:
    from psmdb_reconciler.engine.reconciler import Reconciler
    from psmdb_reconciler.entrypoints.embedded import Embedded
    from psmdb_reconciler.entrypoints.relay import Relay

SERVICE = options.options(
    options.NAMESPACES,
    options.ALL_NAMESPACES,
    options.NAMESPACE_SELECTOR,
    options.CONTEXT,
    options.KUBECONFIG,
    options.LOG_LEVEL,
    setting("--host", default="127.0.0.1", show_default=True, help="The address to listen on."),
)
WATCHER = options.options(
    setting("--port", type=click.IntRange(1, 65535), help="Serve /healthz, /readyz and /metrics here."),
    setting("--sweep-seconds", type=click.FloatRange(0), default=60, show_default=True, help="0 stops the timer."),
)
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def new_reconciler(given: dict[str, Any], *functions: str) -> "Reconciler":
    from psmdb_reconciler.engine.reconciler import Reconciler

    kube = Kube.from_kubeconfig(given["kubeconfig"], given["context"])
    return Reconciler(kube, options.settings_from(given), load_functions(*functions))


def run_until_stopped(service: "Embedded | Relay", given: dict[str, Any], accept: Any = None) -> None:
    # Blocked before any thread starts, so that the signals reach only the wait below.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    if given["port"]:
        from psmdb_reconciler.entrypoints.servers import serve_in_background
        from psmdb_reconciler.entrypoints.web import accept_events, base_app

        app = base_app(service.results, service.forwarder.ready, service.stalled)
        serve_in_background(accept_events(app, accept) if accept else app, given["host"], given["port"])
    service.start()
    logs.log(
        "started",
        version=__version__,
        namespaces=options.settings_from(given).namespaces or given["namespace_selector"] or "all",
    )
    signal.sigwait(_STOP_SIGNALS)
    service.stop()
    logs.log("stopped")
