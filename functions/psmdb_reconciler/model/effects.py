"""What an action does to a cluster. It is worked out from the write itself, so no check can forget to say."""

import re
from collections.abc import Iterator
from typing import assert_never

from psmdb_reconciler.model.actions import (
    DeleteSecret,
    Effect,
    Nudge,
    Repair,
    RestartSidecars,
    RotationWrite,
    SetCustomPassword,
    SetLogin,
    SetLogins,
    SetPassword,
    WriteBundle,
    WriteCertificate,
    WriteSecret,
)
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.custom_users import custom_users
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY, KEYFILE_KEY
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.pmm import selected_keys
from psmdb_reconciler.psmdb.pods import BACKUP_AGENT
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.users import BACKUP, is_mongodb_key
from psmdb_reconciler.psmdb.versions import Feature

_PEM_BODY = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]*)-----END")


def effects_of(snapshot: Snapshot, action: Repair | SetPassword) -> frozenset[Effect]:
    return frozenset(_effects(snapshot, action))


def _effects(snapshot: Snapshot, action: Repair | SetPassword) -> Iterator[Effect]:
    match action:
        case WriteSecret():
            yield from _of_secret_write(snapshot, action)
        case DeleteSecret():
            yield from _of_deletion(snapshot, action)
        case WriteCertificate():
            spec = {**(action.base or {}).get("spec", {}), **action.obj["spec"]}
            if text(spec, "secretName") in snapshot.cluster.tls_secrets:
                yield Effect.RESTARTS_MEMBERS
        case SetLogin() | SetCustomPassword() | SetLogins():
            yield Effect.CHANGES_LOGIN
        case RestartSidecars():
            if any(container.name == BACKUP_AGENT for container in action.containers):
                yield Effect.RESTARTS_BACKUP_AGENT
        case RotationWrite():
            yield from action.effects
        case Nudge() | WriteBundle():
            return
        case _:
            assert_never(action)


def _of_secret_write(snapshot: Snapshot, write: WriteSecret) -> Iterator[Effect]:
    cluster = snapshot.cluster
    before = write.base.data if write.base else {}
    changed = changed_keys(write)
    if write.name in cluster.tls_secrets and changed:
        # The operator hashes these Secrets into the pod template.
        yield Effect.RESTARTS_MEMBERS
    if write.name in cluster.tls_secrets and "ca.crt" in changed and _certificates(before) - _certificates(write.data):
        yield Effect.REMOVES_TRUST
    if write.name in (cluster.users_secret, cluster.internal_secret) and _changes_pmm_sidecar(snapshot, write):
        yield Effect.RESTARTS_MEMBERS
    if write.name == cluster.users_secret:
        yield from _of_new_passwords(snapshot, write)
    if any(user.secret == write.name and user.key in changed for user in custom_users(cluster)):
        yield Effect.CHANGES_LOGIN
    if any(before.get(key) for key in changed if holds_a_key(key)):
        yield Effect.DROPS_KEY


def _of_deletion(snapshot: Snapshot, deletion: DeleteSecret) -> Iterator[Effect]:
    if deletion.base.name in snapshot.cluster.tls_secrets:
        yield Effect.RESTARTS_MEMBERS
        yield Effect.REMOVES_TRUST
    if any(value for key, value in deletion.base.data.items() if holds_a_key(key)):
        yield Effect.DROPS_KEY


def _of_new_passwords(snapshot: Snapshot, write: WriteSecret) -> Iterator[Effect]:
    """The operator gives MongoDB whatever differs from the internal Secret."""
    recorded = snapshot.internal.data if snapshot.internal else {}
    replaced = {key for key in changed_keys(write) if is_mongodb_key(key) and key in recorded}
    differing = {key for key in replaced if write.data.get(key) != recorded[key]}
    if differing:
        yield Effect.CHANGES_LOGIN
    if snapshot.cluster.ready and not differing.isdisjoint(BACKUP.keys):
        yield Effect.RESTARTS_BACKUP_AGENT


def _changes_pmm_sidecar(snapshot: Snapshot, write: WriteSecret) -> bool:
    """The kind of credential in the internal Secret decides whether pods have the sidecar, and its variables."""
    # The operator makes an absent internal Secret anew, from the users Secret.
    source = snapshot.internal or snapshot.users
    if not snapshot.cluster.enabled("pmm") or source is None:
        return False
    recorded, pmm3 = source.data, snapshot.versions.has(Feature.PMM3)
    after = selected_keys({**recorded, **write.data}, pmm3_supported=pmm3)
    return after != selected_keys(recorded, pmm3_supported=pmm3)


def changed_keys(write: WriteSecret) -> set[str]:
    before = write.base.data if write.base else {}
    random = write.recipe.keys if write.recipe else ()
    return {key for key, value in write.data.items() if before.get(key) != value}.union(random)


def holds_a_key(entry_name: str) -> bool:
    """Whether a Secret's entry is an encryption key, one that we keep beside it, or a keyfile."""
    return entry_name.startswith(ENCRYPTION_KEY) or entry_name == KEYFILE_KEY


def _certificates(data: Data) -> set[bytes]:
    """Compared as text, so that only the tls function has to load cryptography."""
    return {b"".join(body.split()) for body in _PEM_BODY.findall(data.get("ca.crt", b""))}
