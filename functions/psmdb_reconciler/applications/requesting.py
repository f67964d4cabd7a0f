"""Has cert-manager issue an application's client certificate, where it issues the members'."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..certificates import our_ca
from ..certificates.actions import our_labels
from ..certificates.pki import APPLICATIONS_ORGANIZATION
from ..model import ownership
from ..model.actions import Action
from ..model.checks import Outcomes
from ..model.findings import Code, Finding, blocked
from ..model.snapshot import Snapshot
from ..model.writes import Put, Write
from ..psmdb.applications import certificate_secret, demands_client_certificate
from ..psmdb.kinds import CERTIFICATE
from ..psmdb.objects import Obj, mapping, name_of
from ..psmdb.references import Use
from ..suppliers.cert_manager import CERT_MANAGER_NAME
from .pairs import pairs_of
from .trust import cert_manager_issuer


@dataclass(frozen=True)
class RequestClientCertificate(Action):
    """Creates a Certificate, which has the name of its Secret, or merges into the exact version that was read."""

    name: str
    base: Obj | None
    spec: Obj

    @property
    def ref(self) -> str:
        return f"{CERTIFICATE.name}/{self.name}"

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from ownership.claim_refusals(snapshot, self.name, Use.UNCLAIMED)
        if _is_supplied(snapshot, self.name):
            message = f"Secret {self.name} is someone else's to write, so no certificate was asked for."
            advice = "Have its supplier write another Secret, or rename the application."
            yield blocked(Code.SecretOwnedElsewhere, f"Secret/{self.name}", message, advice)

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        body = {"metadata": {"labels": our_labels(snapshot)}, "spec": self.spec}
        return Put(CERTIFICATE, self.name, self.base, body), self.announced()


def _is_supplied(snapshot: Snapshot, name: str) -> bool:
    secret, targeting = snapshot.secret(name), snapshot.certificate_for(name)
    if targeting and not (our_ca.has_our_label(targeting) and name_of(targeting) == name):
        return True
    return bool(snapshot.supplier(name) or (secret and secret.annotations.get(CERT_MANAGER_NAME) != name))


def request_client_certificates(snapshot: Snapshot) -> Outcomes:
    members = snapshot.ssl_internal or snapshot.ssl
    in_use = our_ca.authority_in_use(members) if members else None
    kind, _, issuer = cert_manager_issuer(snapshot).partition("/")
    if not (issuer and in_use and demands_client_certificate(snapshot.cluster)):
        return
    for pair in pairs_of(snapshot):
        name = certificate_secret(snapshot.cluster, pair.name)
        spec = {
            "secretName": name,
            "commonName": pair.name,
            # cert-manager issues again when the subject changes, and not when its issuer gets another CA.
            "subject": {"organizations": [APPLICATIONS_ORGANIZATION], "serialNumber": our_ca.tag(in_use)},
            "usages": ["digital signature", "key encipherment", "client auth"],
            "issuerRef": {"group": CERTIFICATE.group, "kind": kind, "name": issuer},
        }
        base = snapshot.certificate_for(name)
        is_current = all(mapping(base, "spec").get(key) == value for key, value in spec.items())
        if not (is_current or _is_supplied(snapshot, name)):
            reason = f"{kind} {issuer} issues and renews the client certificate of application {pair.name}"
            yield RequestClientCertificate(name, base, spec, reason=reason, source_version=our_ca.tag(in_use))
