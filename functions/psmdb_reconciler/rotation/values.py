"""The passwords from before and after a rotation, which its Secret keeps, and those that a store offers."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from ..model.annotations import ROTATION
from ..model.probes import StoredValue
from ..model.snapshot import Snapshot
from ..model.stores import is_allowed
from ..passwords.entries import OVERWRITTEN_PREFIX, TARGET_PREFIX, overwritten_in, under_prefix
from ..psmdb import users
from ..psmdb.cluster import Cluster
from ..psmdb.custom_users import CustomUser, custom_users
from ..psmdb.objects import PREFIX
from ..psmdb.pmm import PMM_KEYS, credential_fault
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, differing, text_fault
from ..psmdb.users import CORE_KEYS, SEARCH, SYSTEM_USERS, is_mongodb_key, logins_in

PASSWORD_KEYS = tuple(user.password_key for user in SYSTEM_USERS)
PAIR_PREFIX = "PAIR_"
_RETIRED_KEY = "RETIRED_DIGESTS"
_REMEMBERED_DIGESTS = 100


def custom_key(index: int) -> str:
    return f"CUSTOM_{index}"


def digest_of(password: bytes) -> bytes:
    return hashlib.sha256((PREFIX + ROTATION).encode() + password).hexdigest()[:16].encode()


def _prefixed(prefix: str, data: Data) -> dict[str, bytes]:
    return {prefix + key: value for key, value in data.items()}


class CustomChange(NamedTuple):
    user: CustomUser
    old: bytes
    new: bytes


class RotationValues(NamedTuple):
    """The values before and after the rotation that began last."""

    old: dict[str, bytes]
    new: dict[str, bytes]
    overwritten: tuple[Data, ...] = ()
    """Used logins from a store. One may be the only one that MongoDB accepts, until later logins are proven."""
    retired: tuple[bytes, ...] = ()
    """Digests of still older passwords, since a manifest may be several rotations behind. They stay in the Secret."""

    @property
    def data(self) -> dict[str, bytes]:
        data = self.old | _prefixed(TARGET_PREFIX, self.new)
        for index, logins in enumerate(self.overwritten):
            data |= _prefixed(f"{OVERWRITTEN_PREFIX}{index:03}_", logins)
        if self.retired:
            data[_RETIRED_KEY] = b" ".join(self.retired)
        return data

    def replaced_by(self, values: "RotationValues", *, new_served: bool) -> "RotationValues":
        """Retires the passwords no longer kept: the old ones, and the new ones if MongoDB has had them."""
        keys = (*PASSWORD_KEYS, *(key for key in self.old if not is_mongodb_key(key)))
        leaving = [self.old[key] for key in keys if key in self.old and self.old[key] != values.old.get(key)]
        given_up = differing(differing(self.new, values.old), values.new) if new_served else {}
        leaving += [given_up[key] for key in PASSWORD_KEYS if key in given_up]
        digests = tuple(dict.fromkeys((*self.retired, *map(digest_of, leaving))))
        # The first passwords are the likeliest to be in a manifest.
        first, later = digests[: len(PASSWORD_KEYS)], digests[len(PASSWORD_KEYS) :]
        added = tuple(logins for logins in values.overwritten if logins not in self.overwritten)
        return values._replace(overwritten=self.overwritten + added, retired=first + later[-_REMEMBERED_DIGESTS:])

    def is_retired(self, password: bytes) -> bool:
        return digest_of(password) in self.retired

    def was_replaced(self, key: str, value: bytes) -> bool:
        """By the rotation that began last, or by an earlier one."""
        return value == self.old.get(key) or self.is_retired(value)

    def old_keys_in(self, secret: Secret | None) -> list[str]:
        """The keys that hold a value which this rotation, or an earlier one, replaced."""
        held, latest = logins_in(secret.data) if secret else {}, self.old | self.new
        return sorted(key for key in differing(held, latest) if self.was_replaced(key, held[key]))

    @property
    def changes(self) -> dict[str, bytes]:
        return differing(logins_in(self.new), self.old)

    def have_landed(self, snapshot: Snapshot) -> bool:
        return bool(self.changes and snapshot.users and self.changes.items() <= snapshot.users.data.items())

    def custom_changes(self, cluster: Cluster, names: Sequence[str]) -> list[CustomChange]:
        """A user that has left the spec since is left out."""
        declared = {user.name: user for user in custom_users(cluster)}
        keys = ((name, custom_key(index)) for index, name in enumerate(names))
        complete = ((name, key) for name, key in keys if key in self.old and key in self.new)
        return [
            CustomChange(declared[name], self.old[key], self.new[key]) for name, key in complete if name in declared
        ]


def values_of(snapshot: Snapshot) -> RotationValues:
    if (secret := snapshot.secret(snapshot.cluster.rotation_secret)) is None:
        return RotationValues({}, {})
    others = TARGET_PREFIX, OVERWRITTEN_PREFIX, PAIR_PREFIX
    old = {key: secret.data[key] for key in secret.data if not key.startswith(others)}
    retired = tuple(old.pop(_RETIRED_KEY, b"").split())
    return RotationValues(old, under_prefix(TARGET_PREFIX, secret), overwritten_in(secret), retired)


def reads_store(snapshot: Snapshot) -> bool:
    return bool(snapshot.asked.users_source) and "store" in snapshot.settings.probes


def may_read(snapshot: Snapshot) -> bool:
    allowed = snapshot.settings.allowed_store_paths
    return reads_store(snapshot) and is_allowed(snapshot.asked.users_source, allowed, snapshot.cluster.namespace)


def usable_values(snapshot: Snapshot, answer: StoredValue) -> tuple[dict[str, bytes], list[str]]:
    """The values, and what is wrong with them."""
    stored, sharing = answer.value, snapshot.with_others_using(snapshot.cluster.users_secret, Use.USERS)
    # Where any cluster on this Secret has pmm-secret, the PMM keys are pmm-enable's to write.
    from_pmm_secret = any(other.asked.pmm_secret for other in sharing)
    wanted = (*CORE_KEYS, *SEARCH.keys, *(() if from_pmm_secret else PMM_KEYS))
    faults = [f"{key} is not a string" for key in wanted if not isinstance(stored.get(key, ""), str)]
    values = {key: stored[key].encode(errors="surrogatepass") for key in wanted if isinstance(stored.get(key), str)}
    backs_up = any(other.cluster.enabled("backup") for other in sharing)
    return values, faults or _faults(snapshot, values, backs_up=backs_up) or _taken_names(snapshot, values)


def _faults(snapshot: Snapshot, values: Data, *, backs_up: bool) -> list[str]:
    faults = snapshot.unusable_because(values)
    if backs_up:
        faults += [f"{key} {fault}" for key, fault in users.backup_faults(values).items()]
    for key in sorted(values.keys() - set(CORE_KEYS)):
        if fault := credential_fault(key, values[key]) if key in PMM_KEYS else text_fault(values[key]):
            faults.append(f"{key} {fault}")
    return list(dict.fromkeys(faults))


def _taken_names(snapshot: Snapshot, values: Data) -> list[str]:
    """The operator would fail at each try to set such a name."""
    held, internal = snapshot.users, snapshot.internal
    user = users.blocked_rename(values, internal.data) if internal else None
    if not (user and held) or held.data.get(user.user_key) == values[user.user_key] or not snapshot.data_evidence:
        return []
    return [f"{user.user_key} is the name that another system user has in MongoDB"]
