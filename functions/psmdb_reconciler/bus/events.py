"""Hints as CloudEvents and from EventBridge. events/ holds the schemas. No error quotes what was received."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cloudevents.core.bindings.http import HTTPMessage, from_http_event, to_binary_event, to_structured_event
from cloudevents.core.exceptions import CloudEventValidationError
from cloudevents.core.v1.event import CloudEvent

from ..model.hints import Hint, ObjectChanged, StoreChanged, Sweep
from ..psmdb.objects import RECONCILER, Obj, dig, is_name, mapping, text

OBJECT_CHANGED = "psmdb-reconciler.object.changed"
SWEEP = "psmdb-reconciler.sweep"
STORE_CHANGED = "psmdb-reconciler.secret-store.changed"
_KNATIVE_REFERENCES = tuple(f"dev.knative.apiserver.ref.{change}" for change in ("add", "update", "delete"))
_KNATIVE_PING = "dev.knative.sources.ping"
_STRUCTURED = "application/cloudevents+json"
MAX_BODY = 1 << 20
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


class BadEvent(Exception):
    pass


def _to_event(hint: Hint) -> CloudEvent:
    attributes = {"source": RECONCILER, "datacontenttype": "application/json"}
    data: Obj
    if isinstance(hint, ObjectChanged):
        attributes |= {"type": OBJECT_CHANGED, "subject": f"{hint.namespace}/{hint.kind}/{hint.name}"}
        data = {"apiVersion": hint.api_version, "kind": hint.kind, "namespace": hint.namespace, "name": hint.name}
        data["clusters"] = list(hint.clusters)
    elif isinstance(hint, Sweep):
        attributes["type"] = SWEEP
        data = {"namespace": hint.namespace, "clusters": list(hint.clusters)}
    else:
        attributes["type"] = STORE_CHANGED
        data = {"provider": hint.provider, "notification": hint.notification, "keys": list(hint.keys)}
    return CloudEvent(attributes, {key: value for key, value in data.items() if value})


def to_binary(hint: Hint) -> HTTPMessage:
    return to_binary_event(_to_event(hint))


def to_structured(hint: Hint) -> Obj:
    return mapping(json.loads(to_structured_event(_to_event(hint)).body))


def from_structured(event: Any) -> Hint | None:
    return from_http({"content-type": _STRUCTURED}, json.dumps(event).encode())


def from_http(headers: Mapping[str, str], body: bytes) -> Hint | None:
    """None for a sound event that names nothing in a namespace."""
    headers = {name.lower(): value for name, value in headers.items()}
    if headers.get("content-type", "").lower().startswith("application/cloudevents"):
        # The library takes any ce- header for binary mode; the specification goes by the content type.
        headers = {"content-type": _STRUCTURED}
        attributes = parse_json(body)
        if not isinstance(attributes, dict):
            raise BadEvent("the body is not one JSON object; batches are not accepted")
    else:
        attributes = {name.removeprefix("ce-"): value for name, value in headers.items() if name.startswith("ce-")}
    # The library would invent some of these.
    if missing := [name for name in ("specversion", "id", "source", "type") if not attributes.get(name)]:
        raise BadEvent(f"not a CloudEvent: it has no {', '.join(missing)}")
    if attributes["specversion"] != "1.0":
        raise BadEvent("specversion is not 1.0")
    try:
        event = from_http_event(HTTPMessage(headers, body))
    except CloudEventValidationError as error:
        raise BadEvent(f"invalid attribute: {', '.join(sorted(error.errors))[:200]}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        raise BadEvent("the time, the content type or the encoding of the data is invalid") from None
    return _to_hint(event.get_type(), event.get_data())


def parse_json(body: bytes | str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise BadEvent("the body is not JSON") from None


def _to_hint(type_: str, data: Any) -> Hint | None:
    if type_ == _KNATIVE_PING:
        return Sweep()
    if type_.startswith("dev.knative.apiserver.resource."):
        raise BadEvent("Resource mode sends Secret values; set the ApiServerSource's mode to Reference")
    if type_ not in (OBJECT_CHANGED, SWEEP, STORE_CHANGED, *_KNATIVE_REFERENCES):
        raise BadEvent(f"unknown type; expected {OBJECT_CHANGED}, {SWEEP}, {STORE_CHANGED} or Knative's")
    if isinstance(data, str | bytes):
        data = parse_json(data or "null")
    if data is None and type_ == SWEEP:
        return Sweep()
    if not isinstance(data, dict):
        raise BadEvent("the data is not a JSON object")
    return _from_data(type_, data)


def _from_data(type_: str, data: Obj) -> Hint | None:
    if type_ == STORE_CHANGED:
        return StoreChanged(_text(data, "provider"), _text(data, "notification"), _texts(data, "keys"))
    namespace = data.get("namespace", "")
    if namespace != "" and not is_name(namespace):
        raise BadEvent("data.namespace is not a namespace name")
    if type_ == SWEEP:
        return Sweep(namespace, _texts(data, "clusters"))
    reference = _text(data, "apiVersion"), _text(data, "kind"), namespace, _text(data, "name")
    if not namespace and type_ == OBJECT_CHANGED:
        raise BadEvent("data.namespace is missing")
    return ObjectChanged(*reference, _texts(data, "clusters")) if namespace else None


def _text(data: Obj, field: str) -> str:
    if not isinstance(value := data.get(field), str) or not value:
        raise BadEvent(f"data.{field} is missing, or not a string")
    return value


def _texts(data: Obj, field: str) -> tuple[str, ...]:
    values = data.get(field, [])
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise BadEvent(f"data.{field} is not a list of strings")
    return tuple(values)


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
