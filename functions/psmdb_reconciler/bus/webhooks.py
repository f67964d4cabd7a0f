"""Secret managers' notifications: authenticated first, then reduced to hints. No URL in one is ever fetched."""

import hashlib
import hmac
import json
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from ..model.errors import ConfigError, Retry
from ..model.hints import StoreChanged
from ..psmdb.objects import dig, mapping, text
from .events import MAX_BODY, Answer, BadEvent, Call, parse_json

_Outcome = Answer | list[StoreChanged]
_UNAUTHENTICATED = Answer(401, "the call is unsigned, wrongly signed or stale\n")
_AZURE_HANDSHAKE = "Microsoft.EventGrid.SubscriptionValidationEvent"
_GOOGLE_KEYS_URL = "https://www.googleapis.com/oauth2/v3/certs"
_INFISICAL_TOLERANCE_MS = 300_000


class Setting(NamedTuple):
    name: str
    metavar: str = "TEXT"
    help: str = ""


class Sender(ABC):
    settings: ClassVar[tuple[Setting, ...]]
    """The first setting is the credential; without that the sender is closed."""
    methods: ClassVar[tuple[str, ...]] = ("POST",)

    def __init__(self, given: Mapping[str, Any]) -> None:
        # A Secret made from a file often ends in a newline, which no sender signs with.
        self.credential: str = (given.get(self.settings[0].name) or "").strip()

    @abstractmethod
    def read(self, call: Call) -> _Outcome:
        """Authenticates the call before it parses the body."""


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _signature(secret: str, body: bytes) -> str:
    return hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def _strings(values: Any) -> tuple[str, ...]:
    return tuple(value for value in values if isinstance(value, str) and value) if isinstance(values, list) else ()


class Azure(Sender):
    """Azure Key Vault, through Event Grid, in either of its schemas."""

    settings = (Setting("azure_secret", help="The token that Azure must send, as ?token= or in X-Webhook-Token."),)
    methods = ("POST", "OPTIONS")

    def read(self, call: Call) -> _Outcome:
        if not _equal(call.query.get("token") or call.headers.get("x-webhook-token", ""), self.credential):
            return _UNAUTHENTICATED
        if call.method == "OPTIONS":
            return Answer(200, "", {"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": "*", "Allow": "POST"})
        parsed, hints = parse_json(call.body), []
        events = parsed if isinstance(parsed, list) else [parsed]
        for event in events:
            type_ = text(event, "eventType") or text(event, "type")
            if type_ == _AZURE_HANDSHAKE:
                reply = json.dumps({"validationResponse": text(event, "data", "validationCode")})
                return Answer(200, reply, {"Content-Type": "application/json"})
            if type_.startswith("Microsoft.KeyVault.") and type_.endswith("NewVersionCreated"):
                name = text(event, "data", "ObjectName") or text(event, "subject")
                hints.append(StoreChanged("azure", text(event, "id") or uuid.uuid4().hex, _strings([name])))
        return hints


class Google(Sender):
    """Google Secret Manager, through a Pub/Sub push subscription."""

    settings = (
        Setting("google_email", "ADDRESS", "The service account of Google's push subscription."),
        Setting("google_audience", help="The audience of Google's push subscription."),
        Setting("google_keys_url", "URL", "Where Google's signing keys are."),
    )

    def __init__(self, given: Mapping[str, Any]) -> None:
        import jwt

        super().__init__(given)
        self._audience = given.get("google_audience")
        if bool(self._audience) != bool(self.credential):
            raise ConfigError("--google-audience and --google-email go together")
        self._keys = jwt.PyJWKClient(given.get("google_keys_url") or _GOOGLE_KEYS_URL, timeout=5)

    def read(self, call: Call) -> _Outcome:
        import jwt

        token = call.headers.get("authorization", "").partition(" ")[2]
        try:
            claims = jwt.decode(
                token,
                self._keys.get_signing_key_from_jwt(token),
                algorithms=["RS256"],
                audience=self._audience,
                issuer=["https://accounts.google.com", "accounts.google.com"],
                leeway=30,
                options={"require": ["exp"]},
            )
        except jwt.PyJWKClientConnectionError:
            raise Retry("Google's signing keys could not be fetched") from None
        except (jwt.PyJWTError, ValueError):
            return _UNAUTHENTICATED
        # Any Google customer can get a token for our audience, so the account is what counts.
        if claims.get("email") != self.credential or claims.get("email_verified") is not True:
            return _UNAUTHENTICATED
        message = mapping(parse_json(call.body), "message")
        name = text(message, "attributes", "secretId").rpartition("/")[2]
        if not name or not text(message, "attributes", "eventType").startswith("SECRET_VERSION_"):
            return []
        return [StoreChanged("google", text(message, "messageId") or uuid.uuid4().hex, (name,))]


class Doppler(Sender):
    settings = (Setting("doppler_secret", help="The secret with which Doppler signs its webhooks."),)

    def read(self, call: Call) -> _Outcome:
        if not _equal(call.headers.get("x-doppler-signature", ""), "sha256=" + _signature(self.credential, call.body)):
            return _UNAUTHENTICATED
        diff = mapping(parse_json(call.body), "diff")
        keys = tuple(key for change in ("added", "removed", "updated") for key in _strings(diff.get(change)))
        # Doppler sends no id or time, and two changes of one key have the same body.
        return [StoreChanged("doppler", uuid.uuid4().hex, keys)]


class Infisical(Sender):
    settings = (Setting("infisical_secret", help="The secret with which Infisical signs its webhooks."),)

    def read(self, call: Call) -> _Outcome:
        given = call.headers.get("x-infisical-signature", "").rpartition(";")[2]
        if not _equal(given, _signature(self.credential, call.body)):
            return _UNAUTHENTICATED
        event = parse_json(call.body)
        # The header's time is not signed; the body's is.
        sent, now = dig(event, "timestamp"), time.time() * 1000
        if not isinstance(sent, int) or not now - _INFISICAL_TOLERANCE_MS < sent < now + _INFISICAL_TOLERANCE_MS:
            return _UNAUTHENTICATED
        notification = f"{text(event, 'project', 'workspaceId')} {sent}"
        return [StoreChanged("infisical", notification)] if text(event, "event") == "secrets.modified" else []


class Standard(Sender):
    """Any sender of Standard Webhooks."""

    settings = (Setting("standard_secret", "whsec_...", "The signing secret of a sender of Standard Webhooks."),)

    def __init__(self, given: Mapping[str, Any]) -> None:
        from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

        super().__init__(given)
        try:
            if self.credential:
                self._webhook = Webhook(self.credential)
        except (ValueError, EmptyWebhookSecretError):
            raise ConfigError("--standard-secret is not whsec_ followed by base64") from None

    def read(self, call: Call) -> _Outcome:
        from standardwebhooks.webhooks import WebhookVerificationError

        try:
            event = self._webhook.verify(call.body, dict(call.headers))
        except json.JSONDecodeError:
            raise BadEvent("the body is not JSON") from None
        except (WebhookVerificationError, ValueError):
            return _UNAUTHENTICATED
        data = mapping(event, "data")
        return [StoreChanged("standard", call.headers["webhook-id"], _strings(data.get("keys") or [data.get("key")]))]


SENDERS: dict[str, type[Sender]] = {
    "azure": Azure, "google": Google, "doppler": Doppler, "infisical": Infisical, "standard": Standard
}  # fmt: skip


class Receiver:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._senders = {provider: sender(given) for provider, sender in SENDERS.items()}

    def receive(self, provider: str, call: Call, deliver: Callable[[StoreChanged], None]) -> Answer:
        """Raises Retry where the sender should try again."""
        sender = self._senders.get(provider)
        if sender is None or not sender.credential:
            return Answer(404, "no credential is configured for this provider\n")
        if len(call.body) > MAX_BODY:
            return Answer(413, "the body is over 1 MiB\n")
        if call.method not in sender.methods:
            return Answer(405, "only POST is accepted\n")
        try:
            outcome = sender.read(call)
        except BadEvent as error:
            return Answer(400, f"{error}\n")
        if isinstance(outcome, Answer):
            return outcome
        for hint in outcome:
            deliver(hint)
        # Event Grid and Pub/Sub both take 204; Doppler and Infisical take any 2xx.
        return Answer()
