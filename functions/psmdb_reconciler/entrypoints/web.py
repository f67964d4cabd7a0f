"""The HTTP side of serve, run and forward. An answer names a cause and never quotes the request."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from ..bus.events import MAX_BODY, Answer, BadEvent, Call, from_http
from ..engine import logs
from ..engine.results import LastResults
from ..model.errors import ConfigError, Failure, GiveUp
from ..model.hints import Hint
from ..model.settings import FUNCTION_NAMES

_THREADS = 16
_SHUTDOWN_SECONDS = 20
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def _text(status: int, message: str = "") -> Answer:
    return Answer(status, message and message + "\n")


@dataclass
class App:
    """A WSGI application with health probes, and with the routes whose handlers it is given."""

    results: LastResults | None = None
    """For /metrics. They name clusters, so a port that faces the internet has none."""
    ready: Callable[[], bool] = lambda: True
    stalled: Callable[[], bool] = lambda: False
    on_event: Callable[[Hint, Call], None] | None = None
    on_hook: Callable[[str, Call], Answer] | None = None

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
        path = environ["PATH_INFO"]
        try:
            answer = self._answer(environ["REQUEST_METHOD"], path, environ)
        except BadEvent as error:
            answer = _text(400, str(error))
        except Exception as error:
            answer = self._failed(error, is_event=path == "/")
        headers = {"Content-Type": "text/plain; charset=utf-8", **answer.headers}
        start_response(f"{answer.status} {HTTPStatus(answer.status).phrase}", list(headers.items()))
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [answer.body.encode()]

    def _answer(self, method: str, path: str, environ: dict[str, Any]) -> Answer:
        if (route := self._route(path)) is None:
            return _text(404, "Not Found")
        methods, respond = route
        if method not in methods:
            return _text(405, "Method Not Allowed")
        if (length := int(environ.get("CONTENT_LENGTH") or 0)) > MAX_BODY:
            return _text(413, "the body is over 1 MiB")
        headers = {name[5:].lower().replace("_", "-"): value for name, value in environ.items() if name[:5] == "HTTP_"}
        if content_type := environ.get("CONTENT_TYPE"):
            headers["content-type"] = content_type
        query = dict(parse_qsl(environ.get("QUERY_STRING", "")))
        return respond(Call(method, headers, query, environ["wsgi.input"].read(length)))

    def _route(self, path: str) -> tuple[tuple[str, ...], Callable[[Call], Answer]] | None:
        reading = ("GET", "HEAD")
        match path.split("/")[1:]:
            case ["healthz"]:
                return reading, lambda _: _text(503, "no work moves") if self.stalled() else _text(200)
            case ["readyz"]:
                return reading, lambda _: _text(200) if self.ready() else _text(503, "not watching")
            case ["metrics"] if self.results:
                return reading, partial(_metrics, self.results)
            case [""] if self.on_event:
                return ("POST",), partial(_receive, self.on_event)
            case ["hooks", provider] if self.on_hook:
                return ("POST", "OPTIONS"), partial(self.on_hook, provider)
        return None

    def _failed(self, error: Exception, *, is_event: bool) -> Answer:
        if self.results:
            self.results.failures += 1
        if isinstance(error, GiveUp) and is_event:
            # A bus does not retry a 422, so this cluster's events do not hold up others'. The sweep comes back to it.
            logs.warning("gave up", error=str(error))
            return _text(422, str(error))
        if isinstance(error, Failure):
            logs.warning("will try again", error=str(error))
            return _text(503, f"try again: {error}")
        logs.error("a request crashed", crash=error)
        # Not 500, which an ApiServerSource does not retry.
        return _text(503, "try again")


def _metrics(results: LastResults, _: Call) -> Answer:
    from .metrics import render

    return Answer(200, render(results).decode(), {"Content-Type": _METRICS_TYPE})


def _receive(on_event: Callable[[Hint, Call], None], call: Call) -> Answer:
    if hint := from_http(call.headers, call.body):
        on_event(hint, call)
    # With a body, a Broker would take the answer for a malformed reply.
    return _text(204)


def log_dead_letter(hint: Hint, call: Call) -> None:
    """Knative adds where it failed to deliver, and with what answer."""
    destination, status = (call.headers.get(f"ce-knativeerror{part}", "") for part in ("dest", "code"))
    function = named[1] if (named := re.search(rf"-({'|'.join(FUNCTION_NAMES)})(\.|/|$)", destination)) else None
    logs.error("undelivered", event=repr(hint), function=function, status=status[:3], to=destination[:200])


@contextmanager
def listening(app: App, host: str, port: int) -> Iterator[None]:
    """waitress reads a whole request before it gives it a thread, so uploads that stall hold up nobody."""
    from waitress.server import create_server

    # Bodies stay in memory, and the limits together keep that within the chart's 512 MiB.
    body = MAX_BODY + 4096
    limits = {"connection_limit": 250, "max_request_body_size": body, "inbuf_overflow": body, "channel_timeout": 10}
    try:
        server = create_server(app, host=host, port=port, threads=_THREADS, cleanup_interval=2, **limits)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error}") from None
    threading.Thread(target=server.run, daemon=True).start()
    yield
    server.task_dispatcher.shutdown(cancel_pending=False, timeout=_SHUTDOWN_SECONDS)
