"""What a check has seen of one link, and how the link then stands. It is healthy only by a fresh proof that passed."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer
from pydantic.alias_generators import to_camel

from ..psmdb.secret import Secret, revision
from .findings import Finding, Link, Severity, Status, cluster_status, worst

# The last tenth of a proof's life is left for the sweep or the timer that renews it.
_RECHECK_AT = 0.9
_SOONEST_RECHECK = 0.1
CLOCK_SKEW = timedelta(minutes=5)
# Several of the slowest transport's sweeps.
OVERDUE = timedelta(minutes=15)


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9000:
        raise ValueError("out of range")
    return moment.astimezone(UTC).replace(microsecond=moment.microsecond // 1000 * 1000)


def _written(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z").replace(".000Z", "Z")


Time = Annotated[AwareDatetime, AfterValidator(_in_utc), PlainSerializer(_written, when_used="json")]


class Record(BaseModel):
    """A part of the state annotation."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True, defer_build=True)

    def to_text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNREACHED = "unreached"
    UNTRIED = "untried"
    UNUSED = "unused"


class Result(NamedTuple):
    """A check's own word. The engine makes a proof of it."""

    verdict: Verdict
    detail: str = ""
    basis: str = ""


class Proof(Record):
    check: str
    link: Link
    verdict: Verdict
    basis: str = ""
    """The uid and resourceVersion of each object that it rests on."""
    at: Time
    expires: Time | None = None
    """Only a probe's proof has this, and is stored. Any other is made anew in each pass."""
    last_passed: Time | None = None
    detail: str = Field(default="", exclude=True)


def basis_of(*secrets: Secret | None) -> str:
    return " ".join(map(revision, secrets))


def passed(*secrets: Secret | None) -> Result:
    return Result(Verdict.PASSED, basis=basis_of(*secrets))


def untried(detail: str = "") -> Result:
    return Result(Verdict.UNTRIED, detail)


def next_recheck(last: datetime, cluster_uid: str, recheck_seconds: int) -> datetime:
    """Each cluster has a moment of its own in the interval, so that a fleet's rechecks spread out."""
    period = recheck_seconds * _RECHECK_AT
    phase = int.from_bytes(hashlib.sha256(cluster_uid.encode(errors="replace")).digest()[:4]) / 2**32 * period
    wait = (phase - last.timestamp()) % period
    if wait < period * _SOONEST_RECHECK:
        wait = period * (1 - _SOONEST_RECHECK)
    return last + timedelta(seconds=wait)


class Mark(StrEnum):
    OK = "ok"
    BROKEN = "BROKEN"
    WAITING = "waiting"
    UNSEEN = "?"
    UNUSED = "-"


class LinkHealth(NamedTuple):
    mark: Mark
    proven_at: datetime | None
    """When every check of the link last passed, as far as these proofs tell."""
    findings: list[Finding]
    proofs: list[Proof]


def logins_proven(proofs: Iterable[Proof], now: datetime) -> bool:
    """Whether the system users were seen to log in, recently enough."""
    return health_of(Link.MONGODB, (), list(proofs), now).mark == Mark.OK


def live_status(findings: Iterable[Finding], proofs: Iterable[Proof], now: datetime) -> Status:
    """Equal Secrets do not show that a login works, so no live cluster is Ready without that proof."""
    return worst((cluster_status(findings), Status.READY if logins_proven(proofs, now) else Status.UNVERIFIED))


def health_of(link: Link, findings: Sequence[Finding], proofs: Sequence[Proof], now: datetime) -> LinkHealth:
    findings = [finding for finding in findings if finding.link == link]
    proofs = [proof for proof in proofs if proof.link == link]
    mark = _mark(findings, _verdicts(findings, proofs, now))
    if mark == Mark.OK:
        return LinkHealth(mark, min(proof.at for proof in proofs if proof.verdict == Verdict.PASSED), findings, proofs)
    earlier = (proof.at if proof.verdict == Verdict.PASSED else proof.last_passed for proof in proofs if proof.expires)
    return LinkHealth(mark, min(filter(None, earlier), default=None), findings, proofs)


def _verdicts(findings: Sequence[Finding], proofs: Sequence[Proof], now: datetime) -> set[Verdict]:
    verdicts = {Verdict.UNTRIED if proof.expires and proof.expires <= now else proof.verdict for proof in proofs}
    # An ignored fault does not break its link, and does not prove it either.
    own_grades = [finding.ignored for finding in findings if finding.ignored]
    if any(own.severity == Severity.ERROR or own.status != Status.READY for own in own_grades):
        return verdicts - {Verdict.FAILED} | {Verdict.UNTRIED}
    return verdicts


def _mark(findings: Sequence[Finding], verdicts: set[Verdict]) -> Mark:
    statuses = {finding.status for finding in findings}
    if Status.BLOCKED in statuses or Verdict.FAILED in verdicts or Severity.ERROR in (f.severity for f in findings):
        return Mark.BROKEN
    if Status.UNKNOWN in statuses:
        return Mark.UNSEEN
    if Status.WAITING in statuses:
        return Mark.WAITING
    if Status.UNVERIFIED in statuses or verdicts & {Verdict.UNREACHED, Verdict.UNTRIED}:
        return Mark.UNSEEN
    return Mark.OK if Verdict.PASSED in verdicts else Mark.UNUSED
