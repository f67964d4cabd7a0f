"""Changes who issues the members' certificate, in three stages and with the cluster up, and tidies up afterwards."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from cryptography import x509

from ..model.actions import DeleteSecret, WriteSecret
from ..model.checks import Outcomes
from ..model.findings import Code, Finding, info, pending
from ..model.snapshot import Snapshot
from ..psmdb.kinds import CERTIFICATE
from ..psmdb.objects import MANAGED_BY, Obj, name_of, text
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret
from ..suppliers.cert_manager import CERT_MANAGER_LABEL, cert_manager_annotations, issuer_of
from . import ca_waits, our_ca, pki
from . import issuer_stages as stages
from .actions import ROLLING_RESTART, IssuerChangeWrite, RequestFromNewIssuer, our_labels, retired_secret
from .builtin import ssl_annotations, write_ca
from .ca_consent import answered_request, asks_anew
from .cert_manager import issuer_obstacle, members_request, not_yet_issued, request_named
from .issuer_guards import not_changed, obstacles
from .ladder import Ladder
from .leaf import leaf_recipe, wanted_names, why_reissue
from .operator_faults import is_the_operators
from .our_ca import cas_in, certificates, chain_in, has_our_label, pair
from .validity import faults_of, membership


class _NewIssuer(NamedTuple):
    """Our CA signs on the spot. cert-manager has issued to a Secret that nothing mounts."""

    authorities: list[x509.Certificate]
    signer: pki.KeyPair | None = None
    staged: Secret | None = None


def change_issuer(snapshot: Snapshot) -> Outcomes:
    if (ssl := snapshot.ssl) is None:
        return
    if obstacle := next(obstacles(snapshot), None):
        yield obstacle
    elif stages.stage_of(snapshot, ssl) == "drop":
        yield from _finish(snapshot, ssl)
    else:
        new = _prepare_our_ca(snapshot, ssl) if snapshot.asked.tls_issuer == "builtin" else _prepare_staged(snapshot)
        if isinstance(new, _NewIssuer):
            yield next(_misfits(snapshot, ssl, new), None) or _next_stage(snapshot, ssl, new)
        else:
            yield new


def _prepare_our_ca(snapshot: Snapshot, ssl: Secret) -> _NewIssuer | Finding | WriteSecret:
    ca = snapshot.our_ca
    if ca is None and stages.stage_of(snapshot, ssl) and not snapshot.caller.repairs:
        reason = f"Secret {snapshot.cluster.our_ca_secret}, whose CA the clients may have been given, is gone"
        advice = "Restore it. If it is lost, set rotate-ca-hold to trust, so that they can be given another. Then:"
        return not_changed(snapshot, reason, advice, command=snapshot.our_command("fix"))
    if ca is None:
        write = write_ca(snapshot, {}, "a CA for this cluster", new="ca")
        return IssuerChangeWrite(**vars(write), stage="prepare")
    signer = pair(ca, "ca")
    if signer is None or not ca.made_by_us or signer.certificate.not_valid_after_utc <= snapshot.now:
        return not_changed(snapshot, f"Secret {ca.name} holds no usable CA of ours", "Restore or delete it.")
    if _turns_back_with_a_request(snapshot, ssl, ca, signer):
        write = write_ca(snapshot, {}, "begin the CA's rotation", new="next")
        return IssuerChangeWrite(**vars(write), stage="prepare")
    # A rotation that was left halfway goes on afterwards, so the clients need its successor too.
    return _NewIssuer([signer.certificate, *certificates(ca, "next.crt")], signer)


def _turns_back_with_a_request(snapshot: Snapshot, ssl: Secret, ca: Secret, signer: pki.KeyPair) -> bool:
    """The members never left our CA, so the move alone would not answer a rotate-ca that asks for another."""
    if not asks_anew(snapshot) or certificates(ca, "next.crt"):
        return False
    is_unmoved = stages.stage_of(snapshot, ssl) not in ("issue", "drop")
    return is_unmoved and our_ca.authority_in_use(ssl) == signer.certificate


def _prepare_staged(snapshot: Snapshot) -> _NewIssuer | Finding | RequestFromNewIssuer:
    name, issuer = snapshot.cluster.staged_ssl_secret, snapshot.asked.tls_issuer
    request = request_named(snapshot, name) or {}
    if obstacle := issuer_obstacle(snapshot):
        return obstacle
    if write := _request_for(snapshot, name):
        return write
    staged = snapshot.secret(name)
    chain = chain_in(staged)
    expired = not chain or chain[0].not_valid_after_utc <= snapshot.now
    asked = [*map(str, request.get("spec", {}).get("dnsNames", ()))]
    if staged is None or expired or issuer_of(staged) != issuer or pki.uncovered(asked, pki.names_of(chain[0])):
        return not_yet_issued(snapshot, name, request)
    in_place = replace(staged, name=snapshot.cluster.ssl_secret, data={"tls.key": b"", **staged.data})
    if faults := list(faults_of(snapshot, in_place)):
        return not_changed(snapshot, f"in the certificate from {issuer}, {'; '.join(faults)}")
    return _NewIssuer(cas_in(staged), staged=staged)


def _request_for(snapshot: Snapshot, secret_name: str) -> RequestFromNewIssuer | None:
    """The write, if one is needed, that has the new issuer's Certificate issue to this Secret."""
    name = snapshot.cluster.staged_ssl_secret
    write = members_request(snapshot, request_named(snapshot, name), secret_name, new_name=name)
    return RequestFromNewIssuer(write.obj, write.base, reason=write.reason, undo=write.undo) if write else None


def _misfits(snapshot: Snapshot, ssl: Secret, new: _NewIssuer) -> Iterator[Finding]:
    """What would cut members or clients off, found before anything that they use is touched."""
    subject = membership(chain_in(new.staged)[0].subject if new.staged else pki.MEMBER_SUBJECT)
    for secret in our_ca.tls_secrets(snapshot):
        if our_ca.authority_in_use(secret) is None:
            yield not_changed(snapshot, f"the certificate in Secret {secret.name} does not chain to its ca.crt")
        elif not snapshot.cluster.uses_keyfile and membership(chain_in(secret)[0].subject) != subject:
            yield not_changed(snapshot, "the new certificate has another O, OU or DC, so members would refuse it")
    ours = ssl.made_by_us or has_our_label(snapshot.certificate_for(ssl.name))
    lost = pki.uncovered(our_ca.names_in(ssl), wanted_names(snapshot))
    if lost and not (ours or stages.involved_in(ssl) or is_the_operators(snapshot, ssl)):
        advice = "Add them to psmdb-reconciler/tls-extra-names."
        yield not_changed(snapshot, f"the new certificate would lack {', '.join(lost[:5])}", advice)
    if new.staged:
        for secret in our_ca.tls_secrets(snapshot):
            if dropped := _clients_cas_outside(snapshot, secret, new.authorities):
                yield _cert_manager_would_drop(snapshot, secret, dropped[0])


def _clients_cas_outside(snapshot: Snapshot, secret: Secret, bundle: list[x509.Certificate]) -> list[x509.Certificate]:
    return [ca for ca in stages.added_for_clients(snapshot, secret) if ca not in bundle]


def _cert_manager_would_drop(snapshot: Snapshot, secret: Secret, authority: x509.Certificate) -> Finding:
    reason = f"cert-manager would drop {authority.subject.rfc4514_string()}, which Secret {secret.name} trusts"
    advice = "Remove it from that ca.crt if no client's certificate is from it, or change to builtin, which keeps it."
    return not_changed(snapshot, reason, advice)


def _next_stage(snapshot: Snapshot, ssl: Secret, new: _NewIssuer) -> WriteSecret:
    secrets, reached = list(our_ca.tls_secrets(snapshot)), stages.stage_of(snapshot, ssl)
    old = [ca for ca in cas_in(ssl) if stages.fingerprint(ca) in stages.involved_in(ssl) and ca not in new.authorities]
    ladder = Ladder(new.authorities, old)
    for secret in secrets:
        if not reached or _has_another_writer(snapshot, secret) or not ladder.is_trusted_by(secret):
            return _trust(snapshot, secret, ladder)
    rung = ladder.next_rung(ssl, is_issued=reached != "trust" and _is_issued(snapshot, ssl, new))
    if rung and rung.stage == "issue":
        return _issue(snapshot, ssl, new, data=rung.data)
    if _leaf_of(secrets[-1]) != _leaf_of(ssl):
        return _write(secrets[-1], "issue", _leaf_of(ssl), reason="the members show each other the new certificate")
    data = rung.data if rung else {"ca.crt": ssl.data["ca.crt"]}
    if new.staged:
        # cert-manager is to find its own bytes there.
        data = {"ca.crt": new.staged.data["ca.crt"]}
    write = _write(ssl, "drop", data, reason="drop the old CA")
    return replace(write, annotations=stages.stage_marks(snapshot, "drop"))


def _has_another_writer(snapshot: Snapshot, secret: Secret) -> bool:
    return bool(secret.controller or CERT_MANAGER_LABEL in secret.labels or snapshot.certificate_for(secret.name))


def _is_issued(snapshot: Snapshot, ssl: Secret, new: _NewIssuer) -> bool:
    if new.staged:
        return _leaf_of(new.staged) == _leaf_of(ssl)
    leaf = pair(ssl, "tls")
    return bool(leaf and pki.chain_to([leaf.certificate], new.authorities)) and not why_reissue(snapshot, leaf)


def _leaf_of(secret: Secret) -> Data:
    return {key: secret.data.get(key, b"") for key in ("tls.crt", "tls.key")}


def _write(secret: Secret, stage: str, data: Data, *, reason: str) -> IssuerChangeWrite:
    undo = "name the former issuer in tls-issuer, which goes back by the same stages"
    return IssuerChangeWrite(
        Use.TLS, secret.name, secret, data=data, reason=reason, restarts=ROLLING_RESTART, undo=undo, stage=stage
    )


def _trust(snapshot: Snapshot, secret: Secret, ladder: Ladder) -> WriteSecret:
    """Each Secret keeps to its own old CA: the operator's two have one name, and a verifier would confuse them."""
    annotations = dict.fromkeys(cert_manager_annotations(secret))
    annotations |= stages.involved_marks(secret, [*stages.issuers_of(secret), *ladder.new])
    if secret.name == snapshot.cluster.ssl_secret:
        annotations |= stages.stage_marks(snapshot, "trust") | {stages.ISSUED_BY_KEY: None}
    reason = f"take it over, and trust the new CA ({snapshot.asked.tls_issuer}) too"
    write = _write(secret, "trust", ladder.trust(secret).data, reason=reason)
    released = tuple(filter(None, [snapshot.certificate_for(secret.name)]))
    return replace(write, labels={CERT_MANAGER_LABEL: None}, annotations=annotations, owners=(), released=released)


def _issue(snapshot: Snapshot, ssl: Secret, new: _NewIssuer, *, data: Data) -> WriteSecret:
    write = _write(ssl, "issue", data, reason=f"swap to a certificate from {snapshot.asked.tls_issuer}")
    marks = stages.stage_marks(snapshot, "issue")
    marks[stages.ISSUED_BY_KEY] = " ".join(map(stages.fingerprint, new.authorities))
    if new.staged:
        # With these, cert-manager later finds nothing wrong with the Secret when it takes it over.
        annotations = cert_manager_annotations(new.staged) | marks
        return replace(write, data={**data, **_leaf_of(new.staged)}, labels={MANAGED_BY: None}, annotations=annotations)
    # The move to our CA answers a rotate-ca that had no effect until now.
    answered = snapshot.asked.rotate_ca or answered_request(snapshot)
    recipe = leaf_recipe(snapshot, new.signer, pair(ssl, "tls")) if new.signer else None
    annotations = ssl_annotations(snapshot, answered, new.authorities) | marks
    return replace(write, recipe=recipe, labels=our_labels(snapshot), annotations=annotations)


def _finish(snapshot: Snapshot, ssl: Secret) -> Outcomes:
    internal = snapshot.ssl_internal if snapshot.cluster.ssl_internal_secret != ssl.name else None
    if internal:
        yield from _retire_internal(snapshot, ssl, internal)
    elif snapshot.asked.tls_issuer != "builtin" and not snapshot.certificate_for(ssl.name):
        if write := _request_for(snapshot, ssl.name):
            yield write
    else:
        done = _write(ssl, "finish", {}, reason="the change of issuer is complete")
        yield replace(done, annotations=dict.fromkeys(stages.MARK_KEYS), restarts="none")


def _retire_internal(snapshot: Snapshot, ssl: Secret, internal: Secret) -> Outcomes:
    """mongod verifies clients against ssl-internal's CAs while it exists, and then against those of ssl."""
    trusted = cas_in(ssl)
    only_there = _clients_cas_outside(snapshot, internal, trusted)
    reason = f"the members use {ssl.name} alone from now on"
    undo = "none needed: the same certificate is in the ssl Secret"
    deletion = DeleteSecret(internal, reason=reason, restarts=ROLLING_RESTART, undo=undo)
    if only_there and snapshot.asked.tls_issuer == "builtin":
        data = {"ca.crt": pki.to_pem([*trusted, *only_there])}
        yield _write(ssl, "finish", data, reason=f"keep trusting the clients' CAs of {internal.name}")
    elif only_there:
        yield _cert_manager_would_drop(snapshot, internal, only_there[0])
    else:
        # A person is not told to do what a guard would refuse us.
        if snapshot.refusal(deletion) is None:
            message = f"The change of issuer ends by deleting Secret {internal.name}, which nobody would renew."
            advice = "If we may not delete it, do so yourself:"
            command = snapshot.kubectl("delete secret", internal.name)
            wait = pending(Code.CaRotationInProgress, internal.ref, message, advice, command=command)
            yield ca_waits.for_a_person(snapshot, wait)
        yield deletion


def former_issuer_left(snapshot: Snapshot) -> Outcomes:
    cluster, claims_on = snapshot.cluster, snapshot.view.claims_on
    for request in snapshot.source.objects(CERTIFICATE):
        name, target = name_of(request), text(request, "spec", "secretName")
        if _was_set_aside(snapshot, request) and not claims_on(target):
            message = f"Certificate {name} and Secret {target} are left from a change of issuer, and unused."
            objects = f"certificate/{name}", f"secret/{target}"
            command = snapshot.command("kubectl", "delete", *objects, "--ignore-not-found", "-n", cluster.namespace)
            yield info(Code.LeftoverOldSecret, f"Secret/{target}", message, command=command)
    staged = snapshot.secret(cluster.staged_ssl_secret)
    if staged and not (snapshot.certificate_for(staged.name) or claims_on(staged.name)):
        message = f"Secret {staged.name} is left from a change of issuer, and unused."
        yield info(Code.LeftoverOldSecret, staged.ref, message, command=snapshot.kubectl("delete secret", staged.name))


def _was_set_aside(snapshot: Snapshot, request: Obj) -> bool:
    """Whether a change of issuer retired this Certificate, or made it and was then given up."""
    cluster, name, target = snapshot.cluster, name_of(request), text(request, "spec", "secretName")
    if target == retired_secret(request):
        return cluster.controls(request) or (has_our_label(request) and name.startswith(f"{cluster.name}-reconciler-"))
    return has_our_label(request) and target == name and name.rpartition("-")[0] == f"{cluster.name}-reconciler-ssl"


def note_answer(snapshot: Snapshot) -> Outcomes:
    """The note has a Secret to itself: anyone may replace the cluster, the ssl Secret or a Certificate."""
    ssl = snapshot.ssl
    if ssl is None or stages.is_answered(snapshot):
        return
    if not (stages.stage_of(snapshot, ssl) or stages.has_the_asked_issuer(snapshot, ssl)):
        return
    name = snapshot.cluster.issuer_answer_secret
    base = snapshot.secret(name)
    if base and not base.made_by_us:
        yield not_changed(snapshot, f"Secret {name}, in which the change is to be noted, is not ours", "Rename it.")
        return
    marks, reason = {stages.ANSWER_KEY: snapshot.asked.tls_issuer}, "note that change-issuer was acted on"
    yield WriteSecret(
        Use.UNCLAIMED, name, base, reason=reason, undo="none needed", labels=our_labels(snapshot), annotations=marks
    )
