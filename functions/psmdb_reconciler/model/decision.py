"""What a function returns: findings, the writes it wants, and what it needs to resume."""

from dataclasses import dataclass, field

from psmdb_reconciler.model.findings import Finding, Status, worst
from psmdb_reconciler.psmdb.objects import CERTIFICATE, Obj, name_of
from psmdb_reconciler.psmdb.secret import Data, Secret


@dataclass(frozen=True)
class WriteSecret:
    """Creates a Secret, or merges keys into the exact version that was read. It never deletes a key."""

    name: str
    base: Secret | None
    data: Data = field(repr=False)
    reason: str
    restarts: str = "none"
    undo: str = ""
    type: str = "Opaque"
    labels: Obj = field(default_factory=dict)
    annotations: Obj = field(default_factory=dict)
    immutable: bool = False
    unless_ready: bool = False
    """Look at the cluster once more before writing: a ready one may be rotating."""

    @property
    def ref(self) -> str:
        return f"Secret/{self.name}"

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} ({', '.join(sorted(self.data))})"


@dataclass(frozen=True)
class WriteCertificate:
    """Creates a cert-manager Certificate, or merges into the exact version that was read."""

    obj: Obj
    base: Obj | None
    reason: str
    restarts: str = "none"
    undo: str = ""

    @property
    def name(self) -> str:
        return name_of(self.obj)

    @property
    def ref(self) -> str:
        return f"{CERTIFICATE.name}/{self.name}"

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} ({', '.join(sorted(self.obj['spec']))})"


Action = WriteSecret | WriteCertificate


@dataclass
class Decision:
    findings: list[Finding] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    memo: Obj = field(default_factory=dict)
    """Kept in the state annotation, beside the findings."""

    def __add__(self, other: "Decision") -> "Decision":
        return Decision(self.findings + other.findings, self.actions + other.actions, self.memo | other.memo)

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)


def report(*findings: Finding) -> Decision:
    return Decision(list(findings))
