"""How a wait in a CA's rotation or a change of issuer is reported, and when it becomes a fault."""

from dataclasses import replace
from datetime import datetime, timedelta

from cryptography import x509

from ..model.findings import Code, Finding, Severity, Status, pending
from ..model.snapshot import Snapshot
from ..psmdb.objects import created_at, items, latest_time, timestamp
from ..psmdb.secret import Secret
from . import pki
from .issuer_stages import fingerprint, involved_in, is_changing, stage_of
from .our_ca import cas_in, certificates, chain_in, pair

_FOR_A_PROGRAM = timedelta(hours=1)
_FOR_A_PERSON = timedelta(days=7)
_LONGEST_NOTICE = timedelta(days=90)


def waits(snapshot: Snapshot, reason: str, advice: str, *, command: str = "") -> Finding:
    procedure = "The issuer is being changed" if is_changing(snapshot) else "The CA is being rotated"
    ref = f"Secret/{snapshot.cluster.ssl_secret}"
    return pending(Code.CaRotationInProgress, ref, f"{procedure}: {reason}.", advice, command=command)


def for_a_program(snapshot: Snapshot, wait: Finding, since: datetime | None) -> Finding:
    if since and snapshot.now >= since + _FOR_A_PROGRAM:
        return _fault(wait, "Nothing has moved for more than an hour.")
    return wait


def for_the_pods(snapshot: Snapshot, wait: Finding) -> Finding:
    """A roll may take long, for as long as pods keep coming and going."""
    written = last_step(snapshot)
    if written is None or snapshot.now < written + _FOR_A_PROGRAM:
        return wait
    if snapshot.now >= written + _FOR_A_PERSON:
        return for_a_person(snapshot, wait)
    moves = (
        latest_time(items(pod, "status", "conditions"), "lastTransitionTime") or created_at(pod)
        for pod in snapshot.visible_pods
    )
    return for_a_program(snapshot, wait, max([written, *filter(None, moves)]))


def for_a_person(snapshot: Snapshot, wait: Finding) -> Finding:
    written = last_step(snapshot)
    if written and snapshot.now >= written + _FOR_A_PERSON:
        return _fault(wait, "No stage has been taken for more than a week.")
    return until_expiry(snapshot, wait)


def until_expiry(snapshot: Snapshot, wait: Finding) -> Finding:
    """A hold may last for as long as the certificates that it keeps in use."""
    expiring = min(_not_renewed(snapshot), key=_last_call, default=None)
    if expiring is None or snapshot.now < _last_call(expiring):
        return wait
    name, end = expiring.subject.rfc4514_string(), timestamp(expiring.not_valid_after_utc)
    return _fault(wait, f"Meanwhile nobody renews {name}, whose validity ends at {end}.")


def last_step(snapshot: Snapshot) -> datetime | None:
    """Every step writes one of these Secrets, so the time needs no record of ours."""
    cluster = snapshot.cluster
    secrets = filter(None, map(snapshot.secret, (*cluster.tls_secrets, cluster.our_ca_secret)))
    return max(filter(None, (secret.written_at or created_at(secret.raw) for secret in secrets)), default=None)


def _fault(wait: Finding, why: str) -> Finding:
    return replace(wait, severity=Severity.ERROR, status=Status.BLOCKED, message=f"{wait.message} {why}")


def _last_call(certificate: x509.Certificate) -> datetime:
    return certificate.not_valid_after_utc - min(_LONGEST_NOTICE, pki.life_of(certificate) / 6)


def _not_renewed(snapshot: Snapshot) -> list[x509.Certificate]:
    ssl, ca_secret = snapshot.ssl, snapshot.our_ca
    chain = chain_in(ssl)
    if ssl is None or not chain:
        return []
    trusted, retired = cas_in(ssl), certificates(ca_secret, "retired.crt")
    involved = [ca for ca in trusted if ca in retired or fingerprint(ca) in involved_in(ssl)]
    authorities = [*pki.chain_to(chain, trusted), *involved]
    return authorities if _is_renewed(snapshot, ssl, chain[0]) else [chain[0], *authorities]


def _is_renewed(snapshot: Snapshot, ssl: Secret, leaf: x509.Certificate) -> bool:
    if is_changing(snapshot):
        return stage_of(snapshot, ssl) == "issue"
    signer = pair(snapshot.our_ca, "ca")
    return signer is not None and pki.signed_by(leaf, signer.certificate)
