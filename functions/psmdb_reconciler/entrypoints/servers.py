"""Puts a Flask application on a port."""

import signal
import socketserver
import sys
import threading
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from flask import Flask

from psmdb_reconciler.bus.events import MAX_BODY
from psmdb_reconciler.model.errors import ConfigError


def serve_under_gunicorn(app: Flask, host: str, port: int) -> None:
    from gunicorn.app.base import BaseApplication

    settings = {
        "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        # One worker, so that its metrics hold all that this process has seen.
        "workers": 1,
        "threads": 16,
        "graceful_timeout": 20,
        "control_socket_disable": True,
        # Its warnings quote malformed request lines. What is left goes through our JSON handler.
        "logconfig_dict": {
            "root": {"level": "ERROR", "handlers": ["json"]},
            "formatters": {"json": {"()": "psmdb_reconciler.engine.logs.JsonFormatter"}},
            "handlers": {"json": {"class": "logging.StreamHandler", "formatter": "json"}},
            "loggers": {f"gunicorn.{name}": {"level": "ERROR", "propagate": True} for name in ("error", "access")},
        },
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in settings.items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return app

    Server().run()


def serve_to_strangers(app: Flask, host: str, port: int) -> None:
    """waitress reads a whole request before it gives it a thread, so uploads that stall hold up nobody."""
    import waitress

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # Bodies stay in memory, and the limits together keep that within the chart's 512 MiB.
    body = MAX_BODY + 4096
    limits = {"connection_limit": 250, "max_request_body_size": body, "inbuf_overflow": body}
    try:
        waitress.serve(app, host=host, port=port, threads=16, channel_timeout=10, cleanup_interval=2, **limits)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error}") from None


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """Probes would fill the log."""


class _ThreadingServer(socketserver.ThreadingMixIn, WSGIServer):
    daemon_threads = True


def serve_in_background(app: Flask, host: str, port: int) -> None:
    """For the probes and metrics of a process whose own threads would not survive gunicorn's fork."""
    try:
        server = make_server(host, port, app, _ThreadingServer, _QuietHandler)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
