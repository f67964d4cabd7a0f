"""How each link stands, from its proofs and findings. doctor's chain and the metrics both come from here."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from psmdb_reconciler.model.findings import Finding, Link, Severity, Status, cluster_status, worst
from psmdb_reconciler.model.proofs import Proof, Verdict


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
