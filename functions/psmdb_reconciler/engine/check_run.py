"""One check on one snapshot: what it yields, sorted into a decision, and what it had recorded before."""

from dataclasses import replace
from typing import Any

from psmdb_reconciler.model.actions import Action
from psmdb_reconciler.model.checks import CallAt, Check, Decision, Outcomes, Probe
from psmdb_reconciler.model.findings import Code, Finding, Status
from psmdb_reconciler.model.probes import Request, Unanswered
from psmdb_reconciler.model.proofs import Proof, Result, Verdict
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.state import Noted, State

FAILURES = (Code.ReadFailed, Code.InternalError)


class CheckRun:
    def __init__(self, snapshot: Snapshot, check: Check, previous: State | None) -> None:
        self.snapshot, self.check, self._previous = snapshot, check, previous
        self._found: list[Finding] = []
        """The findings of the latest `collect`, as far as it came. They are all that is left of one that raised."""

    @property
    def earlier_proof(self) -> Proof | None:
        return self._previous.proof_of(self.check.id) if self._previous else None

    def earlier_findings(self, *, dated: bool) -> list[Finding]:
        """With `dated`, each says when it was last seen."""
        if (previous := self._previous) is None:
            return []
        findings = previous.findings_of(self.check.id, self.check.link)
        return [
            replace(finding, recorded_at=previous.seen_at(finding)) if dated else finding
            for finding in findings
            if not (finding.code in FAILURES and (finding.status == Status.UNKNOWN or self.check.also_reads))
        ]

    @property
    def earlier_notes(self) -> list[Noted]:
        if self.check.note is None or self._previous is None:
            return []
        return [Noted(self.check.note.field, self._previous.notes.get(self.check.note.field))]

    def proof(self, verdict: Verdict, **fields: Any) -> Proof:
        return Proof(
            **{"check": self.check.id, "link": self.check.link, "at": self.snapshot.now, **fields}, verdict=verdict
        )

    def collect(self, outcomes: Outcomes) -> Decision:
        """A write that a guard refuses becomes that guard's finding."""
        try:
            return self._sorted(outcomes)
        except Unanswered as missing:
            return Decision(requests=missing.requests)

    def _sorted(self, outcomes: Outcomes) -> Decision:
        decision, check = Decision(), self.check
        self._found = decision.findings
        wanted: list[Action] = []
        for outcome in outcomes:
            if isinstance(outcome, Finding):
                decision.findings.append(replace(outcome, link=check.link, check=check.id))
            elif isinstance(outcome, Result):
                decision.proofs.append(self.proof(outcome.verdict, basis=outcome.basis, detail=outcome.detail))
            elif isinstance(outcome, Noted):
                if check.note is None or check.note.field != outcome.field:
                    raise TypeError("a check sets only the note that its line in the catalog names")
                decision.notes.append(outcome)
            elif isinstance(outcome, CallAt):
                decision.call_at.append(outcome.time)
            elif isinstance(outcome, Request):
                decision.requests.append(outcome)
            elif isinstance(outcome, Probe):
                raise TypeError("a check that probes names its kind of probe, and yields the Probe alone")
            else:
                wanted.append(outcome)
        # The guards come last, so that a read which is refused to one of them costs the check none of its findings.
        for action in wanted:
            if finding := self.snapshot.refusal(action):
                decision.findings.append(replace(finding, link=check.link, check=check.id, refusal=True))
            else:
                decision.actions.append(replace(action, asked_by=check.id))
        return decision

    def carried_over(self, failure: Finding) -> Decision:
        """A fault that the check had found before it failed stands, since a later read may serve only its cure."""
        found = self._found
        found_again = {(finding.code, finding.object) for finding in found}
        earlier = self.earlier_findings(dated=True)
        decision = self.collect([failure])
        decision.findings += found
        decision.findings += [finding for finding in earlier if (finding.code, finding.object) not in found_again]
        decision.proofs += filter(None, [self.earlier_proof])
        return decision
