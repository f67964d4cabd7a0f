"""The backup section: its storages, its tasks and point-in-time recovery."""

from collections.abc import Iterator

from ..model.findings import Finding, listed
from ..model.spelling import ONE_SLIP, nearest
from ..psmdb.cluster import Cluster
from ..psmdb.go_formats import is_schedule
from ..psmdb.objects import mapping
from ..psmdb.versions import Feature
from .fields import Field

_COMPRESSIONS = ("none", "gzip", "pgzip", "snappy", "lz4", "s2", "zstd")
_LATER_TYPES = {
    "gcs": Feature.GCS_STORAGE, "minio": Feature.MINIO_STORAGE, "oss": Feature.OSS_STORAGE, "oci": Feature.OSS_STORAGE,
}  # fmt: skip
_NEEDS = {
    "s3": ("bucket",), "gcs": ("bucket",), "azure": ("container", "credentialsSecret"), "filesystem": ("path",),
    "minio": ("endpointUrl", "bucket", "credentialsSecret"), "oss": ("endpointUrl", "bucket"),
}  # fmt: skip
SCHEDULE_ADVICE = "Give it five fields, as in 0 1 * * *. Sunday is 0."


def _running_tasks(spec: Field) -> list[Field]:
    return [task for task in spec["backup.tasks"].entries if task["enabled"].is_on]


def backup_refused(spec: Field) -> Iterator[Finding]:
    backup, versions = spec["backup"], spec.snapshot.versions
    if not backup["enabled"].is_on:
        return
    if spec["unmanaged"].is_on and not versions.has(Feature.UNMANAGED_BACKUPS):
        message = f"Backups on an unmanaged site are refused by {versions.describe_binary()}."
        yield backup["enabled"].refused(message, "Turn them off, or upgrade to 1.19.")
    yield from _storages_refused(backup["storages"])
    for name in (task["name"] for task in backup["tasks"].entries):
        if name.value == "" and versions.has(Feature.NAMED_TASKS):
            yield name.refused(f"The operator refuses an empty {name}.", "Give the task a name.")
    for task in _running_tasks(spec):
        yield from _task_refused(task, backup["storages"])


def _storages_refused(storages: Field) -> Iterator[Finding]:
    marks = [storage["main"] for storage in storages.entries]
    if len(marks) > 1 and storages.snapshot.versions.has(Feature.STANDING_BACKUP_CONFIG):
        if all(mark.is_off for mark in marks):
            yield storages.refused("The operator refuses several storages with no main one.", "Give one main: true.")
        for mark in [mark for mark in marks if mark.is_on][1:]:
            yield mark.refused("The operator refuses a second main storage.", f"Remove {mark}.")
    for storage in storages.entries:
        encryption = storage["s3.serverSideEncryption"]
        has_both = not (encryption["sseAlgorithm"].is_empty or encryption["sseCustomerAlgorithm"].is_empty)
        if storage["type"].text == "s3" and has_both:
            message = f"The operator refuses both sseAlgorithm and sseCustomerAlgorithm in {storage}."
            yield encryption.refused(message, "Keep one of the two, with its key.")


def _task_refused(task: Field, storages: Field) -> Iterator[Finding]:
    storage, schedule, snapshots = task["storageName"], task["schedule"], task["volumeSnapshotClass"]
    names = list(storages.value) if isinstance(storages.value, dict) else []
    is_known = not (storage.is_unresolved or storages.is_unresolved or any(map(task.snapshot.unresolved, names)))
    if task["type"].text == "external":
        if snapshots.is_empty:
            yield snapshots.refused(f"The operator refuses {task} without a volumeSnapshotClass.", "Name one.")
    elif is_known and storage.text not in names:
        advice = f"Name one of {listed(names)}." if names else _advice_without_storages(task.snapshot.cluster)
        yield storage.refused(f"The operator refuses {storage}, which names no storage.", advice)
    if not schedule.is_unresolved and not is_schedule(schedule.text):
        yield schedule.refused(f"The operator cannot read {schedule}.", SCHEDULE_ADVICE)


def _advice_without_storages(cluster: Cluster) -> str:
    if key := misspelling_of_storages(cluster):
        return f"The spec has backup.{key}: if that is meant as backup.storages, correct the spelling."
    return "Add the storage, or disable the task."


def misspelling_of_storages(cluster: Cluster) -> str:
    """The key of the backup section that is one slip away from an absent or empty `storages`, or ""."""
    backup = mapping(cluster.spec, "backup")
    if backup.get("storages"):
        return ""
    others = (str(key) for key in backup if key != "storages")
    return "".join(nearest("storages", others, likeness=ONE_SLIP))


def agent_fails(spec: Field) -> Iterator[Finding]:
    """The operator meets these only once the members run."""
    backup, versions = spec["backup"], spec.snapshot.versions
    if not backup["enabled"].is_on:
        return
    types = ("s3", "azure", "filesystem", *(name for name, feature in _LATER_TYPES.items() if versions.has(feature)))
    for storage in backup["storages"].entries:
        type_ = storage["type"]
        if type_.is_none_of(*types) or type_.value == "":
            message = f"No backup can use {type_}, which is unknown to {versions.describe_binary()}."
            yield type_.refused(message, f"Use one of {listed(types, most=9)}.")
            continue
        for needed in (storage[type_.text][key] for key in _NEEDS.get(type_.text, ())):
            if needed.is_empty and not storage[type_.text].is_unresolved:
                yield needed.refused(f"No backup can use {storage} without {needed}.", "Add it.")
    recovery = [backup["pitr"]] if backup["pitr.enabled"].is_on else []
    for compression in (part["compressionType"] for part in (*_running_tasks(spec), *recovery)):
        if compression.is_none_of(*_COMPRESSIONS):
            message = f"The backup agent knows no such {compression}."
            yield compression.refused(message, f"Use one of {listed(_COMPRESSIONS, most=9)}.")


def backup_overridden(spec: Field) -> Iterator[Finding]:
    backup, recovery = spec["backup"], spec["backup.pitr.enabled"]
    if recovery.is_on and backup["enabled"].is_off:
        yield recovery.ignored("The operator turns point-in-time recovery off along with backups.", "Enable backups.")
    if not backup["enabled"].is_on:
        return
    has_one_storage = len(backup["storages"].entries) == 1
    if recovery.is_on and not has_one_storage and not spec.snapshot.versions.has(Feature.STANDING_BACKUP_CONFIG):
        message = "Before crVersion 1.20, the operator turns point-in-time recovery off unless there is one storage."
        yield recovery.ignored(message, "Keep exactly one storage, or upgrade.")
    seen = set[str]()
    for name in (task["name"] for task in _running_tasks(spec)):
        if name.text and name.text in seen:
            yield name.ignored(f"An earlier task has the name in {name}, and only the last runs.", "Rename one.")
        seen.add(name.text)
