"""No last copy of a key is dropped, no member restarts without its keys, and a key that is put back harms no volume."""

from collections.abc import Iterator

from ..model import ownership
from ..model.actions import Action, DeleteSecret, WriteSecret, holds_a_key
from ..model.findings import Code, Finding, blocked
from ..model.snapshot import Caller, Snapshot
from ..psmdb.keys import ENCRYPTION_KEY, KEYFILE_KEY, encrypted_replica_sets, key_bytes, keyfile_fault
from ..psmdb.references import Use
from ..psmdb.secret import data_of
from ..suppliers.deployers import deployer_of
from .keyfile import KeyfileState, keyfile_state
from .standing import RECORD_KEY, Fit, KeyRecord, KeyStanding, KeyState, standing_of

# These apply their repository again within minutes. Helm and Terraform do so only when a person runs them.
_RESTLESS_DEPLOYERS = ("Argo CD", "Flux")


def against_dropping_a_key(snapshot: Snapshot, action: WriteSecret | DeleteSecret) -> Iterator[Finding]:
    before, standing = data_of(action.base), standing_of(snapshot)
    in_our_secret = action.ref == f"Secret/{snapshot.cluster.kept_keys_secret}"
    for entry in filter(holds_a_key, action.changed_keys if isinstance(action, WriteSecret) else before):
        value = before.get(entry, b"")
        if entry == KEYFILE_KEY:
            has_to_stay = bool(value)
        elif in_our_secret:
            has_to_stay = not (snapshot.asked.keep_no_credentials and key_bytes(value) == standing.key)
        else:
            has_to_stay = key_bytes(value) is not None and not standing.kept.holds(value)
        if value and has_to_stay:
            message = f"Not done, since {entry} may be the last copy of a key: {action.describe()}."
            yield blocked(Code.WriteDeferred, action.ref, message, "Save that key, and remove it yourself.")


def against_restarting_members(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    cluster = snapshot.cluster
    if not snapshot.workloads_with_pods:
        return
    if encrypted_replica_sets(cluster):
        standing = standing_of(snapshot)
        if standing.state in (KeyState.LOST, KeyState.REPLACED, KeyState.UNPROVEN):
            yield action.risks_a_member(f"Secret {standing.name} is not known to hold the volumes' key")
        if standing.volumes and standing.key is None:
            yield action.risks_a_member(f"Secret {standing.name} holds no valid key")
    if cluster.uses_keyfile:
        if keyfile_state(snapshot) in (KeyfileState.LOST, KeyfileState.REPLACED):
            yield action.risks_a_member(f"Secret {cluster.keyfile_secret} does not hold the members' keyfile")
        keyfile = snapshot.secret(cluster.keyfile_secret)
        if keyfile and keyfile_fault(keyfile.data.get(KEYFILE_KEY, b"")):
            yield action.risks_a_member(f"Secret {cluster.keyfile_secret} holds no valid keyfile")


def against_keeping(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    if write.base and not write.base.made_by_us:
        message = f"Secret {write.name} exists and is not ours, so the encryption key was not kept."
        yield blocked(Code.SecretOwnedElsewhere, write.ref, message, "Give that Secret another name.")
    if _records_another_key(snapshot, write):
        message = f"The key in Secret {snapshot.cluster.encryption_key_secret} has changed since it was judged."
        yield write.held_back(message)
    if snapshot.caller is Caller.ACCEPT_KEY and (contradiction := standing_of(snapshot).contradiction):
        message = f"The key in Secret {snapshot.cluster.encryption_key_secret} is not accepted, since {contradiction}."
        yield blocked(Code.WriteDeferred, write.ref, message, "Put the original back; see docs/guides/keys.md.")


def _records_another_key(snapshot: Snapshot, write: WriteSecret) -> bool:
    """That a mongod has started says nothing of a key that was replaced between the two reads."""
    if RECORD_KEY not in write.annotations:
        return False
    standing = standing_of(snapshot)
    record = KeyRecord.model_validate_json(write.annotations[RECORD_KEY])
    added = record.volumes.items() - standing.kept.record.volumes.items()
    return any(key != standing.fingerprint for _, key in added)


def against_putting_back(snapshot: Snapshot, write: WriteSecret) -> Iterator[Finding]:
    """For any key that is written to a cluster's key Secret. A random one has the guard against generating."""
    if write.recipe:
        return
    standing = standing_of(snapshot)
    original = standing.kept.copies.get(standing.original_entry or "")
    if standing.state not in (KeyState.LOST, KeyState.REPLACED) or write.data != {ENCRYPTION_KEY: original}:
        yield _not_put_back(write, "the volumes are not known to need it", "Please report this.")
    yield from ownership.refusals(snapshot, write.name, Use.KEY, keys=[ENCRYPTION_KEY])
    if write.base is None and snapshot.view.using(write.name, Use.USERS):
        # The operator would fill such a Secret with random passwords.
        yield _not_put_back(write, f"Secret {write.name} holds the passwords too", "Put the whole Secret back.")
    if write.base and write.base.immutable:
        yield _not_put_back(write, f"Secret {write.name} is immutable", "Make it again, with that key.")
    if write.base and (deployer := deployer_of(write.base)) in _RESTLESS_DEPLOYERS:
        yield _not_put_back(write, f"{deployer} would undo that", "Put it back at its source.")
    yield from _against_replacing_a_needed_key(standing, write)


def _against_replacing_a_needed_key(standing: KeyStanding, write: WriteSecret) -> Iterator[Finding]:
    snapshot = standing.snapshot
    for other in snapshot.with_others_using(write.name, Use.KEY)[1:]:
        if standing_of(other).volumes_with(Fit.OPENS, Fit.OLDER, Fit.ACCEPTED, Fit.UNKNOWN):
            reason = f"the volumes of {other.cluster.name} may need the present one"
            yield _not_put_back(write, reason, "Give each cluster a key Secret of its own.")
    if standing.volumes_with(Fit.OPENS, Fit.OLDER) and not snapshot.caller.repairs:
        yield _not_put_back(write, "a newer volume needs the present one", "See docs/guides/keys.md, and then run fix.")
    if standing.key is None:
        return
    if snapshot.asked.keep_no_credentials and not standing.kept.holds(standing.value):
        yield _not_put_back(write, "the present one may not be kept first", "Remove psmdb-reconciler/keep-credentials.")
    is_supplied = write.base and not write.base.write_of(ENCRYPTION_KEY).by_operator
    if is_supplied and (restore := snapshot.running_restore):
        message = f"The key is not put back until {restore} has finished, which may need the present one."
        yield write.held_back(message)


def _not_put_back(write: WriteSecret, reason: str, advice: str) -> Finding:
    return blocked(Code.WriteDeferred, write.ref, f"The key is not put back, since {reason}.", advice)
