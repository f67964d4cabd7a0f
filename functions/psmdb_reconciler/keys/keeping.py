"""Keeps the encryption key in a Secret that the volumes own, so that Kubernetes deletes it with the last of them."""

import hashlib

from ..model.actions import WriteSecret
from ..model.checks import Outcomes
from ..model.snapshot import Caller, Snapshot
from ..psmdb.keys import key_bytes
from ..psmdb.kinds import VOLUME_CLAIM
from ..psmdb.objects import MANAGED_BY, RECONCILER, Obj, items, name_of, text
from ..psmdb.references import Use
from .standing import RECORD_KEY, Fit, KeyRecord, KeyStanding, KeyState, standing_of, volume_id

# A supplier that makes a new key at each refresh must not fill the Secret.
_MOST_UNPROVEN_COPIES = 20
_IN_DOUBT = (KeyState.UNPROVEN, KeyState.REPLACED)


def keep_key(snapshot: Snapshot) -> Outcomes:
    standing = standing_of(snapshot)
    if not standing.volumes or standing.key is None:
        return
    # A person's fix writes only what cures a fault, or what that person asks for.
    if snapshot.caller.repairs and not (snapshot.caller is Caller.ACCEPT_KEY and standing.state in _IN_DOUBT):
        return
    write = keeping_write(standing)
    if snapshot.caller is Caller.ACCEPT_KEY or _is_news(standing, write):
        yield write


def keeping_write(standing: KeyStanding, *, also_keep: bool = False) -> WriteSecret:
    """With `also_keep`, the present key is kept even though it is the wrong one."""
    snapshot, kept, record = standing.snapshot, standing.kept, _record(standing)
    data = {}
    if snapshot.asked.keep_no_credentials:
        # Of any other key, ours may be the last copy.
        data = {entry: b"" for entry, copy in kept.copies.items() if key_bytes(copy) == standing.key}
    elif not standing.kept.holds(standing.value) and (also_keep or _is_worth_keeping(standing, record)):
        data = {kept.free_entry: standing.value}
    owners = _owners(standing)
    # The brake then counts only a write that has to be made again for the same key and the same volumes.
    content = hashlib.sha256(ascii((record.to_text(), sorted(data), owners)).encode()).hexdigest()
    return WriteSecret(
        Use.KEPT_KEYS,
        snapshot.cluster.kept_keys_secret,
        kept.secret,
        data=data,
        reason=_reason(snapshot, also_keep=also_keep),
        undo="none needed: no earlier key is removed",
        labels={MANAGED_BY: RECONCILER},
        annotations={RECORD_KEY: record.to_text()},
        owners=owners,
        source_version=content,
    )


def _reason(snapshot: Snapshot, *, also_keep: bool) -> str:
    name = snapshot.cluster.encryption_key_secret
    if snapshot.caller is Caller.ACCEPT_KEY:
        return f"you take the key in Secret {name} as the right one; if it is not, no mongod will start again"
    if also_keep:
        return f"the key in Secret {name} is about to be replaced"
    return f"the volumes need the key in Secret {name}"


def _record(standing: KeyStanding) -> KeyRecord:
    earlier, current = standing.kept.record, standing.fingerprint
    proven = standing.state == KeyState.PROVEN
    # A new volume gets whichever key is there when its mongod first starts, so it is not on record until then.
    opened = standing.volumes_with(Fit.OPENS)
    present = set(map(volume_id, standing.volumes))
    volumes = {volume: key for volume, key in earlier.volumes.items() if volume in present}
    volumes |= {volume_id(volume): current for volume in opened}
    unproven = current if standing.state in (KeyState.UNTRIED, KeyState.UNPROVEN) else earlier.unproven
    accepted = current if standing.snapshot.caller is Caller.ACCEPT_KEY else earlier.accepted
    return KeyRecord(
        salt=earlier.salt,
        volumes=dict(sorted(volumes.items())),
        unproven=None if proven else unproven,
        accepted=None if proven else accepted,
        since=standing.since if proven else earlier.since,
    )


def _is_worth_keeping(standing: KeyStanding, record: KeyRecord) -> bool:
    if standing.fingerprint in (*record.volumes.values(), record.accepted):
        return True
    return standing.fingerprint == record.unproven and len(standing.kept.copies) < _MOST_UNPROVEN_COPIES


def _owners(standing: KeyStanding) -> tuple[Obj, ...]:
    """No owners where data lies on a host's disk, since that outlasts the StatefulSet which stands for it."""
    if not all(name_of(volume).startswith("mongod-data-") for volume in standing.volumes):
        return ()
    return tuple(
        {"apiVersion": "v1", "kind": VOLUME_CLAIM.name, "name": name_of(claim), "uid": text(claim, "metadata", "uid")}
        for claim in sorted(standing.volumes, key=name_of)
    )


def _is_news(standing: KeyStanding, write: WriteSecret) -> bool:
    if write.data:
        return True
    if write.base is None:
        return bool(_record(standing).volumes)
    owned_by = {text(owner, "uid") for owner in items(write.base.raw, "metadata", "ownerReferences")}
    if owned_by != {owner["uid"] for owner in write.owners or ()}:
        return True
    return _record(standing).to_text() != standing.kept.record.to_text()
