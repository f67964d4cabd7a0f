"""Reports an encryption key that is lost, replaced or unproven, and puts the original back."""

from dataclasses import replace

from ..model.actions import WriteSecret
from ..model.checks import Outcomes
from ..model.errors import GiveUp
from ..model.findings import Code, Finding, blocked, invalid_value, unknown
from ..model.proofs import passed, untried
from ..model.snapshot import Caller, Snapshot
from ..psmdb.keys import ENCRYPTION_KEY, key_bytes
from ..psmdb.objects import Obj, name_of
from ..psmdb.references import Use
from ..psmdb.secret import UNDATED
from .guards import against_putting_back
from .keeping import keeping_write
from .protection import allowing_removal, is_known_protected
from .standing import KNOWN_KEY, Fit, KeyStanding, KeyState, standing_of, to_remember


def key_invalid(snapshot: Snapshot) -> Outcomes:
    secret = snapshot.secret(snapshot.cluster.encryption_key_secret)
    if secret and ENCRYPTION_KEY in secret.readable and key_bytes(secret.data[ENCRYPTION_KEY]) is None:
        advice = "Beside data, restore the original. For a new cluster, use the output of: openssl rand -base64 32"
        yield invalid_value(secret.ref, ENCRYPTION_KEY, "is neither 32 bytes nor 32 bytes in base64", advice)


def key_changed(snapshot: Snapshot) -> Outcomes:
    standing = standing_of(snapshot)
    yield KNOWN_KEY.set_to(to_remember(standing))
    if standing.state == KeyState.PROVEN and standing.key:
        yield passed(standing.secret)
    elif standing.state == KeyState.UNTRIED:
        yield untried("no mongod was seen to start with it")
    elif standing.state == KeyState.ACCEPTED:
        yield untried("accepted by a person; not every mongod has started with it")
    elif standing.state == KeyState.UNPROVEN:
        yield from _unproven(standing)
    elif standing.state == KeyState.LOST:
        yield from _with_cure(standing, _lost(standing))
    elif standing.state == KeyState.REPLACED:
        yield from _with_cure(standing, _replaced(standing))


def _unproven(standing: KeyStanding) -> Outcomes:
    snapshot, name = standing.snapshot, standing.name
    if not snapshot.source.live or standing.key is None:
        dated = standing.secret and standing.secret.written_at
        yield untried("written after the volumes, and no mongod has started with it" if dated else UNDATED)
        return
    volumes = _named(standing.volumes_with(Fit.UNKNOWN))
    message = f"The key in Secret {name} may be newer than {volumes}, and was not seen to open that data."
    advice = "Restart nothing until you have compared it with your copy of the original."
    command = ""
    if contradiction := standing.contradiction:
        advice += f" It is probably another, since {contradiction}."
    else:
        advice += " If it is the same:"
        command = snapshot.our_command("fix", "--accept-key")
    yield untried()
    yield unknown(Code.EncryptionKeyUnproven, f"Secret/{name}", message, advice, command=command)


def _lost(standing: KeyStanding) -> Finding:
    if standing.secret:
        what = f"lacks {ENCRYPTION_KEY}"
    else:
        what = "does not exist" if standing.snapshot.source.live else "is not in the input"
    message = f"Secret {standing.name} {what}, and only that key opens {_named(standing.volumes)}."
    return blocked(Code.EncryptionKeyLost, f"Secret/{standing.name}", message)


def _replaced(standing: KeyStanding) -> Finding:
    name, volumes = standing.name, standing.volumes_with(Fit.WRONG)
    if any(standing.on_record(volume, standing.value) is False for volume in volumes):
        message = f"The key in Secret {name} is not the one that was there with {_named(volumes)}."
    else:
        message = f"The operator made the key in Secret {name} after {_named(volumes)}, which it cannot open."
        if not (standing.secret and standing.secret.written_at):
            message += " Only its label says so: kubectl get --show-managed-fields tells it from a copy put back."
    return blocked(Code.EncryptionKeyReplaced, f"Secret/{name}", message)


def _with_cure(standing: KeyStanding, fault: Finding) -> Outcomes:
    snapshot, entry = standing.snapshot, standing.original_entry
    advice = "Restart nothing: a running mongod still has the key."
    if snapshot.cluster.paused:
        advice = "Do not resume the cluster."
    if entry is None:
        step = "The members need different keys" if standing.volumes_with(Fit.OPENS) else "Restore the original Secret"
        yield replace(fault, advice=f"{advice} {step}; see docs/guides/keys.md.")
        return
    advice += f" The key from before is {entry} of Secret {snapshot.cluster.kept_keys_secret}."
    write = _putting_back(standing, entry)
    if obstacle := _obstacle(snapshot, write):
        yield replace(fault, advice=f"{advice} {obstacle.message} {obstacle.advice}")
        return
    if standing.secret and is_known_protected(snapshot, standing.secret):
        advice += " protect-keys refuses any change, so allow it before fix:"
        yield replace(fault, advice=advice, command=allowing_removal(snapshot, standing.secret))
        return
    yield replace(fault, advice=f"{advice} Put it back:", command=snapshot.our_command("fix"))
    if not snapshot.repairs_unasked or snapshot.caller is Caller.ACCEPT_KEY:
        return
    if standing.key and not standing.kept.holds(standing.value):
        yield keeping_write(standing, also_keep=True)
    else:
        yield write


def _obstacle(snapshot: Snapshot, write: WriteSecret) -> Finding | None:
    """What would stop fix too, even once the present key has been kept."""
    as_fix = replace(snapshot, caller=Caller.REPAIR)
    try:
        return next(against_putting_back(as_fix, write), None)
    except GiveUp as error:
        # A read that only the cure needs must not hide the fault.
        return unknown(Code.ReadFailed, write.ref, f"It is not put back: {error}.", "Grant that access, and run fix.")


def _putting_back(standing: KeyStanding, entry: str) -> WriteSecret:
    kept_in = standing.snapshot.cluster.kept_keys_secret
    data = {ENCRYPTION_KEY: standing.kept.copies[entry]}
    reason = f"the volumes need the key that Secret {kept_in} keeps as {entry}"
    undo = f"none needed: a key that this replaces is in Secret {kept_in} too"
    return WriteSecret(Use.KEY, standing.name, standing.secret, data=data, reason=reason, undo=undo)


def _named(volumes: list[Obj]) -> str:
    first = min(map(name_of, volumes))
    what = f"volume {first}" if first.startswith("mongod-data-") else f"the volumes of {first}"
    return f"{what} and {len(volumes) - 1} more" if len(volumes) > 1 else what
