"""A Secret, from the API server or from a manifest."""

import base64
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from . import objects
from .objects import Obj, controller_of, created_at, dig, items, latest_time, mapping, name_of, text
from .placeholders import has_placeholder

Data = Mapping[str, bytes]

UNDATED = "the input does not say when it was written (kubectl get --show-managed-fields does)"
_HELD_BYTES = 32 << 10
# Not base64, so no real value looks like this.
_LEFT_OUT = "*"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class KeyWrite(NamedTuple):
    at: datetime | None
    """The value has been the same at least since then. A dump without managed fields does not say."""
    by_operator: bool
    not_before: datetime | None
    """`at`, or else when the Secret was made."""

    def is_after(self, moment: datetime | None) -> bool:
        return bool(self.not_before and moment and self.not_before > moment)


def without_large_values(obj: Obj) -> Obj:
    """A cluster may name any number of Secrets of a megabyte each, and checks read little but the keys of those."""
    data, room = mapping(obj, "data"), _HELD_BYTES
    for key in sorted(data, key=lambda key: len(data[key] or "")):
        room -= len(data[key] or "")
        if room < 0:
            data[key] = _LEFT_OUT
    return obj


class _PartlyHeld(Mapping[str, bytes]):
    def __init__(self, keys: Collection[str], held: Data, fetch: Callable[[str], bytes]) -> None:
        self._keys, self._held, self._fetch = keys, held, fetch

    def __getitem__(self, key: str) -> bytes:
        return self._fetch(key) if key in self._keys and key not in self._held else self._held[key]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


@dataclass
class Secret:
    name: str
    data: Data = field(repr=False)
    raw: Obj = field(repr=False)
    uninspected: frozenset[str] = frozenset()
    malformed: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ref = f"Secret/{self.name}"
        self.uid = text(self.raw, "metadata", "uid")
        self.version = text(self.raw, "metadata", "resourceVersion")
        self.labels = mapping(self.raw, "metadata", "labels")
        self.annotations = mapping(self.raw, "metadata", "annotations")
        self.immutable = dig(self.raw, "immutable") is True
        self.made_by_us = self.labels.get(objects.MANAGED_BY) == objects.RECONCILER
        self.controller = controller_of(self.raw)
        self._managed_fields = items(self.raw, "metadata", "managedFields")

    @classmethod
    def from_api(cls, obj: Obj, fetch: Callable[[str], bytes] | None = None) -> "Secret":
        """`fetch` gives a value that `without_large_values` left out."""
        entries = mapping(obj, "data").items()
        data = {key: base64.b64decode(value or "") for key, value in entries if value != _LEFT_OUT}
        if fetch and len(data) < len(entries):
            return cls(name_of(obj), _PartlyHeld(obj["data"].keys(), data, fetch), obj)
        return cls(name_of(obj), data, obj)

    @classmethod
    def from_manifest(cls, obj: Obj) -> "Secret":
        entries = {str(key): (value, True) for key, value in mapping(obj, "data").items()}
        entries |= {str(key): (value, False) for key, value in mapping(obj, "stringData").items()}
        data, uninspected, malformed = dict.fromkeys(entries, b""), set(), {}
        for key, (value, encoded) in entries.items():
            if not isinstance(value, str):
                malformed[key] = "is null" if value is None else "is not a YAML string (quote it)"
                continue
            data[key] = value.encode(errors="replace")
            if encoded and not has_placeholder(value):
                try:
                    data[key] = base64.b64decode(re.sub(r"[\r\n]", "", value), validate=True)
                except ValueError:
                    malformed[key] = "is not base64 (plain text belongs under stringData)"
            if has_placeholder(data[key].decode(errors="replace")):
                uninspected.add(key)
        return cls(name_of(obj), data, obj, frozenset(uninspected), malformed)

    @property
    def written_at(self) -> datetime | None:
        return latest_time(self._managed_fields, "time")

    def write_of(self, key: str) -> KeyWrite:
        """Whoever changes a value becomes its only manager. A dump has no managers, and only its labels tell."""
        if not self._managed_fields:
            by_operator = self.made_by_operator and _LAST_APPLIED not in self.annotations
            return KeyWrite(None, by_operator, created_at(self.raw))
        managers = [entry for entry in self._managed_fields if _manages(entry, key)]
        times = filter(None, (latest_time([entry], "time") for entry in managers))
        at = min(times, default=self.written_at)
        return KeyWrite(at, any(entry.get("manager") == objects.OPERATOR for entry in managers), at)

    def written_with(self, key: str) -> tuple[set[str], set[str]]:
        """The managers of this key, and all the keys that have their times."""
        entries = [entry for entry in self._managed_fields if _manages(entry, key)]
        keys = {other for other in self.data if any(_manages(entry, other) for entry in entries)}
        return {text(entry, "manager") for entry in entries}, keys

    @property
    def written_by_operator_at(self) -> datetime | None:
        return latest_time(
            [entry for entry in self._managed_fields if entry.get("manager") == objects.OPERATOR], "time"
        )

    @property
    def data_managers(self) -> list[str]:
        return sorted({text(entry, "manager") for entry in self._managed_fields if dig(entry, "fieldsV1", "f:data")})

    @property
    def made_by_operator(self) -> bool:
        return self.labels.get(objects.MANAGED_BY) == objects.OPERATOR or self.data_managers == [objects.OPERATOR]

    @property
    def readable(self) -> Data:
        """The keys whose real value is known."""
        unknown = self.uninspected.union(self.malformed)
        return {key: value for key, value in self.data.items() if key not in unknown} if unknown else self.data


def _manages(entry: Obj, key: str) -> bool:
    return any(f"f:{key}" in mapping(entry, "fieldsV1", part) for part in ("f:data", "f:stringData"))


def revision(secret: Secret | None) -> str:
    """Changes whenever the Secret does, and says nothing of its values."""
    return f"{secret.uid[:8]}.{secret.version}" if secret else "none"


def data_of(secret: Secret | None) -> Data:
    return secret.data if secret else {}


def encode(data: Data) -> dict[str, str]:
    return {key: base64.b64encode(value).decode() for key, value in data.items()}


def differing(wanted: Data, held: Data) -> dict[str, bytes]:
    return {key: value for key, value in wanted.items() if held.get(key) != value}


def text_fault(value: bytes) -> str:
    """Why a value cannot be a credential, or ""."""
    if not value:
        return "is empty"
    try:
        decoded = value.decode()
    except UnicodeDecodeError:
        return "is not UTF-8"
    if decoded.endswith(("\n", "\r")):
        return "ends in a newline"
    if any(character < " " or character in "\x7f\ufeff" for character in decoded):
        return "holds a control character or a byte order mark"
    return ""
