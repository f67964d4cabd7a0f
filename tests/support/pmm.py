"""A stand-in for a PMM2 or PMM3 server: its readiness, role checks and Grafana's service accounts."""

import base64
import json
from contextlib import ExitStack

from tests.support.http import server_tls, serving

ADMIN_PASSWORD = "p w:ä"
ACCOUNTS = "/graph/api/serviceaccounts"
PATHS = {
    2: ("/v1/readyz", "/v1/version", "/v1/inventory/Services/List"),
    3: ("/v1/server/readyz", "/v1/server/version", "/v1/inventory/services"),
}
NOT_AUTHENTICATED, PERMISSION_DENIED, INTERNAL = 16, 7, 13


class PmmStandIn(ExitStack):
    def __init__(self, major, directory):
        super().__init__()
        self.major, self.grafana_down = major, False
        self.requests, self.accounts = [], {}
        login = "Basic " + base64.b64encode(f"admin:{ADMIN_PASSWORD}".encode()).decode()
        self._roles = {login: "Admin", "Bearer admin-key": "Admin", "Bearer viewer-key": "Viewer"}
        self.host = f"localhost:{self.enter_context(serving(self._respond, server_tls(directory)))}"
        self.ca_file = str(directory / "ca.crt")

    def revoke(self, key):
        del self._roles[f"Bearer {key}"]

    def _respond(self, handler, body):
        self.requests.append((handler.command, handler.path))
        handler.reply(*self._answer(handler.command, handler.path, handler.headers.get("Authorization"), body))

    def _answer(self, method, path, authorization, body):
        ready, version, inventory = PATHS[self.major]
        role = self._roles.get(authorization)
        if path == ready:
            return 200, {}
        if self.grafana_down or role is None:
            return 401, {"code": INTERNAL if self.grafana_down else NOT_AUTHENTICATED}
        if path != version and role != "Admin":
            return 401 if self.major == 2 else 403, {"code": PERMISSION_DENIED}
        if path in (version, inventory):
            return 200, {}
        if (method, path) == ("POST", ACCOUNTS):
            self.accounts[7] = json.loads(body)
            return 201, {"id": 7}
        if (method, path) == ("POST", f"{ACCOUNTS}/7/tokens"):
            self._roles["Bearer glsa_minted"] = self.accounts[7]["role"]
            return 200, {"key": "glsa_minted"}
        if (method, path) == ("DELETE", f"{ACCOUNTS}/7"):
            return 200, self.accounts.pop(7)
        return 404, {}
