"""What an action does to a cluster. It is worked out from the write itself, so no check can forget to say."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING

from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.custom_users import custom_users
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, KEYFILE_KEY
from psmdb_reconciler.psmdb.pmm import selected_keys
from psmdb_reconciler.psmdb.secret import Data, Secret, data_of
from psmdb_reconciler.psmdb.users import BACKUP, is_mongodb_key
from psmdb_reconciler.psmdb.versions import Feature

if TYPE_CHECKING:
    from psmdb_reconciler.model.actions import WriteSecret

_PEM_BODY = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]*)-----END")


class Effect(Enum):
    """What a write does beyond changing an object. Guards attach to these."""

    DROPS_KEY = auto()
    REMOVES_TRUST = auto()
    RESTARTS_MEMBERS = auto()
    RESTARTS_BACKUP_AGENT = auto()
    CHANGES_LOGIN = auto()


def effects_of_writing(snapshot: Snapshot, write: "WriteSecret") -> Iterator[Effect]:
    cluster, changed = snapshot.cluster, write.changed_keys
    before = data_of(write.base)
    if write.name in cluster.tls_secrets and changed:
        # The operator hashes these Secrets into the pod template.
        yield Effect.RESTARTS_MEMBERS
        if "ca.crt" in changed and _certificates(before) - _certificates(write.data):
            yield Effect.REMOVES_TRUST
    if write.name in (cluster.users_secret, cluster.internal_secret) and _changes_pmm_sidecar(snapshot, write):
        yield Effect.RESTARTS_MEMBERS
    if write.name == cluster.users_secret:
        yield from _of_new_passwords(snapshot, write)
    if any(user.secret == write.name and user.key in changed for user in custom_users(cluster)):
        yield Effect.CHANGES_LOGIN
    if any(before.get(key) for key in changed if holds_a_key(key)):
        yield Effect.DROPS_KEY


def effects_of_deleting(snapshot: Snapshot, secret: Secret) -> Iterator[Effect]:
    if secret.name in snapshot.cluster.tls_secrets:
        yield Effect.RESTARTS_MEMBERS
        yield Effect.REMOVES_TRUST
    if any(value for key, value in secret.data.items() if holds_a_key(key)):
        yield Effect.DROPS_KEY


def _of_new_passwords(snapshot: Snapshot, write: "WriteSecret") -> Iterator[Effect]:
    """The operator gives MongoDB whatever differs from the internal Secret."""
    recorded = data_of(snapshot.internal)
    replaced = {key for key in write.changed_keys if is_mongodb_key(key) and key in recorded}
    differing = {key for key in replaced if write.data.get(key) != recorded[key]}
    if differing:
        yield Effect.CHANGES_LOGIN
    if snapshot.cluster.ready and not differing.isdisjoint(BACKUP.keys):
        yield Effect.RESTARTS_BACKUP_AGENT


def _changes_pmm_sidecar(snapshot: Snapshot, write: "WriteSecret") -> bool:
    """The kind of credential in the internal Secret decides whether pods have the sidecar, and its variables."""
    # The operator makes an absent internal Secret anew, from the users Secret.
    source = snapshot.internal or snapshot.users
    if not snapshot.cluster.enabled("pmm") or source is None:
        return False
    recorded, pmm3 = source.data, snapshot.versions.has(Feature.PMM3)
    after = selected_keys({**recorded, **write.data}, pmm3_supported=pmm3)
    return after != selected_keys(recorded, pmm3_supported=pmm3)


def holds_a_key(entry_name: str) -> bool:
    """Whether a Secret's entry is an encryption key, one that we keep beside it, or a keyfile."""
    return entry_name.startswith(ENCRYPTION_KEY) or entry_name == KEYFILE_KEY


def _certificates(data: Data) -> set[bytes]:
    """Compared as text, so that only the tls function has to load cryptography."""
    return {b"".join(body.split()) for body in _PEM_BODY.findall(data.get("ca.crt", b""))}
