"""Azure Key Vault, through Event Grid, in either of its schemas."""

import json
import uuid

from psmdb_reconciler.bus.events import Answer, Call, parse_json
from psmdb_reconciler.bus.webhooks.sender import UNAUTHENTICATED, Outcome, Sender, Setting, equal, strings
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.psmdb.objects import text

_HANDSHAKE = "Microsoft.EventGrid.SubscriptionValidationEvent"


class Azure(Sender):
    settings = (Setting("azure_secret", help="Expected as ?token= or in X-Webhook-Token."),)
    methods = ("POST", "OPTIONS")

    def read(self, call: Call) -> Outcome:
        if not equal(call.query.get("token") or call.headers.get("x-webhook-token", ""), self.credential):
            return UNAUTHENTICATED
        if call.method == "OPTIONS":
            return Answer(200, "", {"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": "*", "Allow": "POST"})
        parsed, hints = parse_json(call.body), []
        events = parsed if isinstance(parsed, list) else [parsed]
        for event in events:
            type_ = text(event, "eventType") or text(event, "type")
            if type_ == _HANDSHAKE:
                reply = json.dumps({"validationResponse": text(event, "data", "validationCode")})
                return Answer(200, reply, {"Content-Type": "application/json"})
            if type_.startswith("Microsoft.KeyVault.") and type_.endswith("NewVersionCreated"):
                name = text(event, "data", "ObjectName") or text(event, "subject")
                hints.append(StoreChanged("azure", text(event, "id") or uuid.uuid4().hex, strings([name])))
        return hints
