"""Kubernetes objects as plain JSON."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

Obj = dict[str, Any]

PREFIX = "psmdb-reconciler/"
MANAGED_BY = "app.kubernetes.io/managed-by"
INSTANCE = "app.kubernetes.io/instance"
OPERATOR = "percona-server-mongodb-operator"
FLUX_MANAGER = "kustomize-controller"
RECONCILER = "psmdb-reconciler"

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")


def is_name(value: object) -> bool:
    return isinstance(value, str) and len(value) <= 253 and _NAME.fullmatch(value) is not None


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def text(value: Any, *path: str) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def mapping(value: Any, *path: str) -> Obj:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def items(value: Any, *path: str) -> list[Obj]:
    found = dig(value, *path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def name_of(obj: Obj) -> str:
    return text(obj, "metadata", "name")


def controller_of(obj: Obj) -> Obj:
    return next((ref for ref in items(obj, "metadata", "ownerReferences") if ref.get("controller")), {})


def managers_of(obj: Obj, *path: str) -> set[str]:
    """Who has written the fields under this path, such as "f:data". With no path, any field."""
    entries = items(obj, "metadata", "managedFields")
    return {text(entry, "manager") for entry in entries if not path or dig(entry, "fieldsV1", *path) is not None}


def conditions_of(obj: Obj, *types: str) -> list[Obj]:
    return [condition for condition in items(obj, "status", "conditions") if condition.get("type") in types]


def failed_condition(obj: Obj, *types: str) -> str:
    """The reason and message of the first of these conditions that is False, or ""."""
    for condition in conditions_of(obj, *types):
        if condition.get("status") == "False":
            return ": ".join(filter(None, (text(condition, "reason"), text(condition, "message")))) or "failed"
    return ""


def latest_time(entries: list[Obj], field: str) -> datetime | None:
    times = []
    for entry in entries:
        with suppress(ValueError, OverflowError):
            times.append(datetime.fromisoformat(text(entry, field)).astimezone(UTC))
    return max(times, default=None)


def created_at(obj: Obj) -> datetime | None:
    return latest_time([mapping(obj, "metadata")], "creationTimestamp")


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def version_of(obj: Obj | None) -> int:
    """Resource versions grow within one kind. 0 stands for an object that is absent."""
    return int(text(obj, "metadata", "resourceVersion") or 0)


def merge_patched(base: Any, patch: Any) -> Any:
    """As the API server applies a merge patch: mappings are merged, and a null removes its key."""
    if not isinstance(patch, dict):
        return patch
    merged = mapping(base) | {key: merge_patched(dig(base, key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if key not in patch or value is not None}


def selects(selector: Obj, labels: Obj, *, may_have_more: bool = False) -> bool:
    """A label selector. With `may_have_more`, a label that is not among `labels` may have any value, or none."""
    terms = [(key, "In", [value]) for key, value in mapping(selector, "matchLabels").items()]
    for term in items(selector, "matchExpressions"):
        terms.append((text(term, "key"), text(term, "operator"), term.get("values") or []))

    def holds(key: str, operator: str, values: object) -> bool:
        among = key in labels and isinstance(values, list) and labels[key] in values
        verdicts = {"In": among, "NotIn": not among, "Exists": key in labels, "DoesNotExist": key not in labels}
        return (may_have_more and key not in labels) or verdicts.get(operator, False)

    return all(holds(*term) for term in terms)
