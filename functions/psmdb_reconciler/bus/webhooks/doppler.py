"""Doppler."""

import uuid

from psmdb_reconciler.bus.events import Call, parse_json
from psmdb_reconciler.bus.webhooks.sender import UNAUTHENTICATED, Outcome, Sender, Setting, equal, signature, strings
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.psmdb.objects import mapping


class Doppler(Sender):
    settings = (Setting("doppler_secret"),)

    def read(self, call: Call) -> Outcome:
        if not equal(call.headers.get("x-doppler-signature", ""), "sha256=" + signature(self.credential, call.body)):
            return UNAUTHENTICATED
        diff = mapping(parse_json(call.body), "diff")
        keys = tuple(key for change in ("added", "removed", "updated") for key in strings(diff.get(change)))
        # Doppler sends no id or time, and two changes of one key have the same body.
        return [StoreChanged("doppler", uuid.uuid4().hex, keys)]
