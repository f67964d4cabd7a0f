"""The exceptions: no observer could know the truth, or a person has overruled it.

docs/contributing/simulation.md lists them.
"""

from datetime import datetime

from tests.simulation.invariants.change import View
from tests.simulation.product.functions import RECHECK_SECONDS
from tests.simulation.world.api import ANNOTATION_BYTES, BACKUPS, RESTORES, annotation_bytes, annotations_of, dig
from tests.simulation.world.backups import storage_in_secret
from tests.simulation.world.clock import DAY
from tests.simulation.world.names import BACKUP, DATABASE_ADMIN, INTERNAL, USER_ADMIN, login_in
from tests.simulation.world.restores import source_of
from tests.simulation.world.tasks import backups_of_task
from tests.simulation.world.truth import Fault

_SIDECAR_RESTART_SECONDS = 45
_ROOM_FOR_A_STATE = 4096


def _counted(simulation, name, applies):
    if applies:
        simulation.reached[f"exception {name}"] += 1
    return bool(applies)


def changed_within_a_proofs_life(simulation, tenant, fault):
    """A password that is changed in MongoDB or PMM directly leaves no trace in Kubernetes until it is tried again.

    Nor does damage in a bucket.
    """
    changed_at = tenant.damaged_at if fault == Fault.BUCKET else tenant.changed_unseen_at
    recent = changed_at is not None and simulation.world.clock.since(changed_at) <= RECHECK_SECONDS
    is_unseen = fault in (Fault.LOGINS, Fault.CUSTOM_LOGIN, Fault.PMM, Fault.BUCKET)
    return _counted(simulation, "proof's life", recent and is_unseen)


def untried_password_can_be_reset(simulation, change, replica_set):
    """Without a login, nothing shows that an internal Secret which was made anew differs from MongoDB."""
    is_by_a_rotation = change.name in ("mdb-reconciler-rotation", change.tenant.store_path)
    is_blind = is_by_a_rotation and not simulation.shape.login_probe
    user_admin_works = change.site.accepts(replica_set, login_in(change.site.data(INTERNAL) or {}, USER_ADMIN))
    return _counted(simulation, "resettable", is_blind and user_admin_works)


def record_was_put_back(simulation, tenant):
    """An older copy of the rotation's Secret says that the passwords are older."""
    return _counted(simulation, "older record", tenant.has_an_older_record)


def took_the_persons_word(simulation, tenant):
    """After fix --accept-key, that very key counts as right."""
    return _counted(simulation, "accepted key", tenant.accepted_key and tenant.accepted_key == tenant.site.key)


def is_ignored(simulation, tenant, fault):
    """The ignore annotation takes a finding out of the status. Its link must still not be `ok`."""
    return _counted(
        simulation, "ignored", fault == Fault.KEY and "EncryptionKeyReplaced" in tenant.site.asked("ignore")
    )


def is_shown_as_not_tried(simulation, tenant, fault, report):
    """Ready does not promise PMM's token and the agents' storage key, where no probe asks and their link shows `?`."""
    if fault not in (Fault.PMM, Fault.STORAGE):
        return False
    marks = {link["name"]: link["mark"] for link in report["chain"]} if report else {}
    untried = marks.get(fault.link) == "?" if report else not simulation.shape.login_probe
    return _counted(simulation, "not tried", untried)


def bucket_is_not_read(simulation, tenant, fault, report):
    """Ready does not promise the newest backup, where its bucket cannot be read or nothing asks to read it."""
    if fault != Fault.BUCKET:
        return False
    marks = {link["name"]: link["mark"] for link in report["chain"]} if report else {}
    is_read = simulation.shape.bucket_probe and "BackupUnverified" not in str(annotations_of(tenant.site.cluster))
    return _counted(simulation, "bucket unread", marks.get(fault.link, "?") == "?" if report else not is_read)


def was_not_to_be_kept(simulation, tenant, lost):
    """A person has asked for no copies, or has deleted them, and the functions have not seen these values since."""
    is_unwanted = tenant.site.asked("keep-credentials") == "false"
    return _counted(
        simulation, "not kept", is_unwanted or (tenant.lost_the_generations and lost.isdisjoint(tenant.seen_in_use))
    )


def only_mends_escapes(simulation, change):
    """An escaped copy that a person left behind holds an old password by accident, and sidecars start with it."""
    before, after = (view.secrets.get(INTERNAL, {}) for view in (change.before, change.after))
    changed = [key for key in before if before[key] != after.get(key)]
    return _counted(simulation, "stale escape", changed and all(key.endswith("_ESCAPED") for key in changed))


def listing_may_need(simulation, tenant, retired_at):
    """A listing has only the days of the oplog, and does not say which passwords a backup that nobody saw holds."""
    site = tenant.site
    in_oplog = any(chunk.start // DAY * DAY <= retired_at for chunk in site.bucket.chunks)
    with_object = {backup.name for name, backup in site.complete_backups.items() if site.get(BACKUPS, name)}
    with_known_end = with_object & tenant.seen_running
    earlier = [backup for backup in site.complete_backups.values() if backup.started_at <= retired_at]
    is_unseen = any(backup.name not in with_known_end for backup in earlier)
    return _counted(simulation, "listing", in_oplog or is_unseen)


def may_have_come_during_a_backup(simulation, tenant, retired_at):
    """The record does not say that a backup had ended before the passwords that followed its own came."""
    earlier_changes = {time for time in tenant.retired_at.values() if time < retired_at}
    starts = [backup.started_at for backup in tenant.site.complete_backups.values() if backup.started_at <= retired_at]
    follows_one = any(sum(start <= time for time in earlier_changes) <= 1 for start in starts)
    return _counted(simulation, "successor", follows_one)


def files_show_no_users(simulation, tenant, backup):
    """Nothing shows the passwords that a physical backup holds, where someone had changed one in MongoDB directly."""
    return _counted(simulation, "users unread", backup.key and backup.name in tenant.taken_beside_a_change)


def task_may_be_new(simulation, tenant, longest_gap):
    """Kubernetes has only the time of each manager's last write, so a task without a Backup may be as new as that."""
    site = tenant.site
    entries = site.cluster["metadata"]["managedFields"]
    times = [entry["time"] for entry in entries if dig(entry, "fieldsV1", "f:spec", "f:backup", "f:tasks") is not None]
    is_recent = simulation.world.clock.since(datetime.fromisoformat(max(times)).timestamp()) < longest_gap
    return _counted(simulation, "new task", is_recent and not backups_of_task(site))


def state_has_no_room(simulation, tenant):
    """Where another tool has filled the cluster's annotations, a state leaves findings out."""
    room = ANNOTATION_BYTES - annotation_bytes(tenant.site.cluster)
    return _counted(simulation, "no room", room < _ROOM_FOR_A_STATE)


def kit_lacks_the_key(simulation, tenant, said):
    """A physical backup's key was replaced before anything had kept it, and unseal has warned of that."""
    site = tenant.site
    backups = (source_of(site, restore)[0] for restore in site.list(RESTORES))
    needs_another = any(backup.key not in (None, site.key) for backup in backups)
    return _counted(simulation, "key unknown", needs_another and "The encryption key is the kit's newest" in said)


def no_login_is_left(simulation, tenant):
    """The restore has brought back passwords that were never kept, of both users that could follow it."""
    site, known = tenant.site, View.of(simulation.world, tenant).values
    names = [login_in(site.data(INTERNAL), user)[0] for user in (BACKUP, DATABASE_ADMIN)]
    is_shut = any(known.isdisjoint(map(users.get, names)) for users in site.users.values())
    return _counted(simulation, "no login left", is_shut)


def operator_may_not_be_seen(simulation, tenant, fault):
    """Only its Deployment shows that the operator has stopped. Its link must still not be `ok`."""
    hidden = any(denial[1:] == ("deployments", "read") for denial in simulation.interference.forbidden)
    return _counted(simulation, "operator unseen", fault == Fault.OPERATOR and hidden)


def sidecar_is_named(simulation, tenant, fault, report):
    """Ready allows warnings, and a report that warns of the sidecar hides nothing. Its link must still not be `ok`."""
    said = report["findings"] if report else annotations_of(tenant.site.cluster)
    return _counted(simulation, "sidecar named", fault == Fault.SIDECAR and "SidecarCredentialStale" in str(said))


def sidecar_may_be_restarting(simulation, tenant, fault, seconds_ago=0):
    """A container's restart takes a moment to show in its pod's status. Its link must still not be `ok`."""
    if fault != Fault.SIDECAR:
        return False
    entries = tenant.site.get("secrets", INTERNAL)["metadata"]["managedFields"]
    written_at = datetime.fromisoformat(max(entry["time"] for entry in entries)).timestamp()
    age = simulation.world.clock.since(written_at) - seconds_ago
    return _counted(simulation, "sidecar restart", age < _SIDECAR_RESTART_SECONDS)


def logrotate_is_named(simulation, stale, proof):
    """Without the right to restart it, a rotation is proven beside a stale logrotate, and the proof says so."""
    return _counted(simulation, "logrotate named", stale == ["logrotate"] and "/logrotate" in proof)


def shows_a_bad_key(simulation, tenant, followed):
    """With no probe, only the first backup shows that the agents have another key than the storage's Secret."""
    site, codes = tenant.site, {finding["code"] for finding in followed.afterwards["findings"]}
    is_reported = followed.finding["code"] == "NeverBackedUp" and "BackupFailed" in codes
    return _counted(simulation, "first backup", is_reported and site.agents_storage != storage_in_secret(site))


def stale_again(simulation, followed):
    """The command cured the sidecars, and a later rotation left them behind anew."""
    again = followed.sidecars_were_sound and followed.rotated_since
    return _counted(simulation, "stale again", followed.finding["code"] == "SidecarCredentialStale" and again)
