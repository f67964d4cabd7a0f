"""Reads the Lease by which rotations take turns, and the clusters that compete for them."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from ..clients.kube import Kube
from ..model.annotations import Annotations
from ..model.errors import GiveUp, Unreachable
from ..model.settings import Settings
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, LEASE, NAMESPACE
from ..psmdb.objects import text
from ..rotation.record import record_of, shown_on
from ..rotation.turns import HOLDERS_KEY, LEASE_NAME, Holder, Holders, Peer, ReadPeers, Seen, Turns, peer_of
from .live import ClusterSource, selected_namespaces

_PEERS_MAX_AGE = 5


def read_turns(kube: Kube, settings: Settings) -> Turns:
    try:
        lease = kube.get(LEASE, settings.lease_namespace, LEASE_NAME)
        holders = Holders.model_validate_json(text(lease, "metadata", "annotations", HOLDERS_KEY) or "{}").holders
    except GiveUp as error:
        raise Unreachable(str(error)) from None
    except ValidationError:
        raise Unreachable(f"Lease {LEASE_NAME} in {settings.lease_namespace} is garbled; delete it") from None
    return Turns(lease, tuple(_with_group(kube, settings, _look_at(kube, settings, holder)) for holder in holders))


def _with_group(kube: Kube, settings: Settings, seen: Seen) -> Seen:
    group = _group_in(kube, settings, seen.holder.namespace)
    return seen._replace(group=seen.holder.group if group is None else group)


def _look_at(kube: Kube, settings: Settings, holder: Holder) -> Seen:
    source = ClusterSource(kube, holder.namespace)
    try:
        if (cluster := source.cluster(holder.name)) is None or cluster.uid != holder.uid or cluster.terminating:
            return Seen(holder)
        secret = source.secret(cluster.rotation_secret)
    except GiveUp:
        return Seen(holder, unseen=True)
    rotation = next((one for one in record_of(cluster, secret).all if one.id == holder.rotation), None)
    if rotation is None:
        return Seen(holder)
    mode = Annotations(cluster).mode or settings.default_mode
    driven = settings.covers(cluster.namespace) and mode != "disabled"
    return Seen(holder, rotation, cluster.state, unseen=not driven)


class _Listing(NamedTuple):
    lease_version: str | None
    at: datetime
    ended: float
    peers: tuple[Peer, ...]

    def answers(self, request: ReadPeers) -> bool:
        recent = time.monotonic() - self.ended < _PEERS_MAX_AGE and self.at >= (request.not_before or self.at)
        return recent and request.lease_version in (None, self.lease_version)


# A sweep asks for each cluster that waits, and one listing of the fleet must serve them all.
_listings: WeakKeyDictionary[Kube, _Listing] = WeakKeyDictionary()
_listing_lock = threading.Lock()


def read_peers(kube: Kube, settings: Settings, request: ReadPeers, now: datetime) -> tuple[Peer, ...]:
    with _listing_lock:
        last = _listings.get(kube)
        if last is None or not last.answers(request):
            try:
                peers = _peers(kube, settings, now)
            except GiveUp as error:
                raise Unreachable(str(error)) from None
            last = _listings[kube] = _Listing(request.lease_version, now, time.monotonic(), peers)
        return last.peers


def _fleet(kube: Kube, settings: Settings) -> Iterator[Cluster]:
    if not (settings.namespaces or settings.namespace_selector):
        yield from map(Cluster, kube.each(CLUSTER, None, metadata_only=True))
        return
    for namespace in settings.namespaces or selected_namespaces(kube, settings.namespace_selector):
        # A namespace that has lost its Roles rotates nothing, and must not stop the others.
        with suppress(GiveUp):
            yield from map(Cluster, kube.each(CLUSTER, namespace, metadata_only=True))


def _peers(kube: Kube, settings: Settings, now: datetime) -> tuple[Peer, ...]:
    """Groups and pauses cost a read for each namespace, so they are read only for those who can hold up another."""
    found = (peer_of(cluster, shown_on(cluster), settings, now) for cluster in _fleet(kube, settings))
    peers = list(filter(None, found))
    lowest = min((peer.priority for peer in peers), default=0)
    group_in, paused_in = cache(partial(_group_in, kube, settings)), cache(partial(_paused_in, kube))
    completed = []
    for peer in peers:
        is_canary = peer.priority > lowest
        group = group_in(peer.namespace) if is_canary or peer.pending or peer.halts else None
        paused = is_canary and peer.pending and peer.name in paused_in(peer.namespace)
        completed.append(peer._replace(group=group, stuck=peer.stuck or paused))
    return tuple(completed)


def _group_in(kube: Kube, settings: Settings, namespace: str) -> str | None:
    if not settings.rotation_group_label:
        return ""
    try:
        return text(kube.get(NAMESPACE, None, namespace), "metadata", "labels", settings.rotation_group_label)
    except GiveUp:
        return None


def _paused_in(kube: Kube, namespace: str) -> set[str]:
    try:
        return {cluster.name for cluster in map(Cluster, kube.each(CLUSTER, namespace)) if cluster.paused}
    except GiveUp:
        return set()
