"""From a kit and its bucket to the manifests of a restore that was checked. It needs no Kubernetes cluster."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

from ..backups.sharing import began_at
from ..kept.generations import Part
from ..kits.choice import choose, likeliest
from ..kits.comeback import Comeback, Source, comeback_of
from ..kits.format import BY_HAND, Kit, WrongKit
from ..kits.rehearsal import check_possible, rehearsal_of
from ..model.buckets import Contents, Effort, ListBackups
from ..model.errors import GiveUp
from ..model.findings import listed
from ..psmdb.buckets import Bucket, location_of
from ..psmdb.keys import encrypted_replica_sets
from ..psmdb.objects import text, timestamp
from ..psmdb.secret import Data
from ..psmdb.storage import Storage, storages
from ..recovery.shape import unfit_shapes
from .unseal_access import Wish, allowed, ask, given_keys, keys_for_cluster, kits_beside, own_bucket, read_backup, works

_MOST_BACKUPS_SEARCHED = 50


@dataclass
class Unsealed:
    comeback: Comeback
    checked: list[str]
    notes: list[str]


def from_bucket(bucket: Bucket, wish: Wish) -> Unsealed:
    bucket = allowed(wish, replace(bucket, keys=given_keys(wish, bucket)), wish.namespace)
    names = ask(wish, ListBackups(bucket, effort=Effort.ASKED)).backups
    if not names:
        raise GiveUp(f"{bucket.url} has no backup; the URL must end in the storage's prefix")
    candidates, notes = _candidates(bucket, names, wish), list[str]()
    # A kit from the time of the backup describes the cluster that took it. A later one knows later passwords.
    position = names.index(candidates[0])
    nearest = [*names[position:][:_MOST_BACKUPS_SEARCHED], *reversed(names[:position][-_MOST_BACKUPS_SEARCHED:])]
    if not (own := list(kits_beside(bucket, nearest, wish, notes))):
        raise GiveUp(f"{bucket.url} has no kit beside its backups; give the file that seal wrote")
    later: list[Kit] = []
    with suppress(GiveUp):
        newest_first = list(reversed(names[position + 1 :]))[:_MOST_BACKUPS_SEARCHED]
        later = list(islice(kits_beside(bucket, newest_first, wish, []), 1))
    unsealed = _unseal_by_either(own, later, bucket, candidates, wish)
    unsealed.notes[:0] = notes
    return unsealed


def _unseal_by_either(own: list[Kit], later: list[Kit], bucket: Bucket, candidates: list[str], wish: Wish) -> Unsealed:
    """The newest kit beside a backup describes the cluster, unless that has changed too much to take the backup."""
    newest, first = own[0], own[-1]
    fault = None
    if _knows_the_time(newest, candidates[0]) or not _knows_the_time(first, candidates[0]):
        try:
            return _unseal([*own, *later], _storage_at(newest, bucket, wish), bucket, candidates, wish)
        except WrongKit as error:
            fault = error
    if fault and first is newest:
        raise fault
    try:
        unsealed = _unseal([first, newest, *later], _storage_at(first, bucket, wish), bucket, candidates, wish)
    except WrongKit as error:
        raise fault or error from None
    reason = fault or "it knows no password of that time"
    unsealed.notes.insert(0, f"The cluster is as in the backup's first kit. The newest does not suit: {reason}.")
    return unsealed


def _knows_the_time(kit: Kit, backup_name: str) -> bool:
    """A kit of a cluster that was made again under the same name may not."""
    start = began_at(backup_name)
    return bool(start and kit.kept.at(Part.PASSWORDS, start))


def _storage_at(kit: Kit, bucket: Bucket, wish: Wish) -> Storage:
    """The bucket may be a copy of the cluster's own, under another name."""
    schemes = {"s3": ("s3", "minio"), "gs": ("gcs", "s3"), "azure": ("azure",)}[bucket.protocol]
    alike = [storage for storage in _storages(kit, wish) if storage.provider in schemes]
    if same := [storage for storage in alike if location_of(storage) == (bucket.name, bucket.prefix)]:
        return same[0]
    if not alike:
        raise GiveUp(f"the kit's cluster has no storage of the same type as {bucket.url}")
    storage = alike[0]
    moved = {"container" if bucket.protocol == "azure" else "bucket": bucket.name, "prefix": bucket.prefix}
    moved |= {"region": bucket.region} if bucket.region and "region" in storage.settings else {}
    settings = {key: value for key, value in storage.settings.items() if key != "endpointUrl"} | moved
    return replace(storage, settings=settings | ({"endpointUrl": bucket.endpoint} if bucket.endpoint else {}))


def _storages(kit: Kit, wish: Wish) -> list[Storage]:
    """The main one first, since only it has the oplog."""
    found = sorted(storages(kit.source), key=lambda storage: not storage.main)
    if wish.storage:
        found = [storage for storage in found if storage.name == wish.storage]
    if not found and wish.storage:
        raise GiveUp(f"the kit's cluster has no backup storage {wish.storage}")
    if not found:
        raise GiveUp(f"the kit's cluster has no backup storage, so there is nothing to restore. {BY_HAND}")
    return found


def from_file(kit: Kit, wish: Wish) -> Unsealed:
    """A key in the environment is tried only where the kit's does not work, since it may be for something else."""
    storage, namespace = _storages(kit, wish)[0], kit.source.namespace
    own = own_bucket(kit, storage, {})
    given = given_keys(wish, own)
    if given and not wish.settings.bucket_endpoint and own.endpoint and not wish.rehearsal_name:
        # Whoever wrote the kit chose that server.
        given = ()
    uses_given = given and (wish.rehearsal_name or not own.keys or not works(allowed(wish, own, namespace), wish))
    bucket = allowed(wish, replace(own, keys=given) if uses_given else own, namespace)
    names = ask(wish, ListBackups(bucket, effort=Effort.ASKED)).backups
    if not names:
        raise GiveUp(f"the kit's storage, {bucket.url}, has no backup to restore. {BY_HAND}")
    return _unseal([kit], storage, bucket, _candidates(bucket, names, wish), wish)


def _candidates(bucket: Bucket, names: tuple[str, ...], wish: Wish) -> list[str]:
    """The backup that is asked for; or the newest, and before it the one to use if that ended after the time."""
    if wish.backup and wish.backup not in names:
        raise GiveUp(f"{bucket.url} has no backup {wish.backup}; its newest are {listed(names[::-1])}")
    limit = wish.until if isinstance(wish.until, datetime) else datetime.max.replace(tzinfo=UTC)
    earlier = [name for name in reversed(names) if (began_at(name) or limit) < limit]
    if not (wish.backup or earlier):
        when = f" from before {timestamp(limit)}" if isinstance(wish.until, datetime) else ""
        raise GiveUp(f"{bucket.url} has no backup{when}")
    return [wish.backup] if wish.backup else earlier[:2]


def _keys_of_that_time(kits: list[Kit], part: Part, secret_name: str, start: datetime) -> dict[str, Data]:
    values = likeliest(kits, part, start, start)
    return {secret_name: values} if values and secret_name else {}


def _unseal(kits: list[Kit], storage: Storage, bucket: Bucket, candidates: list[str], wish: Wish) -> Unsealed:
    kit, name = kits[0], candidates[0]
    if kit.source.unmanaged:
        raise GiveUp(f"{kit.source.name} is unmanaged, and gets its data from the main site; unseal that site's kit")
    if wish.until and not storage.main:
        raise GiveUp(f"the agents read the oplog only from the main storage, and {storage.name} is another")
    contents, keys = read_backup(kits, storage, bucket, name, wish)
    if isinstance(wish.until, datetime) and contents.last_write and contents.last_write >= wish.until:
        name = candidates[-1]
        contents, keys = read_backup(kits, storage, bucket, name, wish)
    _check(contents, name, wish)
    if unfit := next(unfit_shapes(kit.source, contents), None):
        raise WrongKit(f"backup {name} {unfit.clause} in this kit; give a kit of that time, or another --backup")
    start = began_at(name) or contents.last_write or kit.sealed_at
    choice = choose(kits, contents, start)
    if contents.physical and encrypted_replica_sets(kit.source):
        found = _keys_of_that_time(kits, Part.KEY, kit.source.encryption_key_secret, contents.last_write or start)
        keys |= found
        how = "chosen by its date" if found else "the kit's newest, since it has none of that time"
        choice.notes.append(f"The encryption key is {how}. Nothing in a backup can test it.")
    until = contents.replay.until if contents.replay else None
    source = Source(storage, name, contents.kind, until, keys_for_cluster(kit, storage, bucket, wish, choice.notes))
    comeback = comeback_of(kit, choice, source, keys, wish.namespace or kit.source.namespace, datetime.now(UTC))
    if wish.rehearsal_name:
        check_possible(kits, wish.rehearsal_name, physical=contents.physical)
        comeback = rehearsal_of(kit, comeback, source, wish.rehearsal_name)
    notes = [*(f"This was not checked: {what}." for what in contents.unchecked), *choice.notes, *comeback.notes]
    notes += _cautions(storage, bucket, contents)
    return Unsealed(comeback, [*_checked(kit, name, contents, wish), *choice.checked], notes)


def _cautions(storage: Storage, bucket: Bucket, contents: Contents) -> Iterator[str]:
    if contents.is_selective:
        yield "This backup holds only chosen collections."
    if contents.physical and (version := contents.mongodb_version):
        yield f"Only MongoDB {version[0]}.{version[1]} restores this backup. See that the cluster's image is of it."
    named = text(storage.settings, "endpointUrl").rstrip("/")
    if bucket.endpoint and bucket.endpoint.rpartition("://")[2] != named.rpartition("://")[2]:
        yield (
            f"The backup was checked at {bucket.endpoint}, and the manifests name the storage's own server. If that"
            " is a copy, and no other way to the same one, set endpointUrl in the cluster and in the Restore."
        )


def _check(contents: Contents, name: str, wish: Wish) -> None:
    if contents.damage:
        what = listed(contents.damage, len(contents.damage))
        raise GiveUp(f"backup {name} cannot be restored: {what}. Choose another with --backup, or an earlier --time")
    if contents.kind == "external":
        raise GiveUp(f"the data of backup {name} is in volume snapshots, and not in the bucket; choose another")
    if contents.is_selective and not wish.backup:
        raise GiveUp(f"backup {name} holds only chosen collections; name it, or a whole one, with --backup")
    # With no oplog at all after the newest backup, that backup is the latest there is.
    if contents.replay_fault and (wish.until or contents.has_later_oplog):
        way = f"--time {timestamp(contents.reaches)}" if contents.reaches else f"--backup {name}"
        raise GiveUp(
            f"backup {name} does not lead to that time: {contents.replay_fault}. The most that it has is {way}"
        )


def _checked(kit: Kit, name: str, contents: Contents, wish: Wish) -> Iterator[str]:
    yield f"The kit of {kit.source.namespace}/{kit.source.name} was sealed at {timestamp(kit.sealed_at)}."
    how = "passed their checksums" if wish.reads_all else "are there; --read-all verifies their checksums"
    yield f"The {contents.objects} objects of backup {name} {how}."
    if last := (contents.replay.until if contents.replay else contents.last_write):
        yield f"The restore brings back the data as of {timestamp(last)}."
