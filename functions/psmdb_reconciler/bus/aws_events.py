"""EventBridge's envelopes as hints: our own CloudEvents, and Secrets Manager's events."""

from typing import Any

from psmdb_reconciler.bus.events import BadEvent, from_structured
from psmdb_reconciler.model.hints import Hint, StoreChanged, Sweep
from psmdb_reconciler.psmdb.objects import Obj, dig, mapping, text

_CHANGING_CALLS = (
    "CreateSecret", "PutSecretValue", "UpdateSecret", "UpdateSecretVersionStage", "RestoreSecret", "RotationSucceeded"
)  # fmt: skip
_NAME_FIELDS = (
    ("name",),
    ("requestParameters", "secretId"),
    ("requestParameters", "name"),
    ("responseElements", "arn"),
    ("responseElements", "aRN"),
    ("additionalEventData", "SecretId"),
)


def from_envelope(envelope: Any) -> Hint | None:
    """None for a sound event that calls for nothing."""
    if dig(envelope, "specversion"):
        return from_structured(envelope)
    if not isinstance(dig(envelope, "detail"), dict):
        raise BadEvent("neither a CloudEvent nor an EventBridge event")
    if envelope.get("source") == "aws.secretsmanager":
        return _store_change(envelope)
    return Sweep() if envelope.get("detail-type") == "Scheduled Event" else from_structured(envelope["detail"])


def _store_change(envelope: Obj) -> StoreChanged | None:
    detail = mapping(envelope, "detail")
    by_call = detail.get("eventName") in _CHANGING_CALLS and not detail.get("errorCode")
    if not by_call and detail.get("labelUpdated") != "AWSCURRENT":
        return None
    names = dict.fromkeys(filter(None, (text(detail, *path) for path in _NAME_FIELDS)))
    return StoreChanged("aws", text(envelope, "id"), tuple(names))
