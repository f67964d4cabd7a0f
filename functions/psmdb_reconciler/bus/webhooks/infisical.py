"""Infisical."""

import time

from psmdb_reconciler.bus.events import Call, parse_json
from psmdb_reconciler.bus.webhooks.sender import UNAUTHENTICATED, Outcome, Sender, Setting, equal, signature
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.psmdb.objects import dig, text

_TOLERANCE_MS = 300_000


class Infisical(Sender):
    settings = (Setting("infisical_secret"),)

    def read(self, call: Call) -> Outcome:
        given = call.headers.get("x-infisical-signature", "").rpartition(";")[2]
        if not equal(given, signature(self.credential, call.body)):
            return UNAUTHENTICATED
        event = parse_json(call.body)
        # The header's time is not signed; the body's is.
        sent, now = dig(event, "timestamp"), time.time() * 1000
        if not isinstance(sent, int) or not now - _TOLERANCE_MS < sent < now + _TOLERANCE_MS:
            return UNAUTHENTICATED
        notification = f"{text(event, 'project', 'workspaceId')} {sent}"
        return [StoreChanged("infisical", notification)] if text(event, "event") == "secrets.modified" else []
