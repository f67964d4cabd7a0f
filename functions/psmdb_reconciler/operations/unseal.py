"""From a kit and its bucket to the manifests of a restore that was checked. It needs no Kubernetes cluster."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from ..backups.access import as_allowed
from ..backups.sharing import began_at
from ..clients import age
from ..clients.buckets.answers import answer, probe_allowance, read_object
from ..clients.buckets.objects import Progress
from ..kits.choice import choose, likeliest
from ..kits.comeback import Comeback, Source, comeback_of
from ..kits.format import MOST_BYTES, Kit, kit_in
from ..kits.rehearsal import check_possible, rehearsal_of
from ..model.buckets import BucketRequest, Contents, Effort, ListBackups, ListKits, Moment, ReadBackup
from ..model.errors import GiveUp, Unreachable
from ..model.findings import listed
from ..model.settings import Settings
from ..psmdb.buckets import Bucket, NoAccess, bucket_of, keys_in, location_of
from ..psmdb.keys import encrypted_replica_sets
from ..psmdb.objects import text, timestamp
from ..psmdb.secret import Data
from ..psmdb.storage import SSE_CUSTOMER_KEY, Storage, storages
from ..recovery.generations import Part
from ..recovery.shape import unfit_shapes

_MOST_BACKUPS_SEARCHED, _MOST_KITS_TRIED = 50, 5
_SESSION_TOKEN = "AWS_SESSION_TOKEN"


@dataclass(frozen=True)
class Wish:
    identities: list[Any] = field(repr=False)
    environment: Mapping[str, bytes] = field(repr=False)
    """A storage's key, under the names that it has in the storage's Secret."""
    settings: Settings
    namespace: str = ""
    rehearsal_name: str = ""
    storage: str = ""
    backup: str = ""
    until: Moment | None = None
    reads_all: bool = False
    progress: Progress | None = None


@dataclass
class Unsealed:
    comeback: Comeback
    checked: list[str]
    notes: list[str]


def _ask(wish: Wish, request: BucketRequest) -> Any:
    try:
        return answer(request, probe_allowance(), wish.progress)
    except Unreachable as error:
        raise GiveUp(f"{request.bucket.url} could not be read: {error}") from None


def open_kit(content: bytes, name: str, wish: Wish) -> Kit:
    try:
        return kit_in(age.decrypt(content, wish.identities))
    except GiveUp as error:
        raise GiveUp(f"{name} cannot be opened: {error}") from None


def _given_keys(wish: Wish, bucket: Bucket) -> tuple[tuple[str, str], ...]:
    with suppress(NoAccess):
        if keys := keys_in(bucket.protocol, wish.environment):
            token = wish.environment.get(_SESSION_TOKEN) if bucket.protocol == "s3" else None
            return (*keys, (_SESSION_TOKEN, token.decode(errors="replace"))) if token else keys
    return ()


def _allowed(wish: Wish, bucket: Bucket, namespace: str) -> Bucket:
    try:
        return as_allowed(bucket, wish.settings, namespace)
    except NoAccess as reason:
        raise GiveUp(f"{bucket.url} cannot be read: {reason}. Or give its key in the environment") from None


def from_bucket(bucket: Bucket, wish: Wish) -> Unsealed:
    bucket = _allowed(wish, replace(bucket, keys=_given_keys(wish, bucket)), wish.namespace)
    names = _ask(wish, ListBackups(bucket, effort=Effort.ASKED)).backups
    candidates, notes = _candidates(bucket, names, wish), list[str]()
    # A kit from the time of the backup describes the cluster that took it. A later one knows later passwords.
    position = names.index(candidates[0])
    nearest = [*names[position:][:_MOST_BACKUPS_SEARCHED], *reversed(names[:position][-_MOST_BACKUPS_SEARCHED:])]
    if (own := next(_kits_beside(bucket, nearest, wish, notes), None)) is None:
        raise GiveUp(f"{bucket.url} has no kit beside its backups; give the file that seal wrote")
    later: list[Kit] = []
    with suppress(GiveUp):
        found = next(
            _kits_beside(bucket, list(reversed(names[position + 1 :]))[:_MOST_BACKUPS_SEARCHED], wish, []), None
        )
        later = [found] if found else []
    unsealed = _unseal([own, *later], _storage_at(own, bucket, wish), bucket, candidates, wish)
    unsealed.notes[:0] = notes
    return unsealed


def _kits_beside(bucket: Bucket, names: list[str], wish: Wish, notes: list[str]) -> Iterator[Kit]:
    """The newest one that opens beside each. Raises GiveUp where some were found, and none of the first few opens."""
    faults: list[GiveUp] = []
    for name in names:
        for path in reversed(_ask(wish, ListKits(bucket, name, effort=Effort.ASKED))):
            try:
                kit = open_kit(read_object(bucket, path, 2 * MOST_BYTES) or b"", path, wish)
            except (GiveUp, Unreachable) as error:
                faults.append(error if isinstance(error, GiveUp) else GiveUp(f"{path} could not be read: {error}"))
                if len(faults) >= _MOST_KITS_TRIED:
                    raise faults[0] from None
                continue
            notes += [f"Another kit was used, since {fault}." for fault in faults[:1]]
            yield kit
            break
    if faults:
        raise faults[0]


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
    if not found:
        raise GiveUp(f"the kit's cluster has no backup storage {wish.storage}".strip())
    return found


def _own_bucket(kit: Kit, storage: Storage, changed: Mapping[str, Data]) -> Bucket:
    def data_of(name: str) -> Data | None:
        return {**kit.secret_data.get(name, {}), **changed.get(name, {})} or None

    try:
        return bucket_of(storage, data_of, text(kit.source.spec, "secrets", "sse"))
    except NoAccess as reason:
        raise GiveUp(
            f"storage {storage.name} cannot be checked: {reason}. age --decrypt opens the kit itself"
        ) from None


def from_file(kit: Kit, wish: Wish) -> Unsealed:
    """A key in the environment is tried only where the kit's does not work, since it may be for something else."""
    storage, namespace = _storages(kit, wish)[0], kit.source.namespace
    own = _own_bucket(kit, storage, {})
    given = _given_keys(wish, own)
    if given and not wish.settings.bucket_endpoint and own.endpoint and not wish.rehearsal_name:
        # Whoever wrote the kit chose that server.
        given = ()
    uses_given = given and (wish.rehearsal_name or not own.keys or not _works(_allowed(wish, own, namespace), wish))
    bucket = _allowed(wish, replace(own, keys=given) if uses_given else own, namespace)
    names = _ask(wish, ListBackups(bucket, effort=Effort.ASKED)).backups
    return _unseal([kit], storage, bucket, _candidates(bucket, names, wish), wish)


def _works(bucket: Bucket, wish: Wish) -> bool:
    try:
        _ask(wish, ListKits(bucket, "any", effort=Effort.ASKED))
    except GiveUp:
        return False
    return True


def _candidates(bucket: Bucket, names: tuple[str, ...], wish: Wish) -> list[str]:
    """The backup that is asked for; or the newest, and before it the one to use if that ended after the time."""
    if wish.backup and wish.backup not in names:
        raise GiveUp(f"{bucket.url} has no backup {wish.backup}; its newest are {listed(names[::-1]) or 'none'}")
    limit = wish.until if isinstance(wish.until, datetime) else datetime.max.replace(tzinfo=UTC)
    earlier = [name for name in reversed(names) if (began_at(name) or limit) < limit]
    if not (wish.backup or earlier):
        when = f" from before {timestamp(limit)}" if names and isinstance(wish.until, datetime) else ""
        raise GiveUp(f"{bucket.url} has no backup{when}; the URL must end in the storage's prefix")
    return [wish.backup] if wish.backup else earlier[:2]


def _keys_of_that_time(kits: list[Kit], part: Part, secret_name: str, start: datetime) -> dict[str, Data]:
    values = likeliest(kits, part, start, start)
    return {secret_name: values} if values and secret_name else {}


def _read(kits: list[Kit], storage: Storage, bucket: Bucket, name: str, wish: Wish) -> tuple[Contents, dict[str, Data]]:
    kit, keys = kits[0], dict[str, Data]()
    if SSE_CUSTOMER_KEY in storage.sse_keys:
        sse_secret = text(kit.source.spec, "secrets", "sse")
        keys = _keys_of_that_time(kits, Part.CUSTOMER_KEY, sse_secret, began_at(name) or kit.sealed_at)
    if storage.encryption:
        bucket = replace(bucket, customer_key=_own_bucket(kit, storage, keys).customer_key)
    follows_oplog = not (wish.backup or wish.rehearsal_name) and storage.main
    until = wish.until or ("latest" if follows_oplog else None)
    effort = Effort.ALL if wish.reads_all else Effort.ASKED
    return _ask(wish, ReadBackup(bucket, name, until, effort=effort)), keys


def _unseal(kits: list[Kit], storage: Storage, bucket: Bucket, candidates: list[str], wish: Wish) -> Unsealed:
    kit, name = kits[0], candidates[0]
    if kit.source.unmanaged:
        raise GiveUp(f"{kit.source.name} is unmanaged, and gets its data from the main site; unseal that site's kit")
    if wish.until and not storage.main:
        raise GiveUp(f"the agents read the oplog only from the main storage, and {storage.name} is another")
    contents, keys = _read(kits, storage, bucket, name, wish)
    if isinstance(wish.until, datetime) and contents.last_write and contents.last_write >= wish.until:
        name = candidates[-1]
        contents, keys = _read(kits, storage, bucket, name, wish)
    _check(contents, name, wish)
    if unfit := next(unfit_shapes(kit.source, contents), None):
        raise GiveUp(f"backup {name} {unfit.clause} in this kit; give a kit of that time, or another --backup")
    start = began_at(name) or contents.last_write or kit.sealed_at
    choice = choose(kits, contents, start)
    if contents.physical and encrypted_replica_sets(kit.source):
        found = _keys_of_that_time(kits, Part.KEY, kit.source.encryption_key_secret, contents.last_write or start)
        keys |= found
        how = "chosen by its date" if found else "the kit's newest, since it has none of that time"
        choice.notes.append(f"The encryption key is {how}. Nothing in a backup can test it.")
    until = contents.replay.until if contents.replay else None
    source = Source(storage, name, contents.kind, until, _keys_for_cluster(kit, storage, bucket, wish, choice.notes))
    comeback = comeback_of(kit, choice, source, keys, wish.namespace or kit.source.namespace)
    if wish.rehearsal_name:
        check_possible(kit, wish.rehearsal_name, physical=contents.physical)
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


def _keys_for_cluster(kit: Kit, storage: Storage, used: Bucket, wish: Wish, notes: list[str]) -> Data:
    """A person's own key may open far more than this bucket, so it goes into the cluster only where it has to."""
    if not storage.secret:
        return {}
    given = {name: value.encode() for name, value in _given_keys(wish, used)}
    if not wish.rehearsal_name:
        with suppress(GiveUp):
            own = _own_bucket(kit, storage, {})
            if not own.keys or own.keys == used.keys or _works(replace(used, keys=own.keys), wish):
                return {}
        notes.append(
            f"The kit's key for the storage does not work, so Secret {storage.secret} has the one that you gave."
        )
    elif given and given.items() <= kit.secret_data.get(storage.secret, {}).items():
        notes.append("The key that you gave is the cluster's own, which may write. A read-only one is safer.")
    if not given or _SESSION_TOKEN in given:
        kind = "a read-only key" if wish.rehearsal_name else "a key"
        raise GiveUp(f"the new cluster needs {kind} for {used.url} that is not temporary; give it in the environment")
    return given
