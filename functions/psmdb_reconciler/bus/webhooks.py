"""Secret managers' notifications: authenticated first, then reduced to hints. No URL in one is ever fetched."""

import hashlib
import hmac
import json
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jwt
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from psmdb_reconciler.bus.events import MAX_BODY, BadEvent, parse_json
from psmdb_reconciler.clients.kube import ApiError
from psmdb_reconciler.model.errors import ConfigError
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.psmdb.objects import dig, mapping, text

_TOLERANCE_SECONDS = 300
_AZURE_HANDSHAKE = "Microsoft.EventGrid.SubscriptionValidationEvent"


class Call(NamedTuple):
    method: str
    headers: Mapping[str, str]
    """With lower-case names."""
    query: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Answer:
    status: int = 204
    body: str = ""
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "text/plain"})


Outcome = Answer | list[StoreChanged]
_UNAUTHENTICATED = Answer(401, "the call is unsigned, wrongly signed or stale\n")


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _signature(secret: str, body: bytes) -> str:
    return hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def _strings(values: Any) -> tuple[str, ...]:
    return tuple(value for value in values if isinstance(value, str) and value) if isinstance(values, list) else ()


@dataclass(frozen=True, repr=False)
class Receiver:
    azure_secret: str = ""
    google_audience: str = ""
    google_email: str = ""
    google_keys_url: str = "https://www.googleapis.com/oauth2/v3/certs"
    doppler_secret: str = ""
    infisical_secret: str = ""
    standard_secret: str = ""

    def __post_init__(self) -> None:
        if bool(self.google_audience) != bool(self.google_email):
            raise ConfigError("--google-audience and --google-email go together")
        try:
            if self.standard_secret:
                Webhook(self.standard_secret.strip())
        except (ValueError, EmptyWebhookSecretError):
            raise ConfigError("--standard-secret is not whsec_ followed by base64") from None

    def receive(self, provider: str, call: Call, deliver: Callable[[StoreChanged], None]) -> Answer:
        """Raises ApiError where the sender should try again."""
        credential, read = {
            "azure": (self.azure_secret, self._azure),
            "google": (self.google_email, self._google),
            "doppler": (self.doppler_secret, self._doppler),
            "infisical": (self.infisical_secret, self._infisical),
            "standard": (self.standard_secret, self._standard),
        }.get(provider, ("", self._standard))
        # A Secret made from a file often ends in a newline, which no sender signs with.
        if not (credential := credential.strip()):
            return Answer(404, "no credential is configured for this provider\n")
        if len(call.body) > MAX_BODY:
            return Answer(413, "the body is over 1 MiB\n")
        if call.method != "POST" and (provider, call.method) != ("azure", "OPTIONS"):
            return Answer(405, "only POST is accepted\n")
        try:
            outcome = read(credential, call)
        except BadEvent as error:
            return Answer(400, f"{error}\n")
        if isinstance(outcome, Answer):
            return outcome
        for hint in outcome:
            deliver(hint)
        # Event Grid and Pub/Sub both take 204; Doppler and Infisical take any 2xx.
        return Answer()

    def _azure(self, secret: str, call: Call) -> Outcome:
        if not _equal(call.query.get("token") or call.headers.get("x-webhook-token", ""), secret):
            return _UNAUTHENTICATED
        if call.method == "OPTIONS":
            return Answer(200, "", {"WebHook-Allowed-Origin": "*", "WebHook-Allowed-Rate": "*", "Allow": "POST"})
        parsed, hints = parse_json(call.body), []
        for event in parsed if isinstance(parsed, list) else [parsed]:
            type_ = text(event, "eventType") or text(event, "type")
            if type_ == _AZURE_HANDSHAKE:
                reply = json.dumps({"validationResponse": text(event, "data", "validationCode")})
                return Answer(200, reply, {"Content-Type": "application/json"})
            if type_.startswith("Microsoft.KeyVault.") and type_.endswith("NewVersionCreated"):
                name = text(event, "data", "ObjectName") or text(event, "subject")
                hints.append(StoreChanged("azure", text(event, "id") or uuid.uuid4().hex, _strings([name])))
        return hints

    @cached_property
    def _google_keys(self) -> jwt.PyJWKClient:
        return jwt.PyJWKClient(self.google_keys_url, timeout=5)

    def _google(self, email: str, call: Call) -> Outcome:
        token = call.headers.get("authorization", "").partition(" ")[2]
        try:
            claims = jwt.decode(
                token,
                self._google_keys.get_signing_key_from_jwt(token).key,
                algorithms=["RS256"],
                audience=self.google_audience,
                issuer=["https://accounts.google.com", "accounts.google.com"],
                leeway=30,
                options={"require": ["exp"]},
            )
        except jwt.PyJWKClientConnectionError:
            raise ApiError(0, "Google's signing keys could not be fetched") from None
        except (jwt.PyJWTError, ValueError):
            return _UNAUTHENTICATED
        # Any Google customer can get a token for our audience, so the account is what counts.
        if claims.get("email") != email or claims.get("email_verified") is not True:
            return _UNAUTHENTICATED
        message = mapping(parse_json(call.body), "message")
        name = text(message, "attributes", "secretId").rpartition("/")[2]
        if not name or not text(message, "attributes", "eventType").startswith("SECRET_VERSION_"):
            return []
        return [StoreChanged("google", text(message, "messageId") or uuid.uuid4().hex, (name,))]

    def _doppler(self, secret: str, call: Call) -> Outcome:
        if not _equal(call.headers.get("x-doppler-signature", ""), "sha256=" + _signature(secret, call.body)):
            return _UNAUTHENTICATED
        diff = mapping(parse_json(call.body), "diff")
        keys = tuple(key for change in ("added", "removed", "updated") for key in _strings(diff.get(change)))
        # Doppler sends no id or time, and two changes of one key have the same body.
        return [StoreChanged("doppler", uuid.uuid4().hex, keys)]

    def _infisical(self, secret: str, call: Call) -> Outcome:
        given = call.headers.get("x-infisical-signature", "").rpartition(";")[2]
        if not _equal(given, _signature(secret, call.body)):
            return _UNAUTHENTICATED
        event = parse_json(call.body)
        # The header's time is not signed; the body's is.
        sent, now = dig(event, "timestamp"), time.time() * 1000
        if not isinstance(sent, int) or not now - _TOLERANCE_SECONDS * 1000 < sent < now + _TOLERANCE_SECONDS * 1000:
            return _UNAUTHENTICATED
        notification = f"{text(event, 'project', 'workspaceId')} {sent}"
        return [StoreChanged("infisical", notification)] if text(event, "event") == "secrets.modified" else []

    def _standard(self, secret: str, call: Call) -> Outcome:
        try:
            event = Webhook(secret).verify(call.body, dict(call.headers))
        except json.JSONDecodeError:
            raise BadEvent("the body is not JSON") from None
        except (WebhookVerificationError, ValueError):
            return _UNAUTHENTICATED
        data = mapping(event, "data")
        return [StoreChanged("standard", call.headers["webhook-id"], _strings(data.get("keys") or [data.get("key")]))]
