"""One function, or the webhook receiver, over HTTP."""

import gc
from functools import partial
from typing import Any

import click

from psmdb_reconciler import __version__
from psmdb_reconciler.cli.service import SERVICE, new_reconciler
from psmdb_reconciler.engine import logs
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import setting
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
    # Start-up makes no garbage worth collecting, and what is frozen before a fork is never copied.
    gc.disable()
    from psmdb_reconciler.engine.router import handle
    from psmdb_reconciler.entrypoints.servers import serve_to_strangers, serve_under_gunicorn
    from psmdb_reconciler.entrypoints.web import accept_events, base_app, log_dead_letter

    logs.configure(given["log_level"])
    if function == "webhooks":
        from psmdb_reconciler.bus.sinks import open_sink, send_now
        from psmdb_reconciler.bus.webhooks import Receiver
        from psmdb_reconciler.entrypoints.webhook_app import webhook_app

        receiver = Receiver(given)
        if given["sink"]:
            app = webhook_app(receiver, partial(send_now, open_sink(given["sink"])))
        else:
            app = webhook_app(receiver, partial(handle, new_reconciler(given, "secret-wait")))
    elif function == "dead-letters":
        app = accept_events(base_app(None), log_dead_letter)
    else:
        reconciler = new_reconciler(given, function)
        app = accept_events(base_app(reconciler.results), partial(handle, reconciler))
    logs.log("started", version=__version__, function=function, port=given["port"])
    gc.freeze()
    gc.enable()
    (serve_to_strangers if function == "webhooks" else serve_under_gunicorn)(app, given["host"], given["port"])
