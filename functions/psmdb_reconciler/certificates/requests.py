"""What will be wrong with a TLS Secret, going by the spec of the user's Certificate."""

import re
from collections.abc import Iterator

from ..model.checks import Outcomes
from ..model.findings import Code, blocked, listed, warning, yaml_patch
from ..model.snapshot import Snapshot
from ..psmdb.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from ..psmdb.objects import Obj, dig, mapping, name_of, text
from ..psmdb.placeholders import may_become
from ..psmdb.references import needs_pbm_certificate
from . import pki
from .validity import NO_MEMBERSHIP, known_names

_SIGNING = {"signing", "digital signature"}
_KEY_USAGES = _SIGNING | {
    "content commitment", "key encipherment", "key agreement", "data encipherment", "cert sign", "crl sign",
    "encipher only", "decipher only",
}  # fmt: skip


def certificate_request_invalid(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    members = [name for name in cluster.tls_secrets if snapshot.secret(name) or snapshot.certificate_for(name)]
    agent = [cluster.pbm_secret] if needs_pbm_certificate(cluster, snapshot.versions) else []
    requests = dict(_awaited(snapshot, [*members, *agent]))
    for name, certificate in requests.items():
        ref, spec = f"{CERTIFICATE.name}/{name_of(certificate)}", mapping(certificate, "spec")
        # The operator copies a lone ssl-internal to ssl.
        serves = name in members[:1] and (name == cluster.ssl_secret or not snapshot.supplier(cluster.ssl_secret))
        faults = list(_usage_faults(snapshot, spec, serves=serves))
        if name in members and "acme" in _issuer_spec(snapshot, spec):
            faults.append("its ACME issuer gives no ca.crt")
        if name in members[-1:] and not cluster.uses_keyfile:
            faults += _subject_faults(snapshot, spec, mapping(requests.get(members[0]), "spec"))
        if faults:
            message = f"In {ref}, {'; '.join(faults)}."
            yield blocked(
                Code.CertificateInvalid, ref, message, "Correct its spec; see docs/reference/certificates.md."
            )
        if serves:
            yield from _names(snapshot, ref, spec)


def _awaited(snapshot: Snapshot, names: list[str]) -> Iterator[tuple[str, Obj]]:
    """Each of these Secrets that a user's Certificate is yet to make, with that Certificate."""
    for name in names:
        certificate = snapshot.certificate_for(name)
        if certificate and not (snapshot.secret(name) or snapshot.cluster.controls(certificate)):
            yield name, certificate


def _strings(spec: Obj, *path: str) -> list[str]:
    found = dig(spec, *path)
    return list(map(str, found)) if isinstance(found, list) else []


def _issuer_spec(snapshot: Snapshot, spec: Obj) -> Obj:
    kind = CLUSTER_ISSUER if text(spec, "issuerRef", "kind") == CLUSTER_ISSUER.name else ISSUER
    return mapping(snapshot.source.get(kind, text(spec, "issuerRef", "name")), "spec")


def _usage_faults(snapshot: Snapshot, spec: Obj, *, serves: bool) -> Iterator[str]:
    """A kind of usage that is not listed at all is not restricted."""
    usages = set(_strings(spec, "usages"))
    if any(map(snapshot.unresolved, usages)):
        return
    needed = {"client auth", "server auth"} if serves else {"client auth"}
    if usages - _KEY_USAGES and "any" not in usages and (missing := needed - usages):
        yield f"usages lacks {' and '.join(sorted(missing))}"
    if usages & _KEY_USAGES and not usages & _SIGNING:
        yield "usages lacks digital signature"


def _membership(spec: Obj) -> set[tuple[str, str]]:
    literal = re.findall(r"(?:^|[,+])\s*(O|OU|DC)=([^,+]*)", text(spec, "literalSubject"))
    fields = (("O", "organizations"), ("OU", "organizationalUnits"))
    return {*literal, *((short, value) for short, field in fields for value in _strings(spec, "subject", field))}


def _subject_faults(snapshot: Snapshot, spec: Obj, ssl_spec: Obj) -> Iterator[str]:
    # Other issuers may put in a subject of their own.
    external = text(spec, "issuerRef", "group") not in ("", CERTIFICATE.group)
    if external or {"vault", "venafi"} & _issuer_spec(snapshot, spec).keys():
        return
    differing = _membership(ssl_spec) ^ _membership(spec) if ssl_spec else set()
    if not _membership(spec) and not snapshot.unresolved(spec.get("literalSubject")):
        yield NO_MEMBERSHIP
    elif differing and not any(snapshot.unresolved(value) for _, value in differing):
        yield "the subject's O, OU and DC differ from those of the ssl Secret's Certificate"


def _names(snapshot: Snapshot, ref: str, spec: Obj) -> Outcomes:
    asked = [*_strings(spec, "dnsNames"), *_strings(spec, "ipAddresses")]
    missing = [
        name
        for name in pki.uncovered(known_names(snapshot), map(str.lower, asked))
        if not any(may_become(given, form) for given in asked for form in (name, f"*.{name.partition('.')[2]}"))
    ]
    if missing:
        grade = blocked if snapshot.cluster.verifies_hosts else warning
        patch = yaml_patch(f"add to {ref}", {"spec": {"dnsNames": missing}})
        message = f"{ref} does not ask for {listed(missing)}."
        yield grade(Code.CertificateNameMissing, ref, message, "Add these names, or wildcards for them.", patch=patch)
