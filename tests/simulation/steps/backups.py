"""Backups and restores, and what befalls a bucket."""

from contextlib import suppress
from datetime import UTC, datetime

from tests.simulation.first_day import commit_secret, storage_key
from tests.simulation.invariants.groups import AFTER_DAYS, ON_COMMAND
from tests.simulation.invariants.reports import Ran
from tests.simulation.product import commands
from tests.simulation.steps.people import change_passwords
from tests.simulation.steps.registry import has_cluster, step
from tests.simulation.world import backups, restores, tasks
from tests.simulation.world.api import BACKUPS, CLUSTERS, RESTORES, Refused, dig, name_of
from tests.simulation.world.bucket import CHANGED, CUT, DELETED
from tests.simulation.world.clock import DAY, HOUR, MINUTE
from tests.simulation.world.names import BACKUP_LEASE, CLUSTER, GENERATIONS, OPERATOR, RESYNCING, STORAGE, USERS

TIMES = ("latest", "before the last change", "after the first change", "too late")


def _backs_up(simulation, tenant):
    return simulation.shape.backups and has_cluster(simulation, tenant)


def _may_start_a_job(simulation, tenant):
    site = tenant.site
    return _backs_up(simulation, tenant) and not (site.unfinished(BACKUPS) or site.unfinished(RESTORES))


def has_backups(simulation, tenant):
    return tenant.site.complete_backups


def _may_restore(simulation, tenant):
    return _may_start_a_job(simulation, tenant) and has_backups(simulation, tenant)


def backup_at(site, which):
    """The name of its Backup, and its contents."""
    return list(site.complete_backups.items())[which]


def time_after(simulation, site, backup, time):
    """One of TIMES, as a Restore and the commands take it."""
    if time == "latest":
        return time
    end = site.bucket.latest or simulation.world.clock.seconds
    changes = [change.at for change in site.bucket.changes_between(backup, end)] or [end - 1]
    moment = {"before the last change": changes[-1], "after the first change": changes[0] + 1, "too late": end + 1}
    return f"{datetime.fromtimestamp(moment[time], UTC):%Y-%m-%d %H:%M:%S}"


def _create_job(simulation, tenant, plural, name, spec):
    job = {"metadata": {"name": name}, "spec": {"clusterName": CLUSTER, **spec}}
    simulation.world.api.create(plural, tenant.site.namespace, job, "kubectl")
    simulation.world.run_operator(tenant.site)


@step("backups", "rotation", "certificates", when=_may_start_a_job, weight=2, kind=("logical", "physical"))
def back_up(simulation, tenant, kind):
    name = f"backup-{simulation.world.api.version}"
    _create_job(simulation, tenant, BACKUPS, name, {"storageName": STORAGE, "type": kind})


@step(
    "backups",
    "bucket",
    when=_may_start_a_job,
    weight=2,
    kind=("logical", "logical", "physical"),
    changes=(1, 0, 2),
)
def back_up_and_go_on(simulation, tenant, kind, changes):
    """A backup, and then new passwords with time for a chunk after each. Single steps seldom get so far."""
    back_up(simulation, tenant, kind)
    simulation.pass_time(2 * MINUTE)
    for _ in range(changes):
        change_passwords(simulation, tenant, whose="all", notify=True)
        tenant.touched_at = simulation.world.clock.seconds
        simulation.pass_time(12 * MINUTE)


@step("backups", "bucket", when=_backs_up, schedule=(tasks.DAILY, tasks.HOURLY), enabled=(True, True, False))
def set_backup_task(simulation, tenant, schedule, enabled):
    tenant.edit_spec({"backup": {"tasks": [tasks.task_spec(schedule, enabled=enabled)]}})


def _has_task(simulation, tenant):
    return tasks.interval_of_task(tenant.site)


@step("backups", "bucket", when=_has_task, weight=2, hours=(26, 26, 2, 0))
def stall_backup_task(simulation, tenant, hours):
    """The operator goes on with all else, so that no Backup fails and no other finding shows the fault."""
    tenant.site.task_is_stalled = True
    simulation.pass_time(hours * HOUR)


def _restore(simulation, tenant, which, course, time=None):
    site, name = tenant.site, f"restore-{simulation.world.api.version}"
    backup_name, backup = backup_at(site, which)
    if site.get(BACKUPS, backup_name):
        spec = {"backupName": backup_name}
    else:
        source = {"type": backup.kind, "destination": f"s3://{site.namespace}/{backup.name}"}
        spec = {"storageName": STORAGE, "backupSource": source}
    if time:
        date = time_after(simulation, site, backup, time)
        spec["pitr"] = {"type": "latest"} if time == "latest" else {"type": "date", "date": date}
    site.courses[name] = course
    is_sound = simulation.is_calm() and not simulation.faults(tenant)
    tenant.sound_restore = (name, simulation.world.clock.seconds, site.ended_by_the_probe) if is_sound else None
    _create_job(simulation, tenant, RESTORES, name, spec)
    simulation.reached["restore begun"] += 1


@step(
    "backups",
    "certificates",
    "bucket",
    when=_may_restore,
    weight=2,
    which=(0, -1),
    lasts=(0, 0, 5 * MINUTE),
    fails=(*[False] * 5, True),
)
def restore(simulation, tenant, which, lasts, fails):
    _restore(simulation, tenant, which, restores.Course(lasts, fails))


@step(
    "backups",
    "bucket",
    when=lambda simulation, tenant: _may_restore(simulation, tenant) and tenant.site.bucket.chunks,
    weight=2,
    which=(0, -1),
    time=TIMES,
    lasts=(0, 5 * MINUTE),
    watches=(0, 20 * MINUTE),
)
def restore_to_a_time(simulation, tenant, which, time, lasts, watches):
    _restore(simulation, tenant, which, restores.Course(lasts), time)
    simulation.pass_time(watches)


@step("backups", when=_may_start_a_job, what=("backup", "Lease", "restore"), hours=(25, 0))
def hang(simulation, tenant, what, hours):
    """A job that the agents never finish, or a backup that waits for the Lease of one that is gone."""
    site, api = tenant.site, simulation.world.api
    if what == "Lease" and not site.get("leases", BACKUP_LEASE):
        lease = {"metadata": {"name": BACKUP_LEASE}, "spec": {"holderIdentity": "a backup that is gone"}}
        api.create("leases", site.namespace, lease, "kubectl")
    if what == "restore" and site.complete_backups:
        _restore(simulation, tenant, -1, restores.Course())
    else:
        back_up(simulation, tenant, "logical")
    if what != "Lease":
        jobs = (*site.unfinished(BACKUPS), *site.unfinished(RESTORES))
        site.hanging |= {name_of(job) for job in jobs if dig(job, "status", "state") == "running"}
    simulation.pass_time(hours * HOUR)


@step("backups", when=lambda simulation, tenant: _may_start_a_job(simulation, tenant) and tenant.site.complete_backups)
def restore_after_a_missed_resync(simulation, tenant):
    """The operator leaves its annotation behind, and begins no restore while that is there."""
    marks = {"metadata": {"annotations": {RESYNCING: "true"}}}
    with suppress(Refused):
        simulation.world.api.patch(CLUSTERS, tenant.site.namespace, CLUSTER, marks, OPERATOR)
    _restore(simulation, tenant, -1, restores.Course())
    simulation.pass_time(6 * MINUTE)


def _spent_restores(simulation, tenant):
    """The agents have finished with each, though the operator may not have seen that."""
    site = tenant.site
    at_work = {run.restore for run in site.restore_runs.values() if run.status == "running"}
    return [name_of(job) for job in site.list(RESTORES) if "status" in job and name_of(job) not in at_work]


@step("backups", "bucket", when=_spent_restores)
def delete_restores(simulation, tenant):
    for name in _spent_restores(simulation, tenant):
        simulation.world.api.delete(RESTORES, tenant.site.namespace, name, "kubectl")


@step("backups", "bucket", when=has_backups, which=(0, 0, -1), with_data=(True, False))
def delete_backup(simulation, tenant, which, with_data):
    site = tenant.site
    name, backup = backup_at(site, which)
    if any(restores.source_of(site, job)[0] is backup for job in site.unfinished(RESTORES)):
        return
    if with_data:
        site.bucket.delete_backup(site.backups.pop(name))
    simulation.world.api.delete(BACKUPS, site.namespace, name, "kubectl")


@step("bucket", when=lambda simulation, tenant: tenant.site.bucket.chunks, before=("the newest backup", "now"))
def delete_old_chunks(simulation, tenant, before):
    site, now = tenant.site, simulation.world.clock.seconds
    newest = max((backup.last_write for backup in site.complete_backups.values()), default=now)
    site.bucket.delete_chunks(now if before == "now" else newest)


@step("bucket", when=has_backups, of=(-1, -1, 0, "oplog"), which=tuple(range(6)), how=(DELETED, CUT, CHANGED))
def damage_an_object(simulation, tenant, of, which, how):
    """Only the compressed objects have a checksum, so a byte is changed only in those."""
    bucket = tenant.site.bucket
    parts = bucket.chunks if of == "oplog" else [backup_at(tenant.site, of)[1]]
    if paths := [path for part in parts for path in part.paths if how != CHANGED or path.endswith(".gz")]:
        bucket.harm(paths[which % len(paths)], how)
        tenant.damaged_at = simulation.world.clock.seconds


@step("bucket", when=lambda simulation, tenant: tenant.site.bucket.harmed)
def put_objects_back(simulation, tenant):
    """From the bucket's earlier versions."""
    tenant.site.bucket.put_versions_back()


@step("bucket", when=_backs_up, down=(True, False, False))
def stop_the_bucket(simulation, tenant, down):
    tenant.site.bucket.down = down


@step("backups", "bucket", when=_backs_up, revokes=(False, False, True))
def change_storage_key(simulation, tenant, revokes):
    if revokes:
        tenant.site.bucket.keys.clear()
    commit_secret(tenant, STORAGE, storage_key(simulation.world, tenant.site))


@step("bucket", when=lambda simulation, tenant: tenant.site.data(GENERATIONS))
def delete_the_generations(simulation, tenant):
    with suppress(Refused):
        simulation.world.api.delete("secrets", tenant.site.namespace, GENERATIONS, "kubectl")
        tenant.forget_what_was_kept()


@step("backups", "bucket", when=_backs_up, disturbs=False, days=(8, 8, 3))
def days_pass(simulation, tenant, days):
    """The functions prune once a day, so the last day is one of its own."""
    site = tenant.site

    def passwords_if_sound():
        reads_bucket = site.bucket.opens_to(backups.key_of(backups.storage_in_secret(site)))
        is_idle = site.state == "ready" and not (site.unfinished(BACKUPS) or site.unfinished(RESTORES))
        return reads_bucket and is_idle and simulation.is_calm() and not simulation.faults(tenant) and site.data(USERS)

    simulation.pass_time(days * DAY)
    before = passwords_if_sound()
    simulation.pass_time(DAY + HOUR)
    if before and before == passwords_if_sound():
        simulation.check(AFTER_DAYS, tenant)


@step(
    "backups",
    "bucket",
    when=has_backups,
    weight=2,
    disturbs=False,
    which=(-1, 0),
    time=(None, None, None, *TIMES),
    flags=("", "--read-all", "--no-login", "--login --bucket-endpoint http://127.0.0.1:1 --allow-cloud-identity *"),
)
def ask_about_a_backup(simulation, tenant, which, time, flags):
    site = tenant.site
    name, backup = backup_at(site, which)
    until = ("--time", time_after(simulation, site, backup, time)) if time else ()
    words = (CLUSTER, "--backup", name, *until, *flags.split(), "-o", "json")
    if commands.offers("doctor", words):
        simulation.check(ON_COMMAND, tenant, Ran("doctor", words, commands.run(simulation, site, "doctor", *words)))
