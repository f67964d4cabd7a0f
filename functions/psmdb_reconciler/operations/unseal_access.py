"""How unseal reaches a bucket: with whose key, and with which customer key. It reads the kits and the backup."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ..backups.access import as_allowed
from ..backups.sharing import began_at
from ..clients import age
from ..clients.buckets.answers import answer, probe_allowance, read_object
from ..clients.buckets.objects import Progress
from ..kept.generations import Part
from ..kits.choice import likeliest
from ..kits.format import BY_HAND, MOST_BYTES, Kit, WrongKit, kit_in
from ..model.buckets import BucketRequest, Contents, Effort, ListKits, Moment, ReadBackup
from ..model.errors import GiveUp, Unreachable
from ..model.settings import Settings
from ..psmdb.buckets import Bucket, NoAccess, Protocol, bucket_of, keys_in
from ..psmdb.objects import text
from ..psmdb.secret import Data
from ..psmdb.storage import GCS_KEYS, SSE_CUSTOMER_KEY, Storage

_MOST_KITS_TRIED, _MOST_KEYS_TRIED = 5, 10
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


def ask(wish: Wish, request: BucketRequest) -> Any:
    try:
        return answer(request, probe_allowance(), wish.progress)
    except Unreachable as error:
        raise GiveUp(f"{request.bucket.url} could not be read: {error}") from None


def open_kit(content: bytes, name: str, wish: Wish) -> Kit:
    try:
        return kit_in(age.decrypt(content, wish.identities))
    except GiveUp as error:
        raise GiveUp(f"{name} cannot be opened: {error}") from None


def keys_in_environment(protocol: Protocol, environment: Mapping[str, bytes]) -> tuple[tuple[str, str], ...]:
    """Raises NoAccess. A person's AWS variables are for Amazon where there are Google's beside them."""
    if protocol == "gs" and all(map(environment.get, GCS_KEYS)):
        environment = {name: environment[name] for name in GCS_KEYS}
    keys = keys_in(protocol, environment)
    if not (keys and protocol == "s3" and (token := environment.get(_SESSION_TOKEN))):
        return keys
    if not (token.isascii() and token.decode().isprintable()):
        raise NoAccess(f"{_SESSION_TOKEN} is not a valid value")
    return (*keys, (_SESSION_TOKEN, token.decode()))


def given_keys(wish: Wish, bucket: Bucket) -> tuple[tuple[str, str], ...]:
    with suppress(NoAccess):
        return keys_in_environment(bucket.protocol, wish.environment)
    return ()


def allowed(wish: Wish, bucket: Bucket, namespace: str) -> Bucket:
    try:
        return as_allowed(bucket, wish.settings, namespace)
    except NoAccess as reason:
        advice = "Or give its key in the environment"
        if bucket.endpoint and not wish.settings.bucket_endpoint:
            advice += ". With a kit in a file, add --bucket-endpoint"
        raise GiveUp(f"{bucket.url} cannot be read: {reason}. {advice}") from None


def kits_beside(bucket: Bucket, names: list[str], wish: Wish, notes: list[str]) -> Iterator[Kit]:
    """The newest and then the first that open, beside the first backup that has one. Each is read when it is asked for.

    Raises GiveUp where some were found, and none of the first few opens.
    """
    faults: list[GiveUp] = []
    for name in names:
        paths = list(ask(wish, ListKits(bucket, name, effort=Effort.ASKED)))
        while paths and len(faults) < _MOST_KITS_TRIED:
            newest = _kit_at(bucket, paths.pop(), wish)
            if isinstance(newest, Kit):
                notes += [f"Another kit was used, since {fault}." for fault in faults[:1]]
                earlier = (_kit_at(bucket, path, wish) for path in paths[:_MOST_KITS_TRIED])
                yield newest
                yield from islice((kit for kit in earlier if isinstance(kit, Kit)), 1)
                return
            faults.append(newest)
        if len(faults) >= _MOST_KITS_TRIED:
            break
    if faults:
        raise faults[0]


def _kit_at(bucket: Bucket, path: str, wish: Wish) -> Kit | GiveUp:
    """Or why it does not open."""
    try:
        return open_kit(read_object(bucket, path, 2 * MOST_BYTES) or b"", path, wish)
    except GiveUp as error:
        return error
    except Unreachable as error:
        return GiveUp(f"{path} could not be read: {error}")


def own_bucket(kit: Kit, storage: Storage, changed: Mapping[str, Data]) -> Bucket:
    def data_of(name: str) -> Data | None:
        return {**kit.secret_data.get(name, {}), **changed.get(name, {})} or None

    try:
        return bucket_of(storage, data_of, text(kit.source.spec, "secrets", "sse"))
    except NoAccess as reason:
        raise GiveUp(f"storage {storage.name} cannot be checked: {reason}. {BY_HAND}") from None


def works(bucket: Bucket, wish: Wish) -> bool:
    try:
        ask(wish, ListKits(bucket, "any", effort=Effort.ASKED))
    except GiveUp:
        return False
    return True


def _customer_keys(kits: list[Kit], storage: Storage, name: str) -> list[dict[str, Data]]:
    """Each way to fill secrets.sse, the likeliest first. The storage itself tells which is right."""
    secret_name = text(kits[0].source.spec, "secrets", "sse")
    if SSE_CUSTOMER_KEY not in storage.sse_keys or not secret_name:
        return [{}]
    start = began_at(name) or kits[0].sealed_at
    holders = [likeliest(kits, Part.CUSTOMER_KEY, start, start) or {}]
    holders += [kit.secret_data.get(text(kit.source.spec, "secrets", "sse"), {}) for kit in kits]
    holders += [kept.values for kit in kits for kept in reversed(kit.kept.of_part(Part.CUSTOMER_KEY))]
    values = dict.fromkeys(holder[SSE_CUSTOMER_KEY] for holder in holders if SSE_CUSTOMER_KEY in holder)
    return [{secret_name: {SSE_CUSTOMER_KEY: value}} for value in islice(values, _MOST_KEYS_TRIED)] or [{}]


def read_backup(
    kits: list[Kit], storage: Storage, bucket: Bucket, name: str, wish: Wish
) -> tuple[Contents, dict[str, Data]]:
    follows_oplog = not (wish.backup or wish.rehearsal_name) and storage.main
    until = wish.until or ("latest" if follows_oplog else None)
    effort = Effort.ALL if wish.reads_all else Effort.ASKED
    faults = []
    for keys in _customer_keys(kits, storage, name):
        if storage.encryption:
            bucket = replace(bucket, customer_key=own_bucket(kits[0], storage, keys).customer_key)
        try:
            return ask(wish, ReadBackup(bucket, name, until, effort=effort)), keys
        except GiveUp as error:
            faults.append(error)
    raise WrongKit(str(faults[0]))


def keys_for_cluster(kit: Kit, storage: Storage, used: Bucket, wish: Wish, notes: list[str]) -> Data:
    """A person's own key may open far more than this bucket, so it goes into the cluster only where it has to."""
    if not storage.secret:
        return {}
    given = {name: value.encode() for name, value in given_keys(wish, used)}
    if not wish.rehearsal_name:
        with suppress(GiveUp):
            own = own_bucket(kit, storage, {})
            if not own.keys or own.keys == used.keys or works(replace(used, keys=own.keys), wish):
                return {}
        notes.append(
            f"The kit's key for the storage does not work, so Secret {storage.secret} has the one that you gave."
        )
    elif given and given.items() <= kit.secret_data.get(storage.secret, {}).items():
        notes.append("The key that you gave is the cluster's own, which may write. A read-only one is safer.")
    is_of_another_type = storage.provider != "gcs" and GCS_KEYS[0] in given
    if not given or is_of_another_type or _SESSION_TOKEN in given:
        kind = "a read-only key" if wish.rehearsal_name else "a key"
        raise GiveUp(f"the new cluster needs {kind} for {used.url} that is not temporary; give it in the environment")
    return given
