"""Any sender of Standard Webhooks."""

import json
from collections.abc import Mapping
from typing import Any

from psmdb_reconciler.bus.events import BadEvent, Call
from psmdb_reconciler.bus.webhooks.sender import UNAUTHENTICATED, Outcome, Sender, Setting, strings
from psmdb_reconciler.model.errors import ConfigError
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.psmdb.objects import mapping


class Standard(Sender):
    settings = (Setting("standard_secret", "whsec_..."),)

    def __init__(self, given: Mapping[str, Any]) -> None:
        from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

        super().__init__(given)
        try:
            if self.credential:
                self._webhook = Webhook(self.credential)
        except (ValueError, EmptyWebhookSecretError):
            raise ConfigError("--standard-secret is not whsec_ followed by base64") from None

    def read(self, call: Call) -> Outcome:
        from standardwebhooks.webhooks import WebhookVerificationError

        try:
            event = self._webhook.verify(call.body, dict(call.headers))
        except json.JSONDecodeError:
            raise BadEvent("the body is not JSON") from None
        except (WebhookVerificationError, ValueError):
            return UNAUTHENTICATED
        data = mapping(event, "data")
        return [StoreChanged("standard", call.headers["webhook-id"], strings(data.get("keys") or [data.get("key")]))]
