"""The writes that only certificates need, and what they share. The files named *guards.py have their guards."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ..model.actions import Action, Effect, WriteSecret
from ..model.findings import Code, Finding, blocked
from ..model.snapshot import Snapshot
from ..model.writes import Put, Write
from ..psmdb.kinds import CERTIFICATE, CONFIG_MAP
from ..psmdb.objects import MANAGED_BY, PREFIX, RECONCILER, Obj, mapping, name_of, text
from ..psmdb.references import Use
from ..psmdb.versions import Feature

ROLLING_RESTART = "every mongod and mongos pod, one at a time"
REPORT_THIS = "Please report this."


@dataclass(frozen=True)
class WriteCertificate(Action):
    """Creates a cert-manager Certificate, or merges into the exact version that was read."""

    obj: Obj
    base: Obj | None
    use: Use = Use.TLS

    @property
    def name(self) -> str:
        return name_of(self.obj)

    @property
    def ref(self) -> str:
        return f"{CERTIFICATE.name}/{self.name}"

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, self.base is None, sorted(self.obj["spec"])

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} ({', '.join(sorted(self.obj['spec']))})"

    def effects(self, snapshot: Snapshot) -> Iterable[Effect]:
        spec = mapping(self.base, "spec") | self.obj["spec"]
        if text(spec, "secretName") in snapshot.cluster.tls_secrets:
            yield Effect.RESTARTS_MEMBERS

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return Put(CERTIFICATE, self.name, self.base, body=self.obj), self.announced()


class RequestFromNewIssuer(WriteCertificate):
    """A Certificate that is written in a change of issuer, and meets issuer_guards.py."""


@dataclass(frozen=True, kw_only=True)
class StagedWrite(WriteSecret):
    """A stage in a change of the members' CA; see ladder.py."""

    stage: str

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, self.stage


@dataclass(frozen=True, kw_only=True)
class IssuerChangeWrite(StagedWrite):
    """A stage in a change of issuer. It may take over a TLS Secret that is not ours."""

    released: tuple[Obj, ...] = ()
    """Certificates that must stop writing this Secret first. With a pass between, the operator would restore them."""

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        for request in self.released:
            body = {"metadata": {}, "spec": {"secretName": retired_secret(request)}}
            yield Put(CERTIFICATE, name_of(request), request, body=body)
        yield from super().writes(snapshot)


@dataclass(frozen=True)
class WriteBundle(Action):
    """Creates the ConfigMap of CAs for clients, or merges into the exact version that was read."""

    name: str
    base: Obj | None
    bundle: str = field(repr=False)
    labels: Obj

    @property
    def ref(self) -> str:
        return f"ConfigMap/{self.name}"

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} (ca.crt)"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        if self.base and not self.labels.items() <= mapping(self.base, "metadata", "labels").items():
            message = f"ConfigMap {self.name} exists and is not ours, so the CAs were not published."
            advice = "Delete it, or remove psmdb-reconciler/publish-ca."
            yield blocked(Code.SecretOwnedElsewhere, self.ref, message, advice)

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        body = {"metadata": {"labels": self.labels}, "data": {"ca.crt": self.bundle}}
        return Put(CONFIG_MAP, self.name, self.base, body=body), self.announced()


def retired_secret(certificate: Obj) -> str:
    """Where a Certificate writes once it has let go. Deleting it instead could take its Secret along."""
    return f"{name_of(certificate)}-retired"


def our_labels(snapshot: Snapshot) -> Obj:
    return {MANAGED_BY: RECONCILER, PREFIX + "cluster": snapshot.cluster.name[:63]}


def restarts(snapshot: Snapshot, use: Use) -> str:
    if use == Use.PBM and not snapshot.versions.has(Feature.PBM_CERTIFICATE):
        return "none: nothing reads it before crVersion 1.24"
    return ROLLING_RESTART if snapshot.stateful_sets else "none: the pods start for the first time"


def not_issued(snapshot: Snapshot, reason: str, advice: str, *, command: str = "") -> Finding:
    name = snapshot.cluster.ssl_secret
    message = f"Secret {name} was not issued: {reason}."
    return blocked(Code.CertificateNotIssued, f"Secret/{name}", message, advice, command=command)
