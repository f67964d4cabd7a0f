"""The first certificate from our CA, what is noted to bring it back after a deletion, and the CAs' ConfigMap."""

from dataclasses import replace

from ..model.actions import WriteSecret
from ..model.annotations import Annotations
from ..model.checks import Outcomes
from ..model.snapshot import Snapshot
from ..psmdb.kinds import CONFIG_MAP
from ..psmdb.objects import name_of, text
from ..psmdb.references import Use
from ..psmdb.secret import Secret, revision
from ..psmdb.tls import has_rolled
from . import our_ca, pki
from .actions import WriteBundle, not_issued, our_labels, restarts
from .builtin import ssl_annotations, write_ca
from .ca_consent import answered_request
from .guards import not_ours, shared_tls_secret
from .leaf import leaf_recipe, may_maintain
from .notes import PODS_TRUST, SERVED_BY, PodsTrust
from .operator_faults import owner_conflict
from .our_ca import cas_in, certificates, serial


def issue_certificate(snapshot: Snapshot) -> Outcomes:
    ssl, ca = snapshot.ssl, snapshot.our_ca
    if ssl:
        if _is_in_the_way(snapshot, ssl) and _wanted(snapshot):
            yield shared_tls_secret(snapshot) or not_ours(snapshot, ssl.name)
        return
    trust = snapshot.recall(PODS_TRUST)
    was_ours = ca and (trust is None or trust.serials)
    if not (_wanted(snapshot) or (was_ours and snapshot.repairs_unasked)):
        return
    if ca is None:
        yield write_ca(snapshot, {}, "a CA for this cluster", new="ca")
    elif (signer := our_ca.pair(ca, "ca")) and ca.made_by_us:
        yield _create_ssl(snapshot, ca, signer)
    else:
        yield not_issued(snapshot, f"Secret {ca.name} holds no usable CA of ours", "Restore or delete it.")


def _is_in_the_way(snapshot: Snapshot, ssl: Secret) -> bool:
    """A Secret that another controller took over is left to it, as is a copy from the main site. Neither is a fault."""
    ours = our_ca.is_our_certificate(snapshot, ssl) or (ssl.made_by_us and our_ca.taken_over(snapshot, ssl))
    return not (ours or snapshot.cluster.unmanaged)


def _wanted(snapshot: Snapshot) -> bool:
    return bool(snapshot.asked.tls_issuer) or (snapshot.repairs_unasked and any(owner_conflict(snapshot)))


def _create_ssl(snapshot: Snapshot, ca: Secret, signer: pki.KeyPair) -> WriteSecret:
    name = snapshot.cluster.ssl_secret
    # In the middle of a rotation the pods may hold any of the three.
    authorities = [signer.certificate, *certificates(ca, "retired.crt", "next.crt")]
    bundle = [*authorities, *certificates(ca, our_ca.CLIENTS_CAS)]
    reason, answered = "a certificate that the operator counts as user-made", answered_request(snapshot)
    if snapshot.recall(SERVED_BY) not in (None, serial(signer.certificate)):
        reason = "a certificate from another CA than the last one; every client needs its ca.crt"
        # The rotate-ca value that allowed this starts no rotation beside it.
        answered = snapshot.asked.rotate_ca or answered
    return WriteSecret(
        Use.TLS,
        name,
        None,
        data={"ca.crt": pki.to_pem(bundle)},
        reason=reason,
        restarts=restarts(snapshot, Use.TLS),
        undo=snapshot.kubectl("delete secret", name),
        recipe=leaf_recipe(snapshot, signer, None),
        type="kubernetes.io/tls",
        labels=our_labels(snapshot),
        annotations=ssl_annotations(snapshot, answered, authorities),
    )


def tls_secret_shared(snapshot: Snapshot) -> Outcomes:
    """Clusters may well share a certificate that someone else supplies."""
    name = snapshot.cluster.ssl_secret
    if finding := shared_tls_secret(snapshot):
        asked = any(Annotations(cluster).tls_issuer for cluster in snapshot.view.using(name, Use.TLS))
        if asked or ((ssl := snapshot.secret(name)) and ssl.made_by_us and not our_ca.taken_over(snapshot, ssl)):
            yield finding


def note_pods_trust(snapshot: Snapshot) -> Outcomes:
    """While the ssl Secret can be compared with the pods, notes which of our CAs they trust."""
    ssl, ca = snapshot.ssl, snapshot.our_ca
    if ssl is None or ca is None:
        return
    if not our_ca.is_our_certificate(snapshot, ssl):
        yield PODS_TRUST.set_to(PodsTrust(serials=(), generations={}))
        return
    trusted = cas_in(ssl)
    serials = [serial(authority) for authority in certificates(ca, "ca.crt", "next.crt") if authority in trusted]
    expected = our_ca.pod_hashes(snapshot, ssl)
    if not all(has_rolled(workload, expected) for workload in snapshot.workloads_with_pods):
        if (earlier := snapshot.recall(PODS_TRUST)) is None:
            return
        # Each pod runs with what it had, or with this.
        serials = [number for number in serials if number in earlier.serials]
    generations = {name_of(workload): workload["metadata"]["generation"] for workload in snapshot.stateful_sets}
    yield PODS_TRUST.set_to(PodsTrust(serials=tuple(serials), generations=generations))


def note_authority(snapshot: Snapshot) -> Outcomes:
    """Once the ssl Secret is gone, nothing else tells which CA the clients have."""
    if (ssl := snapshot.ssl) is None:
        return
    if not our_ca.is_our_certificate(snapshot, ssl):
        yield SERVED_BY.set_to(None)
    elif in_use := our_ca.authority_in_use(ssl):
        yield SERVED_BY.set_to(serial(in_use))


def keep_clients_cas(snapshot: Snapshot) -> Outcomes:
    """A certificate that is issued after a deletion must trust the clients' CAs again, or x509 logins fail."""
    ssl, ca = snapshot.ssl, snapshot.our_ca
    if not (ssl and ca and may_maintain(snapshot) and our_ca.is_our_certificate(snapshot, ssl)):
        return
    ours = [*our_ca.put_by_us(ssl), *our_ca.all_our_cas(snapshot)]
    added = list(dict.fromkeys(authority for authority in cas_in(ssl) if authority not in ours))
    if added == certificates(ca, our_ca.CLIENTS_CAS):
        return
    write = write_ca(snapshot, {our_ca.CLIENTS_CAS: pki.to_pem(added)}, f"a copy of the CAs that {ssl.name} was given")
    # A CA Secret that someone else writes is no fault of a cluster that works.
    if snapshot.refusal(write) is None:
        yield replace(write, undo="none needed: no pod reads it", source_version=revision(ssl))


def publish_bundle(snapshot: Snapshot) -> Outcomes:
    name, ssl = snapshot.cluster.bundle_config_map, snapshot.ssl
    # Parsed and written again, so that a key which was pasted into ca.crt stays behind.
    bundle, published = pki.to_pem(cas_in(ssl)).decode(), snapshot.source.get(CONFIG_MAP, name)
    if bundle and text(published, "data", "ca.crt") != bundle:
        labels, reason = our_labels(snapshot), "publish-ca asks for it"
        yield WriteBundle(name, published, bundle, labels=labels, reason=reason, source_version=revision(ssl))
