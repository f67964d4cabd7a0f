"""The Flask applications. An answer names a cause and never quotes the request."""

import logging
import re
from collections.abc import Callable

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from psmdb_reconciler.bus.events import MAX_BODY, BadEvent, from_http
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.results import LastResults
from psmdb_reconciler.model.errors import Failure, GiveUp
from psmdb_reconciler.model.hints import Hint
from psmdb_reconciler.model.settings import FUNCTION_NAMES


def _text(status: int, message: str = "") -> Response:
    return Response(message and message + "\n", status, mimetype="text/plain")


def read_body() -> bytes:
    # One byte more than the limit is read, since a chunked body has no length to refuse it by.
    if len(body := request.get_data()) > MAX_BODY:
        raise RequestEntityTooLarge
    return body


def base_app(
    results: LastResults | None, ready: Callable[[], bool] = lambda: True, stalled: Callable[[], bool] = lambda: False
) -> Flask:
    """Health probes, metrics, and the mapping from errors to answers."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY + 1
    app.add_url_rule("/healthz", "healthz", lambda: _text(503, "no work moves") if stalled() else _text(200))
    app.add_url_rule("/readyz", "readyz", lambda: _text(200) if ready() else _text(503, "not watching"))
    if results:

        @app.get("/metrics")
        def metrics() -> Response:
            from psmdb_reconciler.entrypoints.metrics import render

            return Response(render(results), content_type="text/plain; version=0.0.4; charset=utf-8")

    @app.errorhandler(Exception)
    def answer(error: Exception) -> Response:
        if isinstance(error, BadEvent):
            return _text(400, str(error))
        if isinstance(error, HTTPException):
            return _text(error.code or 400, "the body is over 1 MiB" if error.code == 413 else error.name)
        if results:
            results.failures += 1
        if isinstance(error, GiveUp) and request.path == "/":
            # A bus does not retry a 422, so this cluster's events do not hold up others'. The sweep comes back to it.
            log("gave up", logging.WARNING, error=str(error))
            return _text(422, str(error))
        if isinstance(error, Failure):
            log("will try again", logging.WARNING, error=str(error))
            return _text(503, f"try again: {error}")
        log("a request crashed", logging.ERROR, error)
        # Not 500, which an ApiServerSource does not retry.
        return _text(503, "try again")

    return app


def log_dead_letter(hint: Hint) -> None:
    """Knative adds where it failed to deliver, and with what answer."""
    destination, status = (request.headers.get(f"ce-knativeerror{part}", "") for part in ("dest", "code"))
    function = named[1] if (named := re.search(rf"-({'|'.join(FUNCTION_NAMES)})(\.|/|$)", destination)) else None
    log("undelivered", logging.ERROR, event=repr(hint), function=function, status=status[:3], to=destination[:200])


def accept_events(app: Flask, handle: Callable[[Hint], None]) -> Flask:
    @app.post("/")
    def receive() -> Response:
        if hint := from_http(dict(request.headers), read_body()):
            handle(hint)
        # With a body, a Broker would take the answer for a malformed reply.
        return _text(204)

    return app
