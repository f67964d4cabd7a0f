"""The users of `spec.users` whose password the operator sets, and how it notes that it has."""

import base64
import hashlib
from collections import defaultdict
from typing import NamedTuple

from .cluster import Cluster, ReplicaSet
from .objects import items, mapping, text
from .secret import Secret
from .users import Login

# A tenant chooses how many users there are. Work that nobody asked for is done for this many.
MOST_CUSTOM_USERS = 50


class CustomUser(NamedTuple):
    name: str
    database: str
    secret: str
    key: str
    restricted: bool
    """Whether a role of the user lets it log in only from certain addresses."""

    def login(self, secret: Secret) -> Login | None:
        password = secret.data.get(self.key)
        return Login(self.name.encode(errors="replace"), password, self.database) if password else None


def custom_users(cluster: Cluster) -> list[CustomUser]:
    """The operator skips a second user of one name, and one with no role."""
    restricted = _restricted_roles(cluster)
    users, seen = [], set()
    for spec in items(cluster.spec, "users"):
        name, roles = text(spec, "name"), {text(role, "name") for role in items(spec, "roles")}
        if name not in seen and roles and text(spec, "db") != "$external":
            reference = mapping(spec, "passwordSecretRef")
            secret = text(reference, "name") or cluster.custom_users_secret
            key = (text(reference, "key") or "password") if reference else name
            users.append(CustomUser(name, text(spec, "db") or "admin", secret, key, bool(roles & restricted)))
        seen.add(name)
    return users


def _restricted_roles(cluster: Cluster) -> set[str]:
    """A role inherits the address restrictions of the roles that it includes."""
    roles, heirs = items(cluster.spec, "roles"), defaultdict(list)
    for role in roles:
        for included in items(role, "roles"):
            heirs[text(included, "role")].append(text(role, "role"))
    found = [text(role, "role") for role in roles if role.get("authenticationRestrictions")]
    for name in found:
        found += heirs.pop(name, ())
    return set(found)


def home_of_custom_users(cluster: Cluster) -> ReplicaSet | None:
    """Custom users are made through mongos, which keeps them on the config servers, or on the first replica set."""
    return cluster.replica_sets[-1] if cluster.enabled("sharding") else next(iter(cluster.shards), None)


def is_applied(cluster: Cluster, user: CustomUser, secret: Secret) -> bool:
    """Whether the operator has noted this password as set. The note's key changed with crVersion 1.23."""
    label = f"{cluster.name}-{user.name}"
    hashed = base64.b32encode(hashlib.sha256(label.encode(errors="replace")).digest()).decode().rstrip("=").lower()
    notes = (secret.annotations.get(f"percona.com/{key}") for key in (f"{label}-hash", hashed))
    return hashlib.sha256(secret.data.get(user.key, b"")).hexdigest() in notes
