"""What a certificate of ours should say, when it no longer does, and whether we may then replace it."""

from collections.abc import Collection, Iterable
from datetime import timedelta

import durationpy

from ..model.annotations import is_host
from ..model.migrations import may_lack_member_hosts
from ..model.snapshot import Snapshot
from ..psmdb.hosts import entry_hosts, member_hosts, other_hosts, reported_hosts
from ..psmdb.objects import PREFIX, Obj, mapping, text
from ..psmdb.tls import operator_names
from . import our_ca
from .notes import HOSTS_DEFERRED
from .pki import CA_LIFE, KeyPair, names_of, renewal_time, uncovered

HAS_MEMBER_HOSTS = PREFIX + "has-member-hosts"
_DEFAULT_LIFE = timedelta(days=365)


def needed_names(snapshot: Snapshot) -> list[str]:
    return [*member_hosts(snapshot.cluster), *entry_hosts(snapshot.cluster), *snapshot.asked.tls_extra_names]


def wanted_names(snapshot: Snapshot, current: Iterable[str] = ()) -> list[str]:
    names = list(dict.fromkeys(operator_names(snapshot.cluster, snapshot.versions)))
    # A slip in the annotation must not cost clients the names that they use.
    garbled = snapshot.cluster.annotation("tls-extra-names") and not snapshot.asked.tls_extra_names
    # A reported host is kept but never added: a node's address changes with the very restart that this would cause.
    dialled = reported_hosts(snapshot.cluster)
    kept = [name for name in current if garbled or name in dialled]
    more = [*needed_names(snapshot), *other_hosts(snapshot.cluster), *kept]
    return [name for name in names + uncovered(more, names) if is_host(name)]


def names_can_wait(snapshot: Snapshot, current: Collection[str]) -> list[str]:
    """Missing names that come with scaling and that nothing in the cluster verifies. They are worth no restart."""
    cluster = snapshot.cluster
    in_mesh = text(cluster.spec, "clusterServiceDNSMode") == "ServiceMesh" and not cluster.verifies_hosts
    optional = {*other_hosts(cluster), *(member_hosts(cluster) if in_mesh else ())}
    optional -= set(snapshot.asked.tls_extra_names)
    return [] if snapshot.caller.repairs else uncovered(optional, current)


def names_asked_of(request: Obj | None) -> list[str]:
    return [name for key in ("dnsNames", "ipAddresses") for name in mapping(request, "spec").get(key, ())]


def deferred_hosts(snapshot: Snapshot) -> list[str] | None:
    """Members' hosts that the first release left out. The cluster works without them, so an upgrade adds none.

    They are the ones that were missing when we first looked. None where the certificate cannot be of that release.
    """
    if (ssl := snapshot.ssl) is None:
        return None
    if snapshot.asked.tls_issuer in ("", "builtin"):
        if not (may_lack_member_hosts(ssl.raw) and our_ca.is_our_certificate(snapshot, ssl)):
            return None
        current = our_ca.names_in(ssl)
    else:
        request = snapshot.certificate_for(ssl.name)
        if not (request and our_ca.has_our_label(request) and may_lack_member_hosts(request)):
            return None
        current = names_asked_of(request)
    missing, noted = uncovered(member_hosts(snapshot.cluster), current), snapshot.recall(HOSTS_DEFERRED)
    if noted is None:
        return missing
    return [host for host in missing if host in noted.split()]


def hosts_can_wait(snapshot: Snapshot) -> set[str]:
    """Deferred hosts wait until the certificate is issued again for another reason, or a person runs fix."""
    if snapshot.caller.repairs or snapshot.cluster.verifies_hosts:
        return set()
    return set(deferred_hosts(snapshot) or ()) - set(snapshot.asked.tls_extra_names)


def life_of_leaves(snapshot: Snapshot) -> timedelta:
    try:
        life: timedelta = durationpy.from_str(text(snapshot.cluster.spec, "tls", "certValidityDuration") or "0")
    except (ValueError, OverflowError):
        return _DEFAULT_LIFE
    return min(max(life, timedelta(hours=1)), CA_LIFE / 3) if life else _DEFAULT_LIFE


def leaf_recipe(snapshot: Snapshot, signer: KeyPair, replaced: KeyPair | None) -> our_ca.NewLeaf:
    names = wanted_names(snapshot, names_of(replaced.certificate) if replaced else ())
    return our_ca.NewLeaf(signer, snapshot.cluster.name, tuple(names), life=life_of_leaves(snapshot))


def client_recipe(snapshot: Snapshot, signer: KeyPair) -> our_ca.NewLeaf:
    return our_ca.NewClientLeaf(signer, snapshot.cluster.name, (), life=life_of_leaves(snapshot))


def may_maintain(snapshot: Snapshot) -> bool:
    return snapshot.repairs_unasked or bool(snapshot.asked.tls_issuer or snapshot.asked.rotate_ca)


def renewal_key(snapshot: Snapshot, leaf: KeyPair | None) -> str:
    """A short-lived certificate is renewed often. This keeps the brake from taking that for a fight."""
    return our_ca.serial(leaf.certificate) if leaf and snapshot.now >= renewal_time(leaf.certificate) else ""


def why_renew(snapshot: Snapshot, leaf: KeyPair | None) -> str:
    if leaf is None:
        return "the certificate or its key is unusable"
    return "two thirds of the certificate's life have passed" if renewal_key(snapshot, leaf) else ""


def why_reissue(snapshot: Snapshot, leaf: KeyPair | None) -> str:
    names = names_of(leaf.certificate) if leaf else []
    lacks_names = set(uncovered(wanted_names(snapshot), names)) - set(names_can_wait(snapshot, names))
    lacks_names -= hosts_can_wait(snapshot)
    if reason := why_renew(snapshot, leaf):
        return reason
    return "the cluster has names that the certificate lacks" if lacks_names else ""
