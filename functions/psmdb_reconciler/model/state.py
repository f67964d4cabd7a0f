"""A function's state annotation, format 1. docs/functions.md describes the fields."""

import json
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from pydantic import AwareDatetime, ValidationError, model_validator

from psmdb_reconciler.model.findings import Code, Finding, Link, Severity, Status, distinct, most_severe_first
from psmdb_reconciler.model.proofs import Proof, Record, Time, Verdict
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import PREFIX, items, text

STATE_PREFIX = PREFIX + "state."
# In place of a check's name, on a finding about a write that was tried.
EXECUTOR = "executor"
# All of an object's annotations must fit in 256 KiB.
_MAX_FINDINGS = 20
_MAX_TEXT = 1000
_NO_ROOM = "The cluster's annotations had no room for the details."
# The first release did not note which check made a finding. These came from its probes.
_PROBE_OF = {
    **dict.fromkeys(("LoginRejected", "LoginUnverified"), ("login_rejected", Link.MONGODB)),
    **dict.fromkeys(
        ("PmmCredentialRejected", "PmmUnverified", "PmmVersionMismatch"), ("credential_rejected", Link.PMM)
    ),
    **dict.fromkeys(("StoreNotAllowed", "StoreUnavailable", "StoreValueInvalid"), ("store_differs", Link.SUPPLIER)),
}
_UNKNOWN_CODES = ("LoginUnverified", "PmmUnverified", "StoreUnavailable", "ReadFailed", "InternalError")


class OwnGrade(Record):
    severity: Severity
    status: Status


class RecordedFinding(Record):
    code: str
    severity: Severity
    object: str
    check: str | None = None
    status: Status | None = None
    refusal: Literal[True] | None = None
    link: Link | None = None
    """Only on a failed read: the link that it left unchecked."""
    seen: Time | None = None
    """When it was last seen, once its check can no longer confirm it."""
    ignored: OwnGrade | None = None
    """What an ignored finding is again once the annotation goes."""
    # Last, where the first release's Argo CD check looks for it.
    message: str


class PodsTrust(Record):
    """Which of our CAs every pod trusts, for as long as its StatefulSet stays at this generation."""

    serials: tuple[str, ...]
    generations: dict[str, int]


class KnownKey(Record):
    """The encryption key that these volumes were seen with."""

    fingerprint: str
    since: Time
    volumes: tuple[str, ...]
    """The start of each one's uid."""
    proven: bool
    """Whether it was there before them, or every mongod has started with it."""


class KeyChanges(Record):
    """When the internal Secret's keys changed."""

    revision: str
    differing: tuple[str, ...]
    """The keys that the users Secret had otherwise, at that revision."""
    supplied: str | None = None
    """The users Secret's revision, while any differ."""
    seen: dict[str, Time]
    unexplained: Time
    """The last write that may have changed any key."""


class Recovered(Record):
    """That after-restore is able to act, and the last Restore after which every login worked."""

    uid: str | None = None
    ended_at: Time | None = None


class WriteCount(Record):
    key: str
    count: int
    at: Time


class SpecNames(Record):
    """The Secrets that a spec names beyond the defaults, so that others need only the cluster's metadata."""

    generation: int
    secrets: tuple[str, ...] = ()


class Notes(Record):
    """What a check needs to remember."""

    arrived: dict[str, str] | None = None
    expires: AwareDatetime | None = None
    pods_trust: PodsTrust | None = None
    served_by: str | None = None
    """The serial number of the CA that our certificate was last seen to be from."""
    rotated_for: str | None = None
    hosts_deferred: str | None = None
    """Members' hosts that an earlier release left out of the certificate, with spaces between them."""
    encryption_key: KnownKey | None = None
    certificate_by: str | None = None
    key_changes: KeyChanges | None = None
    recovered_after: Recovered | None = None

    def updated(self, newer: "Notes") -> "Notes":
        return Notes(**{name: _first(getattr(newer, name), getattr(self, name)) for name in Notes.model_fields})


def _first(value: Any, otherwise: Any) -> Any:
    return otherwise if value is None else value


class _Head(Record):
    # The GitOps health checks match these fields as text, in this order.
    v: Literal[1]
    status: Status
    since: Time
    findings: tuple[RecordedFinding, ...] = ()
    uid: str


class State(Notes, _Head):
    proofs: tuple[Proof, ...] = ()
    writes: tuple[WriteCount, ...] = ()
    valid_until: Time | None = None
    generation: int | None = None
    """Of the spec that was checked."""
    names: SpecNames | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_first_release(cls, stored: Any) -> Any:
        """Its probes' findings get their check, and an expired proof to stand on."""
        probed = [text(each, "message") for each in items(stored, "probed", "findings")]
        for finding in items(stored, "findings"):
            code = text(finding, "code")
            if "check" in finding or code not in _PROBE_OF:
                continue
            if code == "PmmVersionMismatch" and text(finding, "message") not in probed:
                continue
            finding["check"], link = _PROBE_OF[code]
            if code != "StoreNotAllowed":
                times = dict.fromkeys(("at", "expires"), stored.get("since"))
                stored["proofs"] = [{"check": finding["check"], "link": link, "verdict": Verdict.UNTRIED, **times}]
        return stored

    def proof_of(self, check: str) -> Proof | None:
        return next((proof for proof in self.proofs if proof.check == check), None)

    def findings_of(self, check: str | None, link: Link | None = None) -> list[Finding]:
        """A code that only a later release knows is left out. An ignored finding has its own grade again."""
        return [
            Finding(
                Code[each.code], (each.ignored or each).severity,
                (each.ignored or each).status or self._likely_status(each), each.object, each.message or _NO_ROOM,
                link=link or each.link, check=check or "", refusal=bool(each.refusal), recorded_at=each.seen,
            )
            for each in self.findings
            if each.check == check and each.code in Code.__members__
        ]  # fmt: skip

    def all_findings(self) -> list[Finding]:
        return [
            each for check in dict.fromkeys(each.check for each in self.findings) for each in self.findings_of(check)
        ]

    def _likely_status(self, finding: RecordedFinding) -> Status:
        """The first release stored only the status of the whole."""
        if finding.severity == Severity.ERROR:
            return Status.BLOCKED if self.status == Status.BLOCKED else Status.WAITING
        unseen = finding.code in _UNKNOWN_CODES and self.status in (Status.UNKNOWN, Status.BLOCKED)
        return Status.UNKNOWN if unseen else Status.READY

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
        return State.model_validate(json.loads(annotation or "null"))
    except (ValidationError, ValueError, RecursionError):
        return None


def record_findings(findings: Iterable[Finding]) -> tuple[RecordedFinding, ...]:
    return tuple(
        RecordedFinding(
            code=each.code.name,
            severity=each.severity,
            object=each.object[:_MAX_TEXT],
            check=each.check,
            status=each.status,
            refusal=each.refusal or None,
            link=each.link if each.code == Code.ReadFailed else None,
            seen=each.recorded_at,
            ignored=OwnGrade(severity=each.ignored.severity, status=each.ignored.status) if each.ignored else None,
            message=each.message[:_MAX_TEXT],
        )
        for each in most_severe_first(distinct(findings))[:_MAX_FINDINGS]
    )
