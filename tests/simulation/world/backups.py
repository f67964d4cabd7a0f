"""The operator's backup controller, and the agents that do the work."""

import hashlib
from copy import deepcopy
from datetime import datetime

from tests.simulation.world.api import BACKUPS, CLUSTERS, RESTORES, annotations_of, dig, name_of
from tests.simulation.world.bucket import BackupContents
from tests.simulation.world.layout import AGENT_VERSION
from tests.simulation.world.names import (
    BACKUP,
    BACKUP_LEASE,
    CLUSTER,
    INTERNAL,
    OPERATOR,
    STORAGE,
    SYSTEM_USERS,
    login_in,
)

JOB_SECONDS = 60
_RESYNC = "percona.com/resync-pbm"


def running(site):
    """The contents of each backup that is being taken."""
    return [site.backups[name_of(job)] for job in site.list(BACKUPS) if dig(job, "status", "state") == "running"]


def operator_reaches_agents(site):
    return site.accepts(site.home, login_in(site.data(INTERNAL) or {}, BACKUP))


def key_of(storage):
    return tuple(storage["s3"]["credentials"].values())


def storage_in_secret(site):
    data = site.data(STORAGE)
    credentials = {
        "access-key-id": data["AWS_ACCESS_KEY_ID"].decode(),
        "secret-access-key": data["AWS_SECRET_ACCESS_KEY"].decode(),
    }
    return {"type": "s3", "s3": {"bucket": site.namespace, "credentials": credentials}}


def configure_agents(world, site, status):
    """Before 1.22 the hash leaves the storage's key out, so a new key reaches the agents only once it is cleared."""
    if not (site.spec("backup", "storages") and site.is_up(site.home)):
        return
    if not operator_reaches_agents(site) or site.unfinished(RESTORES):
        return
    storage = storage_in_secret(site)
    digest = hashlib.sha256(repr(storage if world.operator_version >= (1, 22) else "").encode()).hexdigest()
    if status.get("backupConfigHash") != digest or site.agents_storage is None:
        site.agents_storage, site.agents_configured_at = storage, world.clock.seconds
    status |= {"backupConfigHash": digest, "backupVersion": AGENT_VERSION}
    if _RESYNC in annotations_of(site.cluster):
        for contents in site.backups.values():
            contents.storage = site.agents_storage
        world.api.patch(CLUSTERS, site.namespace, CLUSTER, {"metadata": {"annotations": {_RESYNC: None}}}, OPERATOR)


def follow_backups(world, site):
    for backup in site.unfinished(BACKUPS):
        is_begun = dig(backup, "status", "state") == "running"
        report(world, site, BACKUPS, backup, (_finish if is_begun else _begin)(world, site, backup))


def report(world, site, plural, job, status):
    if status:
        status |= {"lastTransition": world.clock.stamp}
        world.api.patch(plural, site.namespace, name_of(job), {"status": status}, OPERATOR, "status")


def has_taken_its_time(world, job):
    began = job["status"]["lastTransition"] if "status" in job else job["metadata"]["creationTimestamp"]
    return world.clock.since(datetime.fromisoformat(began).timestamp()) >= JOB_SECONDS


def _begin(world, site, backup):
    """The operator's own Lease is modelled only where an earlier backup has left it behind."""
    if site.get("leases", BACKUP_LEASE) or running(site) or site.unfinished(RESTORES):
        return {} if "status" in backup else {"state": "waiting"}
    if site.state != "ready" or site.agents_storage is None or not site.volume_keys:
        return {"state": "error", "error": "the cluster is not ready"} if has_taken_its_time(world, backup) else {}
    kind, now = backup["spec"].get("type", "logical"), world.clock.stamp
    key = next(iter(site.volume_keys.values())) if kind == "physical" else None
    site.backups[name_of(backup)] = BackupContents(
        now, world.clock.seconds, deepcopy(site.users), key, site.agents_storage
    )
    recorded = (login_in(site.data(INTERNAL) or {}, user) for user in SYSTEM_USERS)
    site.backups[name_of(backup)].had_recorded_logins = all(map(site.accepts_everywhere, recorded))
    where = {"destination": f"s3://{site.namespace}/{now}", "s3": site.spec("backup", "storages", STORAGE, "s3")}
    return {"state": "running", "type": kind, "start": now, "pbmName": now, "storageName": STORAGE, **where}


def _finish(world, site, backup):
    contents, now = site.backups[name_of(backup)], world.clock.stamp
    if name_of(backup) in site.hanging or not has_taken_its_time(world, backup):
        return {}
    if site.users != contents.users:
        return {"state": "error", "error": "some of pbm-agents were lost during the backup"}
    if not site.bucket.opens_to(key_of(contents.storage)):
        return {"state": "error", "error": "the storage could not be written"}
    contents.last_write = world.clock.seconds
    site.bucket.add_backup(contents, site.namespace)
    if site.spec("backup", "pitr", "enabled"):
        site.oplog.begin(contents)
    return {"state": "ready", "completed": now, "lastWriteAt": now}


def copy_oplog(world, site):
    is_at_work = any(agent.has_logged_in for agent in site.agents.values()) and site.agents_storage
    if is_at_work and site.bucket.opens_to(key_of(site.agents_storage)):
        site.oplog.copy_to(site.bucket, world.clock.seconds)
