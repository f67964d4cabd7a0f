"""The operator's backup and restore controllers, and the agents that do the work."""

import hashlib
from copy import deepcopy
from datetime import datetime

from tests.simulation.world.api import BACKUPS, CLUSTERS, RESTORES, annotations_of, dig, name_of
from tests.simulation.world.names import BACKUP, CLUSTER, INTERNAL, OPERATOR, STORAGE, login_in
from tests.simulation.world.site import BackupContents

_JOB_SECONDS = 60
_RESYNC = "percona.com/resync-pbm"


def is_running(site):
    return any(dig(backup, "status", "state") == "running" for backup in site.list(BACKUPS))


def is_restoring_files(site):
    running = [restore for restore in site.list(RESTORES) if dig(restore, "status", "state") == "running"]
    return any(site.backups[restore["spec"]["backupName"]].key for restore in running)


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
    if not site.accepts(site.home, login_in(site.data(INTERNAL), BACKUP)) or site.unfinished(RESTORES):
        return
    storage = storage_in_secret(site)
    digest = hashlib.sha256(repr(storage if world.operator_version >= (1, 22) else "").encode()).hexdigest()
    if status.get("backupConfigHash") != digest or site.agents_storage is None:
        site.agents_storage, site.agents_configured_at = storage, world.clock.seconds
    status |= {"backupConfigHash": digest, "backupVersion": "2.12.0"}
    if _RESYNC in annotations_of(site.cluster):
        for contents in site.backups.values():
            contents.storage = site.agents_storage
        world.api.patch(CLUSTERS, site.namespace, CLUSTER, {"metadata": {"annotations": {_RESYNC: None}}}, OPERATOR)


def run_jobs(world, site):
    for backup in site.unfinished(BACKUPS):
        _report(world, site, BACKUPS, backup, _back_up(world, site, backup))
    for restore in site.unfinished(RESTORES):
        _report(world, site, RESTORES, restore, _restore(world, site, restore))


def _report(world, site, plural, job, status):
    if status:
        status |= {"lastTransition": world.clock.stamp}
        world.api.patch(plural, site.namespace, name_of(job), {"status": status}, OPERATOR, "status")


def _has_taken_its_time(world, job):
    began = job["status"]["lastTransition"] if "status" in job else job["metadata"]["creationTimestamp"]
    return world.clock.since(datetime.fromisoformat(began).timestamp()) >= _JOB_SECONDS


def _back_up(world, site, backup):
    name, kind, now = name_of(backup), backup["spec"]["type"], world.clock.stamp
    if "status" not in backup:
        if site.state != "ready" or site.agents_storage is None or not site.volume_keys:
            return {"state": "error", "error": "the cluster is not ready"} if _has_taken_its_time(world, backup) else {}
        key = next(iter(site.volume_keys.values())) if kind == "physical" else None
        site.backups[name] = BackupContents(deepcopy(site.users), key, site.agents_storage)
        where = {"destination": f"s3://{site.namespace}/{name}", "s3": site.spec("backup", "storages", STORAGE, "s3")}
        return {"state": "running", "type": kind, "start": now, "pbmName": now, "storageName": STORAGE, **where}
    if not _has_taken_its_time(world, backup):
        return {}
    if site.users != site.backups[name].users:
        return {"state": "error", "error": "some of pbm-agents were lost during the backup"}
    site.backups[name].done = True
    return {"state": "ready", "completed": now, "lastWriteAt": now}


def _restore(world, site, restore):
    contents = site.backups[restore["spec"]["backupName"]]
    if "status" not in restore:
        if site.state != "ready" or contents.key not in (None, site.key):
            return {"state": "error", "error": "it could not begin"} if _has_taken_its_time(world, restore) else {}
        return {"state": "running", "pbmName": world.clock.stamp}
    if not _has_taken_its_time(world, restore):
        return {}
    if site.users.keys() != contents.users.keys():
        return {"state": "error", "error": "the replica sets are gone"}
    agent = login_in(site.data(INTERNAL) or {}, BACKUP)[0]
    for replica_set, users in contents.users.items():
        # A logical restore leaves the agents' own user alone.
        spared = {name: word for name, word in site.users[replica_set].items() if name == agent and not contents.key}
        site.users[replica_set] = users | spared
    if contents.key:
        site.volume_keys = dict.fromkeys(site.volume_keys, contents.key)
        for stateful_set in site.list("statefulsets"):
            world.api.delete("statefulsets", site.namespace, name_of(stateful_set), OPERATOR)
        world.api.collect_garbage()
    return {"state": "ready", "completed": world.clock.stamp}
