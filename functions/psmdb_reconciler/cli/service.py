"""What run, serve and forward have in common."""

import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from psmdb_reconciler import __version__
from psmdb_reconciler.bus.http import Call
from psmdb_reconciler.catalog import load_functions
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine import logs
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import setting
from psmdb_reconciler.entrypoints.web import App, listening
from psmdb_reconciler.model.hints import Hint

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


@contextmanager
def until_stopped(app: App, given: dict[str, Any], **about: object) -> Iterator[None]:
    """Serves the application, where there is a port, until a signal comes. The body starts any other work."""
    # Blocked before any thread starts, so that the signals reach only the wait below.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    with listening(app, given["host"], given["port"]) if given["port"] else nullcontext():
        yield
        logs.log("started", logging.INFO, None, version=__version__, **about)
        signal.sigwait(_STOP_SIGNALS)


def run_until_stopped(
    service: "Embedded | Relay", given: dict[str, Any], on_event: Callable[[Hint, Call], None] | None = None
) -> None:
    app = App(service.results, service.forwarder.ready, service.stalled, on_event=on_event)
    namespaces = options.settings_from(given).namespaces or given["namespace_selector"] or "all"
    with until_stopped(app, given, namespaces=namespaces):
        service.start()
    service.stop()
    logs.log("stopped")
