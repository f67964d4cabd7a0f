"""A function is a tuple of checks. This is what a check may yield, and what they add up to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from ..psmdb.kinds import Kind
from .actions import Action
from .findings import Finding, Link, Status, worst
from .probes import Request
from .proofs import Proof, Result
from .settings import ProbeKind
from .snapshot import Snapshot
from .state import Note, Noted


class CallAt(NamedTuple):
    """The check's result changes at this time, even if no object does."""

    time: datetime


class Probe(NamedTuple):
    """Has `judge` run, unless a recorded proof with this basis is still fresh."""

    basis: str
    judge: "Callable[[], Outcomes]"
    """Yields requests until it has their answers. Then it has passed, unless it yields a finding or another result."""
    proves: str
    poll: bool = False
    always: bool = False
    """Whether no recorded proof will do."""


Outcome = Finding | Result | Action | Request[Any] | Probe | Noted | CallAt
Outcomes = Iterable[Outcome]


class Check(NamedTuple):
    id: str
    """Findings and proofs are stored under it, so it must never change."""
    run: Callable[[Snapshot], Outcomes]
    link: Link | None = None
    applies: Callable[[Snapshot], object] = bool
    probe: ProbeKind | None = None
    note: Note[Any] | None = None
    """The field of the state that it may set."""
    also_reads: tuple[Kind, ...] = ()
    """Kinds that `doctor -f` is to load for it, and that the Role must grant. A person may lack the right to read one:
    the check is then shown as not checked, and any other refused read makes the cluster Unknown.
    """
    probes_anyway: Callable[[Snapshot], bool] = lambda snapshot: False
    """Whether its probe runs even where that kind of probe is off."""


class Function(NamedTuple):
    name: str
    checks: tuple[Check, ...]


@dataclass
class Decision:
    findings: list[Finding] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    requests: list[Request[Any]] = field(default_factory=list)
    """While there are any, the rest is incomplete."""
    notes: list[Noted] = field(default_factory=list)
    call_at: list[datetime] = field(default_factory=list)

    def add(self, other: "Decision") -> None:
        for name, values in vars(other).items():
            getattr(self, name).extend(values)

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)


Decisions = dict[str, Decision]
"""By the name of the function."""


def total(decisions: Decisions) -> Decision:
    whole = Decision()
    for decision in decisions.values():
        whole.add(decision)
    return whole
