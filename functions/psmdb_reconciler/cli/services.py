"""The commands that keep running: run, serve and forward."""

import gc
import logging
import signal
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from psmdb_reconciler import __version__
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine import logs
from psmdb_reconciler.engine.catalog import FUNCTION_NAMES, load_functions
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import list_setting, setting

if TYPE_CHECKING:
    from psmdb_reconciler.engine.reconciler import Reconciler
    from psmdb_reconciler.entrypoints.embedded import Embedded
    from psmdb_reconciler.entrypoints.relay import Relay

_SERVICE = options.options(
    options.NAMESPACES,
    options.ALL_NAMESPACES,
    options.CONTEXT,
    options.KUBECONFIG,
    options.LOG_LEVEL,
    setting("--host", default="127.0.0.1", show_default=True, help="The address to listen on."),
)
_WATCHER = options.options(
    setting("--port", type=click.IntRange(1, 65535), help="Serve /healthz, /readyz and /metrics here."),
    setting("--sweep-seconds", type=click.FloatRange(0), default=60, show_default=True, help="0 stops the timer."),
)
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def _reconciler(given: dict[str, Any], *functions: str) -> "Reconciler":
    from psmdb_reconciler.engine.reconciler import Reconciler

    kube = Kube.from_kubeconfig(given["kubeconfig"], given["context"])
    return Reconciler(kube, options.settings_from(given), load_functions(*functions))


def _run_until_stopped(service: "Embedded | Relay", given: dict[str, Any], accept: Any = None) -> None:
    # Blocked before any thread starts, so that the signals reach only the wait below.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    if given["port"]:
        from psmdb_reconciler.entrypoints.servers import serve_in_background
        from psmdb_reconciler.entrypoints.web import accept_events, base_app

        app = base_app(service.results, service.forwarder.ready)
        serve_in_background(accept_events(app, accept) if accept else app, given["host"], given["port"])
    service.start()
    logs.log("started", version=__version__, namespaces=options.settings_from(given).namespaces or "all")
    signal.sigwait(_STOP_SIGNALS)
    service.stop()
    logs.log("stopped")


@click.command()
@_SERVICE
@_WATCHER
@setting("--accept-events", is_flag=True, help="Also take CloudEvents on that port, as from serve webhooks.")
@options.FUNCTION_SETTINGS
def run(**given: Any) -> None:
    """Run the forwarder, the sweep and all four functions in one process.

    Without -n it serves every namespace.
    """
    from psmdb_reconciler.entrypoints.embedded import Embedded

    if given["accept_events"] and not given["port"]:
        raise click.UsageError("--accept-events needs --port")
    logs.configure(given["log_level"])
    service = Embedded(_reconciler(given), given["sweep_seconds"])
    _run_until_stopped(service, given, service.accept if given["accept_events"] else None)


@click.command()
@list_setting(
    "--sink",
    "sinks",
    required=True,
    metavar="URL",
    help="http(s)://... or eventbridge://BUS; may be repeated.",
)
@_SERVICE
@_WATCHER
def forward(**given: Any) -> None:
    """Send Kubernetes changes as CloudEvents, which name objects and hold no values.

    Without -n it watches every namespace.
    """
    from psmdb_reconciler.bus.sinks import open_sink
    from psmdb_reconciler.entrypoints.relay import Relay

    logs.configure(given["log_level"])
    sinks = [open_sink(url) for url in given["sinks"]]
    kube = Kube.from_kubeconfig(given["kubeconfig"], given["context"])
    _run_until_stopped(Relay(kube, options.settings_from(given).namespaces, given["sweep_seconds"], sinks), given)


@click.command()
@click.argument("function", type=click.Choice([*FUNCTION_NAMES, "webhooks", "dead-letters"]))
@_SERVICE
@setting("--port", type=click.IntRange(1, 65535), default=8080, envvar=["PSMDB_RECONCILER_PORT", "PORT"])
@options.FUNCTION_SETTINGS
@setting("--sink", metavar="URL", help="Where webhooks sends its hints. Without one it acts on them itself.")
@options.WEBHOOK_SETTINGS
def serve(function: str, **given: Any) -> None:
    """Serve one function over HTTP (POST /), or the webhook receiver (POST /hooks/PROVIDER).

    dead-letters only logs the events that it is sent.
    """
    # Start-up makes no garbage worth collecting, and what is frozen before a fork is never copied.
    gc.disable()
    from psmdb_reconciler.engine.router import handle
    from psmdb_reconciler.entrypoints.servers import serve_under_gunicorn
    from psmdb_reconciler.entrypoints.web import accept_events, base_app

    logs.configure(given["log_level"])
    if function == "webhooks":
        from psmdb_reconciler.bus.sinks import open_sink, send_now
        from psmdb_reconciler.bus.webhooks import Receiver
        from psmdb_reconciler.entrypoints.webhook_app import webhook_app

        receiver = options.build(Receiver, given)
        if given["sink"]:
            app = webhook_app(receiver, partial(send_now, open_sink(given["sink"])))
        else:
            app = webhook_app(receiver, partial(handle, _reconciler(given, "secret-wait")))
    elif function == "dead-letters":
        app = accept_events(base_app(None), lambda hint: logs.log("undelivered", logging.ERROR, event=repr(hint)))
    else:
        reconciler = _reconciler(given, function)
        app = accept_events(base_app(reconciler.results), partial(handle, reconciler))
    logs.log("started", version=__version__, function=function, port=given["port"])
    gc.freeze()
    gc.enable()
    serve_under_gunicorn(app, given["host"], given["port"])
