"""doctor --backup passes only a restore that works, and the product sees a restore through without harm."""

from tests.simulation.invariants import unknowable
from tests.simulation.invariants.groups import AFTER_STEP, ON_API_WRITE, ON_CHANGE, ON_COMMAND
from tests.simulation.world import restores
from tests.simulation.world.api import RESTORES, dig, name_of
from tests.simulation.world.bucket import CHANGED, replayed
from tests.simulation.world.names import APP, BACKUP, INTERNAL, SYSTEM_USERS, login_in


def value_of(flag, arguments):
    return arguments[arguments.index(flag) + 1] if flag in arguments else None


def second_of(site, time):
    if time is None:
        return None
    return (site.bucket.latest or 1) if time == "latest" else restores.second_of(time)


def faults_in_the_bucket(site, backup, until, *, reads_all):
    """What stands in the way of that restore, and could be seen."""
    chunks = site.bucket.chunks_between(backup, until) if until else []
    if chunks is None:
        yield "no such time", f"the oplog does not lead from {backup.name} to that time"
    for how in sorted(site.bucket.damage(backup, *(chunks or ())) - (set() if reads_all else {CHANGED})):
        yield how, f"an object that a restore of {backup.name} reads is {how}"


def _rejected_afterwards(site, backup, until):
    """The logins of the cluster's Secrets that would not work. The operator makes a user that is missing."""
    users = replayed(restores.with_backups_users(site, backup), site.bucket.changes_between(backup, until))
    logins = [login_in(site.data(INTERNAL) or {}, user) for user in SYSTEM_USERS if backup.key or user != BACKUP]
    logins += [(APP.encode(), site.data(APP)["password"])] if site.data(APP) else []
    agent = login_in(site.data(INTERNAL) or {}, BACKUP)
    logins += [agent] if site.accepts_everywhere(agent) else []
    return sorted({name for name, word in logins for held in users.values() if held.get(name, word) != word})


@ON_COMMAND
def a_backup_passes_only_if_it_restores(simulation, tenant, ran):
    if ran.command != "doctor" or "--backup" not in ran.arguments or ran.outcome.code != 0:
        return
    site, name = tenant.site, value_of("--backup", ran.arguments)
    simulation.reached["a backup passed"] += 1
    if (backup := site.complete_backups.get(name)) is None:
        yield "no backup", f"doctor passes {name}, which is not in the bucket"
        return
    until = second_of(site, value_of("--time", ran.arguments))
    yield from faults_in_the_bucket(site, backup, until, reads_all="--read-all" in ran.arguments)
    if backup.key not in (None, site.key) and not unknowable.took_the_persons_word(simulation, tenant):
        yield "key", f"doctor passes {name}, which needs another key"
    rejected = _rejected_afterwards(site, backup, until)
    is_foreseen = "BackupPredatesPasswords" in ran.outcome.stdout
    if rejected and not is_foreseen and not unknowable.files_show_no_users(simulation, tenant, backup):
        yield f"{backup.kind} passwords", f"doctor passes {name}, whose restore would lock out {rejected}"


@ON_CHANGE
def starts_no_second_restore(simulation, change):
    site = change.site
    if any(map(restores.is_stranded, site.list(RESTORES))):
        could, can = (
            login_in(view.secrets.get(INTERNAL, {}), BACKUP) in view.users.get(site.home, {}).items()
            for view in (change.before, change.after)
        )
        if can and not could:
            yield change.process.name, f"its write to {change.name} lets the operator begin a restore again"


@ON_API_WRITE
def ends_a_restore_as_the_agents_did(simulation, tenant, write, before, after):
    if (write.plural, write.manager) == (RESTORES, "psmdb-reconciler"):
        state, run = dig(after, "status", "state"), tenant.site.restore_runs[after["status"]["pbmName"]]
        if state != {"done": "ready", "error": "error"}.get(run.status):
            yield f"{state} for {run.status}", f"the product marked {name_of(after)} {state}"


@AFTER_STEP
def after_restore_outruns_the_liveness_probe(simulation, tenant):
    """For a logical restore of a sound cluster, as long as nobody does anything else."""
    site, shape = tenant.site, simulation.shape
    if tenant.sound_restore is None:
        return
    name, began_at, ended_before = tenant.sound_restore
    may_act = shape.login_probe and not shape.read_only and site.asked("mode") != "disabled"
    runs = [run for run in site.restore_runs.values() if run.restore == name and not run.backup.key]
    if tenant.touched_at > began_at or not (runs and may_act and site.asked("after-restore") == "recover"):
        return
    simulation.reached["restore left to after-restore"] += 1
    if len(runs) > 1:
        yield "restored twice", f"the operator began {name} a second time"
    if site.ended_by_the_probe > ended_before and not unknowable.no_login_is_left(simulation, tenant):
        yield "to a time" if runs[0].changes else "to a backup", f"the liveness probe ended mongod after {name}"
