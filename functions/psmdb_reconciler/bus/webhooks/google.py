"""Google Secret Manager, through a Pub/Sub push subscription."""

import uuid
from collections.abc import Mapping
from typing import Any

from psmdb_reconciler.bus.events import Call, parse_json
from psmdb_reconciler.bus.webhooks.sender import UNAUTHENTICATED, Outcome, Sender, Setting
from psmdb_reconciler.model.errors import ConfigError, Retry
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.psmdb.objects import mapping, text

_KEYS_URL = "https://www.googleapis.com/oauth2/v3/certs"


class Google(Sender):
    settings = (
        Setting("google_email", "ADDRESS", "The push subscription's service account."),
        Setting("google_audience", help="The push subscription's audience."),
        Setting("google_keys_url", "URL", "Where Google's signing keys are."),
    )

    def __init__(self, given: Mapping[str, Any]) -> None:
        import jwt

        super().__init__(given)
        self._audience = given.get("google_audience")
        if bool(self._audience) != bool(self.credential):
            raise ConfigError("--google-audience and --google-email go together")
        self._keys = jwt.PyJWKClient(given.get("google_keys_url") or _KEYS_URL, timeout=5)

    def read(self, call: Call) -> Outcome:
        import jwt

        token = call.headers.get("authorization", "").partition(" ")[2]
        try:
            claims = jwt.decode(
                token,
                self._keys.get_signing_key_from_jwt(token).key,
                algorithms=["RS256"],
                audience=self._audience,
                issuer=["https://accounts.google.com", "accounts.google.com"],
                leeway=30,
                options={"require": ["exp"]},
            )
        except jwt.PyJWKClientConnectionError:
            raise Retry("Google's signing keys could not be fetched") from None
        except (jwt.PyJWTError, ValueError):
            return UNAUTHENTICATED
        # Any Google customer can get a token for our audience, so the account is what counts.
        if claims.get("email") != self.credential or claims.get("email_verified") is not True:
            return UNAUTHENTICATED
        message = mapping(parse_json(call.body), "message")
        name = text(message, "attributes", "secretId").rpartition("/")[2]
        if not name or not text(message, "attributes", "eventType").startswith("SECRET_VERSION_"):
            return []
        return [StoreChanged("google", text(message, "messageId") or uuid.uuid4().hex, (name,))]
