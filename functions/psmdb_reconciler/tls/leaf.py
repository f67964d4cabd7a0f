"""What a certificate of ours should say, and when it no longer does."""

from collections.abc import Iterable
from datetime import timedelta

import durationpy

from psmdb_reconciler.model.annotations import is_host
from psmdb_reconciler.model.our_ca import NewLeaf
from psmdb_reconciler.model.pki import CA_LIFE, KeyPair, names_of, renewal_time, uncovered
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import MANAGED_BY, PREFIX, RECONCILER, Obj, text
from psmdb_reconciler.psmdb.tls import names_in_use, operator_names

ROLLING_RESTART = "every mongod and mongos pod, one at a time"
_DEFAULT_LIFE = timedelta(days=365)


def our_labels(snapshot: Snapshot) -> Obj:
    return {MANAGED_BY: RECONCILER, PREFIX + "cluster": snapshot.cluster.name[:63]}


def needed_names(snapshot: Snapshot) -> list[str]:
    return [*names_in_use(snapshot.cluster), *snapshot.asked.tls_extra_names]


def wanted_names(snapshot: Snapshot, current: Iterable[str] = ()) -> list[str]:
    names = list(dict.fromkeys(operator_names(snapshot.cluster, snapshot.versions)))
    # A slip in the annotation must not cost clients the names that they use.
    garbled = snapshot.cluster.annotation("tls-extra-names") and not snapshot.asked.tls_extra_names
    more = [*needed_names(snapshot), *(current if garbled else ())]
    return [name for name in names + uncovered(more, names) if is_host(name)]


def _life(snapshot: Snapshot) -> timedelta:
    try:
        life: timedelta = durationpy.from_str(text(snapshot.cluster.spec, "tls", "certValidityDuration") or "0")
    except (ValueError, OverflowError):
        return _DEFAULT_LIFE
    return min(max(life, timedelta(hours=1)), CA_LIFE / 3) if life else _DEFAULT_LIFE


def new_leaf(snapshot: Snapshot, signer: KeyPair, replaced: KeyPair | None) -> NewLeaf:
    names = wanted_names(snapshot, names_of(replaced.certificate) if replaced else ())
    return NewLeaf(signer, snapshot.cluster.name, tuple(names), _life(snapshot))


def why_reissue(snapshot: Snapshot, leaf: KeyPair | None) -> str:
    if leaf is None:
        return "the certificate or its key is unusable"
    if snapshot.now >= renewal_time(leaf.certificate):
        return "two thirds of the certificate's life have passed"
    if uncovered(wanted_names(snapshot), names_of(leaf.certificate)):
        return "the cluster has names that the certificate lacks"
    return ""
