"""Changes who issues the members' certificate, in three stages and with the cluster up."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from cryptography import x509

from psmdb_reconciler.certificates import ca_waits, our_ca, pki
from psmdb_reconciler.certificates.actions import (
    IssuerChangeWrite,
    RequestFromNewIssuer,
    WriteCertificate,
    retired_secret,
)
from psmdb_reconciler.certificates.builtin import ssl_annotations, write_ca
from psmdb_reconciler.certificates.ca_consent import answered_request
from psmdb_reconciler.certificates.cert_manager import issuer_obstacle, members_request
from psmdb_reconciler.certificates.issuer_guards import not_changed, obstacles
from psmdb_reconciler.certificates.issuer_stages import (
    ANSWER_KEY,
    ISSUED_BY_KEY,
    NOTE_KEYS,
    added_for_clients,
    fingerprint,
    has_the_asked_issuer,
    involved_in,
    involved_note,
    is_answered,
    issuers_of,
    stage_note,
    stage_of,
)
from psmdb_reconciler.certificates.ladder import Ladder, Rung
from psmdb_reconciler.certificates.leaf import ROLLING_RESTART, new_leaf, our_labels, wanted_names, why_reissue
from psmdb_reconciler.certificates.operator_faults import is_the_operators
from psmdb_reconciler.certificates.our_ca import NewAuthority, certificates, pair
from psmdb_reconciler.certificates.pki import KeyPair
from psmdb_reconciler.certificates.validity import faults_of, membership
from psmdb_reconciler.model.actions import DeleteSecret, WriteSecret
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, Finding, info, pending
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.kinds import CERTIFICATE
from psmdb_reconciler.psmdb.objects import (
    MANAGED_BY,
    Obj,
    created_at,
    failed_condition,
    items,
    latest_time,
    name_of,
    text,
)
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_LABEL, cert_manager_annotations, issuer_of

_LEAF_KEYS = ("tls.crt", "tls.key")
_UNDO = "name the former issuer in tls-issuer, which goes back by the same stages"


class _NewIssuer(NamedTuple):
    """Our CA signs on the spot. cert-manager has issued to a Secret that nothing mounts."""

    authorities: list[x509.Certificate]
    signer: KeyPair | None = None
    staged: Secret | None = None


def change_issuer(snapshot: Snapshot) -> Outcomes:
    if (ssl := snapshot.ssl) is None:
        return
    if obstacle := next(obstacles(snapshot), None):
        yield obstacle
    elif stage_of(snapshot, ssl) == "drop":
        yield from _finish(snapshot, ssl)
    elif isinstance(new := _new_issuer(snapshot, ssl), list):
        yield from new
    elif misfit := next(_misfits(snapshot, ssl, new), None):
        yield misfit
    else:
        yield _next_stage(snapshot, ssl, new)


def _new_issuer(
    snapshot: Snapshot, ssl: Secret
) -> _NewIssuer | list[Finding | WriteSecret] | list[Finding | WriteCertificate]:
    return _our_ca(snapshot, ssl) if snapshot.asked.tls_issuer == "builtin" else _staged(snapshot)


def _our_ca(snapshot: Snapshot, ssl: Secret) -> _NewIssuer | list[Finding | WriteSecret]:
    name = snapshot.cluster.our_ca_secret
    ca = snapshot.secret(name)
    if ca is None and stage_of(snapshot, ssl) and not snapshot.caller.repairs:
        reason = f"Secret {name}, whose CA the clients may have been given, is gone"
        advice = "Restore it. If it is lost, set rotate-ca-hold to trust, so that they can be given another. Then:"
        return [not_changed(snapshot, reason, advice, snapshot.our_command("fix"))]
    if ca is None:
        write = write_ca(snapshot, {}, "a CA for this cluster", NewAuthority("ca", snapshot.cluster.name))
        return [IssuerChangeWrite(**vars(write), stage="prepare")]
    signer = pair(ca, "ca")
    if signer is None or not ca.made_by_us or signer.certificate.not_valid_after_utc <= snapshot.now:
        return [not_changed(snapshot, f"Secret {ca.name} holds no usable CA of ours", "Restore or delete it.")]
    # A rotation that was left halfway goes on afterwards, so the clients need its successor too.
    return _NewIssuer([signer.certificate, *certificates(ca, "next.crt")], signer)


def _staging_request(snapshot: Snapshot) -> Obj | None:
    requests = snapshot.source.objects(CERTIFICATE)
    return next((each for each in requests if name_of(each) == snapshot.cluster.staged_ssl_secret), None)


def _staged(snapshot: Snapshot) -> _NewIssuer | list[Finding | WriteCertificate]:
    name, issuer, request = snapshot.cluster.staged_ssl_secret, snapshot.asked.tls_issuer, _staging_request(snapshot)
    if obstacle := issuer_obstacle(snapshot):
        return [obstacle]
    if write := members_request(snapshot, name, request, name):
        return [_of_this_change(write)]
    staged = snapshot.secret(name)
    chain = certificates(staged, "tls.crt")
    expired = not chain or chain[0].not_valid_after_utc <= snapshot.now
    asked = [*map(str, (request or {}).get("spec", {}).get("dnsNames", ()))]
    if staged is None or expired or issuer_of(staged) != issuer or pki.uncovered(asked, pki.names_of(chain[0])):
        failure = " It is not Ready." if request and failed_condition(request, "Ready") else ""
        message = f"The change of issuer waits for {issuer} to issue Certificate {name}.{failure}"
        command = snapshot.kubectl("describe certificate", name)
        wait = pending(Code.CaRotationInProgress, f"Certificate/{name}", message, "If this stays:", command)
        return [ca_waits.for_a_program(snapshot, wait, _asked_at(request or {}))]
    trusted = certificates(staged, "ca.crt")
    in_place = replace(staged, name=snapshot.cluster.ssl_secret, data={"tls.key": b"", **staged.data})
    if faults := list(faults_of(snapshot, in_place, chain, trusted, pki.chain_to(chain, trusted))):
        return [not_changed(snapshot, f"in the certificate from {issuer}, {'; '.join(faults)}")]
    return _NewIssuer(trusted, staged=staged)


def _of_this_change(write: WriteCertificate) -> WriteCertificate:
    return RequestFromNewIssuer(write.obj, write.base, reason=write.reason, undo=write.undo)


def _asked_at(request: Obj) -> datetime | None:
    """A Certificate stops being Ready whenever it is to be issued again."""
    ready = [condition for condition in items(request, "status", "conditions") if condition.get("type") == "Ready"]
    return latest_time(ready, "lastTransitionTime") or created_at(request)


def _misfits(snapshot: Snapshot, ssl: Secret, new: _NewIssuer) -> Iterator[Finding]:
    """What would cut members or clients off, found before anything that they use is touched."""
    cluster = snapshot.cluster
    subject = membership(certificates(new.staged, "tls.crt")[0].subject if new.staged else pki.MEMBER_SUBJECT)
    for secret in filter(None, map(snapshot.secret, cluster.tls_secrets)):
        chain = certificates(secret, "tls.crt")
        if not (chain and pki.chain_to(chain, certificates(secret, "ca.crt"))):
            yield not_changed(snapshot, f"the certificate in Secret {secret.name} does not chain to its ca.crt")
        elif not cluster.uses_keyfile and membership(chain[0].subject) != subject:
            yield not_changed(snapshot, "the new certificate has another O, OU or DC, so members would refuse it")
    ours = ssl.made_by_us or our_ca.has_our_label(snapshot.certificate_for(ssl.name) or {})
    lost = pki.uncovered(
        [name for each in certificates(ssl, "tls.crt")[:1] for name in pki.names_of(each)], wanted_names(snapshot)
    )
    if lost and not (ours or involved_in(ssl) or is_the_operators(snapshot, ssl)):
        advice = "Add them to psmdb-reconciler/tls-extra-names."
        yield not_changed(snapshot, f"the new certificate would lack {', '.join(lost[:5])}", advice)
    for secret in filter(None, map(snapshot.secret, cluster.tls_secrets)) if new.staged else ():
        if added := [ca for ca in added_for_clients(snapshot, secret) if ca not in new.authorities]:
            yield _cert_manager_would_drop(snapshot, secret, added[0])


def _cert_manager_would_drop(snapshot: Snapshot, secret: Secret, authority: x509.Certificate) -> Finding:
    reason = f"cert-manager would drop {authority.subject.rfc4514_string()}, which Secret {secret.name} trusts"
    advice = "Remove it from that ca.crt if no client's certificate is from it, or change to builtin, which keeps it."
    return not_changed(snapshot, reason, advice)


def _next_stage(snapshot: Snapshot, ssl: Secret, new: _NewIssuer) -> WriteSecret:
    secrets, reached = list(filter(None, map(snapshot.secret, snapshot.cluster.tls_secrets))), stage_of(snapshot, ssl)
    involved = [authority for authority in certificates(ssl, "ca.crt") if fingerprint(authority) in involved_in(ssl)]
    ladder = Ladder(new.authorities, [authority for authority in involved if authority not in new.authorities])
    for secret in secrets:
        rung = ladder.next_rung(secret, is_issued=True)
        if not reached or _has_another_writer(snapshot, secret) or (rung and rung.stage == "trust"):
            return _trust(snapshot, secret, ladder.trust(secret), new)
    rung = ladder.next_rung(ssl, is_issued=reached != "trust" and _is_issued(snapshot, ssl, new))
    if rung and rung.stage == "issue":
        return _issue(snapshot, ssl, rung, new)
    if _leaf_of(secrets[-1]) != _leaf_of(ssl):
        return _write(secrets[-1], "issue", _leaf_of(ssl), "the members show each other the new certificate")
    data = rung.data if rung else {"ca.crt": ssl.data["ca.crt"]}
    if new.staged:
        # cert-manager is to find its own bytes there.
        data = {"ca.crt": new.staged.data["ca.crt"]}
    return replace(_write(ssl, "drop", data, "drop the old CA"), annotations=stage_note(snapshot, "drop"))


def _has_another_writer(snapshot: Snapshot, secret: Secret) -> bool:
    return bool(secret.controller or CERT_MANAGER_LABEL in secret.labels or snapshot.certificate_for(secret.name))


def _is_issued(snapshot: Snapshot, ssl: Secret, new: _NewIssuer) -> bool:
    if new.staged:
        return _leaf_of(new.staged) == _leaf_of(ssl)
    leaf = pair(ssl, "tls")
    return bool(leaf and pki.chain_to([leaf.certificate], new.authorities)) and not why_reissue(snapshot, leaf)


def _leaf_of(secret: Secret) -> Data:
    return {key: secret.data.get(key, b"") for key in _LEAF_KEYS}


def _write(secret: Secret, stage: str, data: Data, reason: str) -> IssuerChangeWrite:
    return IssuerChangeWrite(
        Use.TLS, secret.name, secret, data, reason=reason, restarts=ROLLING_RESTART, undo=_UNDO, stage=stage
    )


def _trust(snapshot: Snapshot, secret: Secret, rung: Rung, new: _NewIssuer) -> WriteSecret:
    """Each Secret keeps to its own old CA: the operator's two have one name, and a verifier would confuse them."""
    annotations = dict.fromkeys(cert_manager_annotations(secret))
    annotations |= involved_note(secret, [*issuers_of(secret), *new.authorities])
    if secret.name == snapshot.cluster.ssl_secret:
        annotations |= stage_note(snapshot, "trust") | {ISSUED_BY_KEY: None}
    write = _write(secret, "trust", rung.data, f"take it over, and trust the new CA ({snapshot.asked.tls_issuer}) too")
    released = tuple(filter(None, [snapshot.certificate_for(secret.name)]))
    return replace(write, labels={CERT_MANAGER_LABEL: None}, annotations=annotations, owners=(), released=released)


def _issue(snapshot: Snapshot, ssl: Secret, rung: Rung, new: _NewIssuer) -> WriteSecret:
    data = rung.data
    write = _write(ssl, "issue", data, f"swap to a certificate from {snapshot.asked.tls_issuer}")
    note = stage_note(snapshot, "issue") | {ISSUED_BY_KEY: " ".join(map(fingerprint, new.authorities))}
    if new.staged:
        # With these, cert-manager later takes the Secret as it is, and issues no other.
        annotations = cert_manager_annotations(new.staged) | note
        return replace(write, data={**data, **_leaf_of(new.staged)}, labels={MANAGED_BY: None}, annotations=annotations)
    # The move to our CA answers a rotate-ca that had no effect until now.
    ca = snapshot.our_ca
    answered = snapshot.asked.rotate_ca or answered_request(snapshot, ssl, ca)
    return replace(
        write,
        recipe=new_leaf(snapshot, new.signer, pair(ssl, "tls")) if new.signer else None,
        labels=our_labels(snapshot),
        annotations=ssl_annotations(snapshot, answered, new.authorities) | note,
    )


def _finish(snapshot: Snapshot, ssl: Secret) -> Outcomes:
    cluster = snapshot.cluster
    internal = snapshot.ssl_internal if cluster.ssl_internal_secret != ssl.name else None
    if internal:
        yield from _retire_internal(snapshot, ssl, internal)
    elif snapshot.asked.tls_issuer != "builtin" and not snapshot.certificate_for(ssl.name):
        if write := members_request(snapshot, cluster.staged_ssl_secret, _staging_request(snapshot), ssl.name):
            yield _of_this_change(write)
    else:
        done = _write(ssl, "finish", {}, "the change of issuer is complete")
        yield replace(done, annotations=dict.fromkeys(NOTE_KEYS), restarts="none")


def _retire_internal(snapshot: Snapshot, ssl: Secret, internal: Secret) -> Outcomes:
    """mongod verifies clients against ssl-internal's CAs while it exists, and then against those of ssl."""
    trusted = certificates(ssl, "ca.crt")
    only_there = [ca for ca in added_for_clients(snapshot, internal) if ca not in trusted]
    deletion = DeleteSecret(
        internal,
        reason=f"the members use {ssl.name} alone from now on",
        restarts=ROLLING_RESTART,
        undo="none needed: the same certificate is in the ssl Secret",
    )
    if only_there and snapshot.asked.tls_issuer == "builtin":
        data = {"ca.crt": pki.to_pem([*trusted, *only_there])}
        yield _write(ssl, "finish", data, f"keep trusting the clients' CAs of {internal.name}")
    elif only_there:
        yield _cert_manager_would_drop(snapshot, internal, only_there[0])
    else:
        # A person is not told to do what a guard would refuse us.
        if snapshot.refusal(deletion) is None:
            message = f"The change of issuer ends by deleting Secret {internal.name}, which nobody would renew."
            advice, command = (
                "If we may not delete it, do so yourself:",
                snapshot.kubectl("delete secret", internal.name),
            )
            wait = pending(Code.CaRotationInProgress, internal.ref, message, advice, command)
            yield ca_waits.for_a_person(snapshot, wait)
        yield deletion


def former_issuer_left(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    for request in snapshot.source.objects(CERTIFICATE):
        ours = cluster.controls(request) or (
            our_ca.has_our_label(request) and name_of(request).startswith(f"{cluster.name}-reconciler-")
        )
        if ours and text(request, "spec", "secretName") == (name := retired_secret(request)):
            message = f"Certificate {name_of(request)} and Secret {name} are left from a change of issuer, and unused."
            command = snapshot.command(
                "kubectl", "delete", f"certificate/{name_of(request)}", f"secret/{name}", "-n", cluster.namespace
            )
            yield info(Code.LeftoverOldSecret, f"Secret/{name}", message, command=command)
    if staged := snapshot.secret(cluster.staged_ssl_secret):
        message = f"Secret {staged.name} is left from a change of issuer, and unused."
        yield info(Code.LeftoverOldSecret, staged.ref, message, command=snapshot.kubectl("delete secret", staged.name))


def note_answer(snapshot: Snapshot) -> Outcomes:
    """The note has a Secret to itself: anyone may replace the cluster, the ssl Secret or a Certificate."""
    cluster = snapshot.cluster
    ssl = snapshot.ssl
    if ssl is None or is_answered(snapshot) or not (stage_of(snapshot, ssl) or has_the_asked_issuer(snapshot, ssl)):
        return
    name = cluster.issuer_answer_secret
    base = snapshot.secret(name)
    if base and not base.made_by_us:
        yield not_changed(snapshot, f"Secret {name}, in which the change is to be noted, is not ours", "Rename it.")
        return
    yield WriteSecret(
        Use.UNCLAIMED,
        name,
        base,
        {},
        reason="note that change-issuer was acted on",
        undo="none needed",
        labels=our_labels(snapshot),
        annotations={ANSWER_KEY: snapshot.asked.tls_issuer},
    )
