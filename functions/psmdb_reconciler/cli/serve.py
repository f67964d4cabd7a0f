"""One function, or the webhook receiver, over HTTP."""

import gc
from functools import partial
from typing import Any

import click

from psmdb_reconciler.bus.sinks import open_sink, send_now
from psmdb_reconciler.bus.webhooks import Receiver
from psmdb_reconciler.cli.service import SERVICE, new_reconciler, until_stopped
from psmdb_reconciler.engine import logs
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import setting
from psmdb_reconciler.entrypoints.web import App, log_dead_letter
from psmdb_reconciler.model.settings import FUNCTION_NAMES


@click.command()
@click.argument("function", type=click.Choice([*FUNCTION_NAMES, "webhooks", "dead-letters"]))
@SERVICE
@setting("--port", type=click.IntRange(1, 65535), default=8080, envvar=["PSMDB_RECONCILER_PORT", "PORT"])
@options.FUNCTION_SETTINGS
@setting("--sink", metavar="URL", help="Where webhooks sends its hints. Without one it acts on them itself.")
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
