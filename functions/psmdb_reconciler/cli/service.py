"""The commands that keep running: run, serve and forward."""

import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from .. import __version__
from ..bus.events import Call
from ..bus.sinks import open_sink, send_now
from ..bus.webhooks import Receiver
from ..catalog import load_functions
from ..clients.kube import Kube
from ..engine import logs
from ..engine.router import handle
from ..entrypoints import options
from ..entrypoints.options import list_setting, setting
from ..entrypoints.web import App, listening, log_dead_letter
from ..model.hints import Hint
from ..model.settings import FUNCTION_NAMES

if TYPE_CHECKING:
    from ..engine.reconciler import Reconciler
    from ..entrypoints.embedded import Embedded
    from ..entrypoints.relay import Relay

_HOST = setting("--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", help="The address to listen on.")
SERVICE = options.options(options.ALL_NAMESPACES, options.OF_ANY_SERVICE, _HOST)
WATCHER = options.options(
    setting(
        "--port",
        type=click.IntRange(1, 65535),
        metavar="PORT",
        help="Serve /healthz, /readyz and /metrics on this port. By default no port is opened.",
    ),
    setting(
        "--sweep-seconds",
        type=click.FloatRange(0),
        default=60,
        show_default=True,
        metavar="N",
        help="The seconds between two sweeps of all clusters. 0 stops the timer.",
    ),
)
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def new_reconciler(given: dict[str, Any], *functions: str) -> "Reconciler":
    from ..engine.reconciler import Reconciler

    kube = Kube.from_kubeconfig(given["kubeconfig"], given["context"])
    return Reconciler(kube, options.settings_from(given), load_functions(*functions))


@contextmanager
def until_stopped(app: App, given: dict[str, Any], **about: Any) -> Iterator[None]:
    """Serves the application, where there is a port, until a signal comes. The body starts any other work."""
    # Blocked before any thread starts, so that the signals reach only the wait below.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    with listening(app, given["host"], given["port"]) if given["port"] else nullcontext():
        yield
        logs.info("started", version=__version__, **about)
        signal.sigwait(_STOP_SIGNALS)


def run_until_stopped(
    service: "Embedded | Relay", given: dict[str, Any], on_event: Callable[[Hint, Call], None] | None = None
) -> None:
    app = App(service.results, service.forwarder.ready, service.stalled, on_event=on_event)
    namespaces = options.settings_from(given).namespaces or given["namespace_selector"] or "all"
    with until_stopped(app, given, namespaces=namespaces):
        service.start()
    service.stop()
    logs.info("stopped")


@click.command()
@SERVICE
@WATCHER
@setting("--accept-events", is_flag=True, help="Also take CloudEvents on --port, such as those from serve webhooks.")
@options.FUNCTION_SETTINGS
def run(**given: Any) -> None:
    """Run the forwarder, the sweep and all five functions in one process.

    Without -n it serves every namespace.
    """
    from ..entrypoints.embedded import Embedded

    if given["accept_events"] and not given["port"]:
        raise click.UsageError("--accept-events needs --port")
    logs.configure(given["log_level"])
    service = Embedded(new_reconciler(given), given["sweep_seconds"])
    run_until_stopped(service, given, (lambda hint, _: service.accept(hint)) if given["accept_events"] else None)


@click.command()
@click.argument("function", type=click.Choice([*FUNCTION_NAMES, "webhooks", "dead-letters"]))
@SERVICE
@setting(
    "--port",
    type=click.IntRange(1, 65535),
    default=8080,
    envvar=["PSMDB_RECONCILER_PORT", "PORT"],
    show_default=True,
    metavar="PORT",
    help="The port to listen on.",
)
@options.FUNCTION_SETTINGS
@setting("--sink", metavar="URL", help="Where serve webhooks sends its events. Without a sink it acts on them itself.")
@options.webhook_settings()
def serve(function: str, **given: Any) -> None:
    """Serve one function over HTTP (POST /), or the webhook receiver (POST /hooks/PROVIDER).

    dead-letters only logs the events that it is sent.
    """
    logs.configure(given["log_level"])
    with until_stopped(_app(function, given), given, function=function, port=given["port"]):
        gc.freeze()


def _app(function: str, given: dict[str, Any]) -> App:
    if function == "dead-letters":
        return App(on_event=log_dead_letter)
    if function != "webhooks":
        reconciler = new_reconciler(given, function)
        return App(reconciler.results, on_event=lambda hint, _: handle(reconciler, hint))
    receiver = Receiver(given)
    if given["sink"]:
        return App(on_hook=partial(receiver.receive, deliver=partial(send_now, open_sink(given["sink"]))))
    return App(on_hook=partial(receiver.receive, deliver=partial(handle, new_reconciler(given, "secret-wait"))))


@click.command()
@list_setting(
    "--sink",
    "sinks",
    required=True,
    metavar="URL",
    help="Send the events to http(s)://HOST or eventbridge://BUS. It may be repeated.",
)
@SERVICE
@WATCHER
def forward(**given: Any) -> None:
    """Send Kubernetes changes as CloudEvents, which name objects and hold no values.

    Without -n it watches every namespace.
    """
    from ..entrypoints.relay import Relay

    logs.configure(given["log_level"])
    sinks = [open_sink(url) for url in given["sinks"]]
    kube = Kube.from_kubeconfig(given["kubeconfig"], given["context"])
    run_until_stopped(Relay(kube, options.settings_from(given), given["sweep_seconds"], sinks), given)
