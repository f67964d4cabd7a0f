"""Our own CA: the first certificate, its renewal, and the CA's rotation.

A rotation's stage is read from the two Secrets alone, so no crash or lost annotation can confuse it.
The CA Secret holds the signer (ca.*), its successor while trust in that spreads (next.*), and
the certificates to be distrusted at the end (retired.crt). A key that is not in use is empty.
"""

from psmdb_reconciler.model import pki
from psmdb_reconciler.model.decision import Decision, WriteSecret, report
from psmdb_reconciler.model.findings import Code, blocked, pending, warning
from psmdb_reconciler.model.pki import KeyPair
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import PREFIX, name_of
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.psmdb.tls import has_rolled, ssl_hash
from psmdb_reconciler.suppliers import marked_owner
from psmdb_reconciler.tls.plan import (
    ROLLING_RESTART,
    first_issue_obstacle,
    leaf_life,
    not_issued,
    our_labels,
    wanted_names,
)

_ROTATED_FOR = PREFIX + "rotated-for"


def _pair(secret: Secret | None, stem: str) -> KeyPair | None:
    data = secret.data if secret else {}
    return KeyPair.load(data.get(f"{stem}.crt", b""), data.get(f"{stem}.key", b""))


def _entries(stem: str, pair: KeyPair | None) -> dict[str, bytes]:
    return {
        f"{stem}.crt": pair.certificate_pem if pair else b"",
        f"{stem}.key": pair.key_pem if pair else b"",
    }


def _leaf(snapshot: Snapshot, signer: KeyPair) -> dict[str, bytes]:
    leaf = pki.new_leaf(signer, snapshot.cluster.name, wanted_names(snapshot), snapshot.now, leaf_life(snapshot))
    return _entries("tls", leaf)


def _write_ca(snapshot: Snapshot, data: Data, reason: str, *, answers_request: bool = False) -> Decision:
    name, token = snapshot.cluster.our_ca_secret, snapshot.asked.rotate_ca
    base = snapshot.secret(name)
    write = WriteSecret(
        name,
        base,
        data,
        reason,
        undo="none: let the rotation finish" if base else snapshot.kubectl("delete", "secret", name),
        labels=our_labels(snapshot),
        annotations={_ROTATED_FOR: token} if answers_request and token else {},
    )
    return Decision(actions=[write])


def _write_ssl(ssl: Secret, data: Data, reason: str) -> Decision:
    undo = "none needed: the pods trust the certificate before and after"
    return Decision(actions=[WriteSecret(ssl.name, ssl, data, reason, ROLLING_RESTART, undo)])


def issue(snapshot: Snapshot) -> Decision:
    cluster = snapshot.cluster
    ca = snapshot.secret(cluster.our_ca_secret)
    signer = _pair(ca, "ca")
    if obstacle := first_issue_obstacle(snapshot, trust_is_kept=signer is not None):
        return report(obstacle)
    if ca and not (signer and ca.made_by_us):
        return report(not_issued(snapshot, f"Secret {ca.name} holds no usable CA of ours", "Restore or delete it."))
    decision = Decision()
    if signer is None:
        signer = pki.new_authority(cluster.name, snapshot.now)
        decision = _write_ca(snapshot, _entries("ca", signer), "a CA for this cluster", answers_request=True)
    # In the middle of a rotation the pods may hold any of the three.
    others = [pki.load_certificates(ca.data.get(key, b"")) if ca else [] for key in ("retired.crt", "next.crt")]
    write = WriteSecret(
        cluster.ssl_secret,
        None,
        {"ca.crt": pki.to_pem([*others[0], signer.certificate, *others[1]]), **_leaf(snapshot, signer)},
        "a certificate that the operator counts as user-made",
        ROLLING_RESTART if snapshot.stateful_sets else "none: the pods start for the first time",
        snapshot.kubectl("delete", "secret", cluster.ssl_secret),
        "kubernetes.io/tls",
        our_labels(snapshot),
    )
    return decision + Decision(actions=[write])


def maintain(snapshot: Snapshot, ssl: Secret) -> Decision:
    """Findings always; writes only where this cluster lets us repair."""
    if marked_owner(ssl) or snapshot.cluster.controls(ssl.raw):
        return Decision()
    allowed = snapshot.repairs_unasked or bool(snapshot.asked.tls_issuer or snapshot.asked.rotate_ca)
    ca = snapshot.secret(snapshot.cluster.our_ca_secret)
    signer, successor, leaf = _pair(ca, "ca"), _pair(ca, "next"), _pair(ssl, "tls")
    trusted = pki.load_certificates(ssl.data.get("ca.crt", b""))
    needs_leaf = _why_reissue(snapshot, leaf)
    token = snapshot.asked.rotate_ca
    asked_to_rotate = bool(token) and token != (ca.annotations.get(_ROTATED_FOR) if ca else None)

    if ca is None or signer is None:
        if allowed and ca is None and (needs_leaf or asked_to_rotate):
            data = _entries("ca", pki.new_authority(snapshot.cluster.name, snapshot.now))
            data["retired.crt"] = pki.to_pem(trusted)
            return _write_ca(snapshot, data, "a successor to the CA that was lost", answers_request=True)
        name = snapshot.cluster.our_ca_secret
        message = f"Secret {name}, which holds the CA of {ssl.name}, is {'unusable' if ca else 'gone'}."
        fix = "Restore it. Without it, the next renewal rotates to a new CA in stages."
        return report((blocked if ca else warning)(Code.CertificateNotIssued, f"Secret/{name}", message, fix))

    retired = [each for each in pki.load_certificates(ca.data.get("retired.crt", b"")) if each != signer.certificate]
    own_leaf = leaf is not None and pki.signed_by(leaf.certificate, signer.certificate)
    to_trust = [pair.certificate for pair in (signer, successor) if pair and pair.certificate not in trusted]
    rotating = bool(successor or retired or (leaf and not own_leaf))
    if not allowed:
        return _rotation_waits(ssl, f"nothing may continue it in mode {snapshot.mode}") if rotating else Decision()
    if to_trust:
        return _write_ssl(ssl, {"ca.crt": pki.to_pem(trusted + to_trust)}, "trust the new CA beside the old")
    if needs_leaf and (own_leaf or not rotating):
        return _write_ssl(ssl, _leaf(snapshot, signer), needs_leaf)
    if not rotating:
        if asked_to_rotate or snapshot.now >= pki.renewal_time(signer.certificate):
            data = _entries("next", pki.new_authority(snapshot.cluster.name, snapshot.now))
            return _write_ca(snapshot, data, "begin the CA's rotation", answers_request=True)
        return Decision()

    expected = ssl_hash(ssl.data)
    if behind := [name_of(obj) for obj in snapshot.stateful_sets if not has_rolled(obj, expected)]:
        return _rotation_waits(ssl, f"StatefulSet {', '.join(behind)} has not finished rolling to {ssl.name}")
    if successor:
        data = _entries("ca", successor) | _entries("next", None)
        data["retired.crt"] = pki.to_pem([*retired, signer.certificate])
        return _write_ca(snapshot, data, "every pod trusts the new CA, which signs from now on")
    if not own_leaf:
        return _write_ssl(ssl, _leaf(snapshot, signer), "swap to a certificate from the new CA")
    if any(each in retired for each in trusted):
        return _write_ssl(ssl, {"ca.crt": pki.to_pem(c for c in trusted if c not in retired)}, "drop the old CA")
    return _write_ca(snapshot, {"retired.crt": b""}, "the CA's rotation is complete")


def _why_reissue(snapshot: Snapshot, leaf: KeyPair | None) -> str:
    if leaf is None:
        return "the certificate or its key is unusable"
    if snapshot.now >= pki.renewal_time(leaf.certificate):
        return "two thirds of the certificate's life have passed"
    if pki.uncovered(wanted_names(snapshot), pki.names_of(leaf.certificate)):
        return "the cluster has names that the certificate lacks"
    return ""


def _rotation_waits(ssl: Secret, reason: str) -> Decision:
    fix = f"Give clients the current ca.crt of {ssl.name}."
    return report(pending(Code.CaRotationInProgress, ssl.ref, f"The CA is being rotated: {reason}.", fix))
