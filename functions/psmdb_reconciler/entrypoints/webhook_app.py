"""The webhook receiver over HTTP."""

from collections.abc import Callable

from flask import Flask, Response, request

from psmdb_reconciler.bus.webhooks import Receiver
from psmdb_reconciler.bus.webhooks.sender import Call
from psmdb_reconciler.entrypoints.web import base_app, read_body
from psmdb_reconciler.model.hints import Hint


def webhook_app(receiver: Receiver, deliver: Callable[[Hint], None]) -> Flask:
    # No metrics: this port faces the internet, and they name clusters.
    app = base_app(None)

    @app.route("/hooks/<provider>", methods=["POST", "OPTIONS"], provide_automatic_options=False)
    def receive(provider: str) -> Response:
        headers = {name.lower(): value for name, value in request.headers}
        answer = receiver.receive(provider, Call(request.method, headers, request.args, read_body()), deliver)
        return Response(answer.body, answer.status, dict(answer.headers))

    return app
