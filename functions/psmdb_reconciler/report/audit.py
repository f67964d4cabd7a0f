"""Each password, key and certificate of a cluster: its age, its last proven change, and when it is due."""

from collections.abc import Iterator, Sequence
from itertools import chain

from ..certificates import pki
from ..keys.standing import KeyState, standing_of
from ..model.findings import Link
from ..model.snapshot import Snapshot
from ..pmm.credential import chosen_keys
from ..psmdb.custom_users import custom_users
from ..psmdb.keys import ENCRYPTION_KEY, KEYFILE_KEY, encrypted_replica_sets
from ..psmdb.references import Reference, references
from ..psmdb.secret import data_of
from ..psmdb.storage import storages
from . import audit_certificates, audit_passwords
from .items import Item, Place, Sort
from .shown import Gap, Shown, noting_gap

_KEY_NOTES = {
    KeyState.PROVEN: "It opens the volumes.",
    KeyState.REPLACED: "It is not the key that the volumes were written with.",
    KeyState.UNPROVEN: "It is not known to open the volumes.",
    KeyState.ACCEPTED: "A person accepted it, and not every mongod has started with it.",
}


class Audit(Shown):
    items: Sequence[Item] = ()
    not_checked: Sequence[Gap] = ()


def audit_of(snapshot: Snapshot) -> Audit:
    parts = {
        "the system users' passwords": audit_passwords.of_system_users,
        "the custom users' passwords": audit_passwords.of_custom_users,
        "the applications' passwords": audit_passwords.of_applications,
        "the PMM credential": _pmm_credential,
        "the encryption key": _encryption_key,
        "the keyfile": _keyfile,
        "the members' certificates": audit_certificates.of_members,
        "the clients' certificates": audit_certificates.of_clients,
        "the other Secrets": _other_secrets,
    }
    items: list[Item] = []
    gaps: list[Gap] = []
    for part, items_of in parts.items():
        with noting_gap(gaps, part):
            items += items_of(snapshot)
    return Audit(items=sorted(items, key=lambda item: list(Sort).index(item.kind)), not_checked=gaps)


def _pmm_credential(snapshot: Snapshot) -> Iterator[Item]:
    if snapshot.cluster.enabled("pmm"):
        place = Place(Sort.KEY, "PMM credential", snapshot.cluster.users_secret, Link.PMM)
        yield place.holding(snapshot.users, chosen_keys(snapshot, data_of(snapshot.users)))


def _encryption_key(snapshot: Snapshot) -> Iterator[Item]:
    if encrypted_replica_sets(snapshot.cluster):
        standing = standing_of(snapshot)
        place = Place(Sort.KEY, "encryption key", standing.name, Link.KEY)
        yield place.holding(
            standing.secret, [ENCRYPTION_KEY], since=standing.since, note=_KEY_NOTES.get(standing.state, "")
        )


def _keyfile(snapshot: Snapshot) -> Iterator[Item]:
    if snapshot.cluster.uses_keyfile:
        name = snapshot.cluster.keyfile_secret
        yield Place(Sort.KEY, "keyfile", name, Link.KEYFILE).holding(snapshot.secret(name), [KEYFILE_KEY])


def _other_secrets(snapshot: Snapshot) -> Iterator[Item]:
    """Storage keys, tokens, CA bundles, and whatever else the spec names."""
    of_custom_users = {user.secret for user in custom_users(snapshot.cluster)}
    named: dict[tuple[str, str], Reference] = {}
    for reference in references(snapshot.cluster, snapshot.versions):
        is_a_password = reference.field.startswith("users[") and reference.name in of_custom_users
        if not (reference.generated or reference.gate or reference.field == "secrets.keyFile" or is_a_password):
            named.setdefault((reference.field, reference.name), reference)
    storage_keys = {
        f"{storage.field}.{storage.provider}.credentialsSecret": f"key of storage {storage.name}"
        for storage in storages(snapshot.cluster)
    }
    for reference in named.values():
        secret = snapshot.secret(reference.name)
        keys = [key for keys in reference.key_sets for key in keys] or list(data_of(secret))
        link = Link.BACKUPS if reference.field.startswith(("backup.", "secrets.sse")) else Link.OTHER_SECRETS
        place = Place(Sort.KEY, storage_keys.get(reference.field, reference.field), reference.name, link)
        bundles = {key: pki.load_certificates(data_of(secret).get(key, b"")) for key in keys}
        for certificate in dict.fromkeys(chain.from_iterable(bundles.values())):
            yield audit_certificates.item_for(place, certificate)
        if secret and not reference.needs_keys and secret.data.keys().isdisjoint(keys):
            yield place.item(note="It holds no key, so the pods' own cloud identity is used.")
        elif not (bundles and all(bundles.values())):
            yield place.holding(secret, [key for key in keys if not bundles[key]])
