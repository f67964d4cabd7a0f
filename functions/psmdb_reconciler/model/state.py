"""A function's state annotation, format 1. docs/reference/formats.md describes the fields."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from ..psmdb.cluster import Cluster
from ..psmdb.objects import PREFIX, Obj, mapping, text
from .findings import Code, Finding, Link, Severity, Status
from .migrations import migrate_state
from .proofs import Proof, Record, Time

STATE_PREFIX = PREFIX + "state."
# In place of a check's name, on a finding about a write that was tried.
EXECUTOR = "executor"
_MAX_TEXT = 1000
NO_ROOM = "The cluster's annotations had no room for the details."

Value = TypeVar("Value")


class OwnGrade(Record):
    severity: Severity
    status: Status


class RecordedFinding(Record):
    code: str
    severity: Severity
    object: str
    check: str = ""
    status: Status
    refusal: Literal[True] | None = None
    link: Link | None = None
    """Only on a failed read: the link that it left unchecked."""
    seen: Time | None = None
    """When it was last seen, once its check can no longer confirm it."""
    ignored: OwnGrade | None = None
    """What an ignored finding is again once the annotation goes."""
    message: str

    @classmethod
    def of(cls, finding: Finding) -> "RecordedFinding":
        return cls(
            code=finding.code.name,
            severity=finding.severity,
            object=finding.object[:_MAX_TEXT],
            check=finding.check,
            status=finding.status,
            refusal=finding.refusal or None,
            link=finding.link if finding.code == Code.ReadFailed else None,
            seen=finding.recorded_at,
            ignored=OwnGrade(severity=own.severity, status=own.status) if (own := finding.ignored) else None,
            message=finding.message[:_MAX_TEXT],
        )

    def restored(self) -> Finding:
        """An ignored finding has its own grade again."""
        grade = self.ignored or self
        finding = Finding(Code[self.code], grade.severity, grade.status, self.object, self.message or NO_ROOM)
        return replace(finding, link=self.link, check=self.check, refusal=bool(self.refusal), recorded_at=self.seen)


class WriteCount(Record):
    key: str
    count: int
    at: Time


class SpecNames(Record):
    """The Secrets that a spec names beyond the defaults, so that others need only the cluster's metadata."""

    generation: int
    secrets: tuple[str, ...] = ()


class Noted(NamedTuple):
    """A note's new value, as JSON. None removes it."""

    field: str
    stored: Any


class Note(Generic[Value]):
    """A field of the state, which one check owns. It stands until that check sets it anew, or no longer applies."""

    def __init__(self, field: str, value_type: type[Value]) -> None:
        if field in map(to_camel, State.model_fields):
            raise ValueError(f"{field} is a field of every state")
        self.field, self._type = field, value_type

    @cached_property
    def _adapter(self) -> TypeAdapter[Value]:
        return TypeAdapter(self._type)

    def set_to(self, value: Value | None) -> Noted:
        if value is None:
            return Noted(self.field, None)
        return Noted(self.field, self._adapter.dump_python(value, mode="json", by_alias=True, exclude_none=True))

    def value_in(self, states: "Iterable[State]") -> Value | None:
        """None also where it cannot be read, as after an edit by hand."""
        for state in states:
            if self.field in state.notes:
                with suppress(ValidationError):
                    return self._adapter.validate_python(state.notes[self.field])
        return None


class State(Record, extra="allow"):
    # The GitOps health checks match the first four fields as text, in this order.
    v: Literal[1]
    status: Status
    since: Time
    findings: tuple[RecordedFinding, ...] = ()
    uid: str
    proofs: tuple[Proof, ...] = ()
    writes: tuple[WriteCount, ...] = ()
    valid_until: Time | None = None
    generation: int | None = None
    """Of the spec that was checked."""
    names: SpecNames | None = None

    @property
    def notes(self) -> Obj:
        """Every other field; see Note."""
        return self.model_extra or {}

    def proof_of(self, check: str) -> Proof | None:
        return next((proof for proof in self.proofs if proof.check == check), None)

    def findings_of(self, check: str, link: Link | None = None) -> list[Finding]:
        own = (finding for finding in self.all_findings() if finding.check == check)
        return [replace(finding, link=link or finding.link) for finding in own]

    def all_findings(self) -> list[Finding]:
        """A code that only a later release knows is left out."""
        return [finding.restored() for finding in self.findings if finding.code in Code.__members__]

    def seen_at(self, finding: Finding) -> datetime:
        proof = self.proof_of(finding.check)
        return finding.recorded_at or (proof.at if proof else self.since)

    def to_text(self) -> str:
        fields = self.model_dump(mode="json", by_alias=True, exclude_none=True)
        # Any other status has findings, except in a short form, where every byte counts.
        always = ("findings",) if self.status == Status.READY else ()
        kept = {name: value for name, value in fields.items() if value != [] or name in always}
        return json.dumps(kept, separators=(",", ":"))

    def says_the_same_as(self, earlier: "State") -> bool:
        return self == earlier or self.to_text() == earlier.to_text()


def state_key(function: str) -> str:
    return STATE_PREFIX + function


def read_state(cluster: Cluster, function: str) -> State | None:
    """None where it is absent, unreadable, or copied from another cluster by a backup tool."""
    state = _parsed(text(cluster.annotations, state_key(function)))
    return state if state and state.uid == cluster.uid else None


# Most of a cluster's states are the same in its next pass.
@lru_cache(64)
def _parsed(annotation: str) -> State | None:
    try:
        return State.model_validate(migrate_state(mapping(json.loads(annotation or "null"))))
    except (ValueError, OverflowError, RecursionError):
        return None


def state_keys(cluster: Cluster) -> list[str]:
    return [key for key in cluster.annotations if key.startswith(STATE_PREFIX)]
