"""Which bucket holds a backup, and whether we may read it."""

import re
from dataclasses import replace

from ..model.buckets import Effort, Moment, ReadBackup
from ..model.proofs import basis_of
from ..model.settings import Settings, setting_name
from ..model.snapshot import Snapshot
from ..model.stores import is_allowed
from ..psmdb.backups import Backup
from ..psmdb.buckets import Bucket, NoAccess, bucket_of, host_of
from ..psmdb.objects import text
from ..psmdb.storage import Storage, storages
from .last_backup import oldest_first

_MOST_STORAGES = 3
_NAME_IN_STORAGE = re.compile(r"\w[-\w.:+]{0,199}", re.ASCII)
_AMAZONS_OWN = re.compile(r"https://s3([.-][-a-z0-9]+)?\.amazonaws\.com")


def storage_of(snapshot: Snapshot, backup: Backup) -> Storage:
    """The spec's, which has the present endpoint and Secret, unless that has moved since the backup."""
    declared = next((storage for storage in storages(snapshot.cluster) if storage.name == backup.storage_name), None)
    has_moved = declared and backup.storage.provider and backup.storage.place != declared.place
    return backup.storage if declared is None or has_moved else declared


def was_on_another_server(snapshot: Snapshot, backup: Backup) -> bool:
    """Whether the storage now names another host than when it took this backup. The two may still be one server."""
    return bool(backup.storage.provider) and host_of(backup.storage) != host_of(storage_of(snapshot, backup))


def bucket_for(snapshot: Snapshot, storage: Storage) -> Bucket:
    """Raises NoAccess."""

    def data_of(name: str) -> dict[str, bytes] | None:
        secret = snapshot.secret(name)
        return dict(secret.data) if secret else None

    bucket = bucket_of(storage, data_of, text(snapshot.cluster.spec, "secrets", "sse"))
    return as_allowed(bucket, snapshot.settings, snapshot.cluster.namespace)


def as_allowed(bucket: Bucket, settings: Settings, namespace: str) -> Bucket:
    """Our identity is lent only where the installer says, and never goes to a server that a tenant names."""
    if not bucket.keys:
        if bucket.endpoint and not _AMAZONS_OWN.fullmatch(bucket.endpoint):
            raise NoAccess("it has no key, and our own identity is sent to no endpointUrl")
        if not is_allowed(f"{bucket.url}/", settings.allowed_cloud_identity, namespace):
            raise NoAccess(f"it relies on a cloud identity; see {setting_name('--allow-cloud-identity')}")
    return (
        replace(bucket, endpoint=settings.bucket_endpoint, name_in_host=False) if settings.bucket_endpoint else bucket
    )


def name_in_storage(backup: Backup) -> str:
    if not _NAME_IN_STORAGE.fullmatch(backup.name_in_storage):
        raise NoAccess("its status does not say what it is called in the storage")
    return backup.name_in_storage


def reading_of(
    snapshot: Snapshot, backup: Backup, effort: Effort = Effort.PROBE, until: Moment | None = None
) -> ReadBackup:
    """Raises NoAccess. The agents read the oplog from the main storage, whichever holds the backup."""
    storage, declared = storage_of(snapshot, backup), storages(snapshot.cluster)
    main = next((one for one in declared if one.main), storage)
    is_elsewhere = until and storage in declared and storage != main
    oplog_bucket = bucket_for(snapshot, main) if is_elsewhere else None
    return ReadBackup(bucket_for(snapshot, storage), name_in_storage(backup), until, oplog_bucket, effort=effort)


def newest_on_each_storage(snapshot: Snapshot) -> list[Backup]:
    """Newest first, for as many storages as one pass may read."""
    return _newest_on_all_storages(snapshot)[:_MOST_STORAGES]


def newest_left_out(snapshot: Snapshot) -> list[Backup]:
    return _newest_on_all_storages(snapshot)[_MOST_STORAGES:]


def _newest_on_all_storages(snapshot: Snapshot) -> list[Backup]:
    ready = oldest_first(snapshot, "ready")
    declared = {storage.name for storage in storages(snapshot.cluster)}
    newest = {backup.storage_name: backup for backup in ready if backup.storage_name in declared or backup is ready[-1]}
    return sorted(newest.values(), key=lambda backup: backup.taken_at, reverse=True)


def basis_of_reading(snapshot: Snapshot, backups: list[Backup]) -> str:
    names = {storage_of(snapshot, backup).secret for backup in backups} | {
        text(snapshot.cluster.spec, "secrets", "sse")
    }
    secrets = (snapshot.secret(name) for name in sorted(names) if name)
    return " ".join((str(snapshot.cluster.generation), *(backup.uid[:8] for backup in backups), basis_of(*secrets)))
