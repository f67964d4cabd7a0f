"""The system users' keys, and what the operator does with their values."""

import secrets
import string
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import quote_plus, unquote_to_bytes

from .secret import Data, differing, text_fault
from .versions import Feature, Versions

ESCAPED_SUFFIX = "_ESCAPED"


@dataclass(frozen=True)
class Login:
    username: bytes = field(repr=False)
    password: bytes = field(repr=False)
    database: str = "admin"

    @property
    def is_text(self) -> bool:
        return all(value.decode(errors="ignore").encode() == value for value in (self.username, self.password))


class SystemUser:
    def __init__(self, prefix: str, default_name: str, builtin_roles: tuple[str, ...]) -> None:
        self.prefix, self.default_name, self.builtin_roles = prefix, default_name, builtin_roles
        self.user_key, self.password_key = f"{prefix}_USER", f"{prefix}_PASSWORD"
        self.keys = self.user_key, self.password_key
        self.escaped_keys = tuple(key + ESCAPED_SUFFIX for key in self.keys)

    def login(self, data: Data) -> Login | None:
        username, password = data.get(self.user_key), data.get(self.password_key)
        return Login(username, password) if username and password else None

    def login_left_in_copies(self, data: Data) -> Login | None:
        """Someone who edits the internal Secret by hand leaves the earlier password in its escaped copy."""
        copies = (unquote_to_bytes(data.get(key, b"").replace(b"+", b" ")) for key in self.escaped_keys)
        username, password = copies
        username = username or data.get(self.user_key, b"")
        return Login(username, password) if username and password not in (b"", data.get(self.password_key)) else None

    def entries(self, login: Login) -> dict[str, bytes]:
        return {self.user_key: login.username, self.password_key: login.password}


BACKUP = SystemUser("MONGODB_BACKUP", "backup", ("backup", "restore", "readWrite", "clusterMonitor"))
USER_ADMIN = SystemUser("MONGODB_USER_ADMIN", "userAdmin", ("userAdminAnyDatabase",))
DATABASE_ADMIN = SystemUser(
    "MONGODB_DATABASE_ADMIN",
    "databaseAdmin",
    ("readWriteAnyDatabase", "readAnyDatabase", "dbAdminAnyDatabase", "restore", "backup", "clusterMonitor"),
)
CLUSTER_ADMIN = SystemUser("MONGODB_CLUSTER_ADMIN", "clusterAdmin", ("clusterAdmin",))
CLUSTER_MONITOR = SystemUser("MONGODB_CLUSTER_MONITOR", "clusterMonitor", ("clusterMonitor",))
# The restore role, too, may change passwords.
USER_MANAGERS = (USER_ADMIN, BACKUP, DATABASE_ADMIN)
# In the operator's order of rotation: userAdmin, who makes the changes, comes last.
SYSTEM_USERS = (DATABASE_ADMIN, CLUSTER_ADMIN, CLUSTER_MONITOR, BACKUP, USER_ADMIN)
CORE_KEYS = tuple(key for user in SYSTEM_USERS for key in user.keys)
# Not every MongoDB version has this user's role. The operator grants the role in its next pass.
SEARCH = SystemUser("MONGODB_SEARCH", "searchCoordinator", ())


def all_logins(users: tuple[SystemUser, ...]) -> str:
    return "all six logins" if SEARCH in users else "all five logins"


def is_mongodb_key(key: str) -> bool:
    return key.startswith("MONGODB_") and not key.endswith(ESCAPED_SUFFIX)


def logins_in(data: Data) -> dict[str, bytes]:
    return {key: value for key, value in data.items() if is_mongodb_key(key)}


def internal_data(data: Data, versions: Versions) -> dict[str, bytes]:
    """What the operator would keep in the internal Secret for these keys."""
    if not versions.has(Feature.ESCAPED_COPIES):
        return dict(data)
    return {**data, **{key + ESCAPED_SUFFIX: quote_plus(value, safe="").encode() for key, value in data.items()}}


def changed_mongodb_keys(users: Data, internal: Data) -> list[str]:
    return sorted(differing(logins_in(users), internal))


def missing_core_keys(data: Data) -> list[str]:
    return [key for key in CORE_KEYS if key not in data]


def duplicate_usernames(data: Data, users: Iterable[SystemUser] = SYSTEM_USERS) -> list[str]:
    """The keys of the users that share a name with another."""
    keys_by_name = defaultdict(list)
    for user in users:
        if data.get(user.user_key):
            keys_by_name[data[user.user_key]].append(user.user_key)
    return [key for keys in keys_by_name.values() if len(keys) > 1 for key in keys]


def blocked_rename(users: Data, internal: Data) -> SystemUser | None:
    """The user at which each rotation fails: the operator renames one by one, and cannot make a user that exists."""
    order = (*SYSTEM_USERS, SEARCH)
    existing = {internal.get(user.user_key) for user in order}
    for user in order:
        old, new = internal.get(user.user_key), users.get(user.user_key)
        if old and new and old != new:
            if new in existing:
                return user
            existing = existing - {old} | {new}
    return None


def operator_can_rotate(users: Data, internal: Data) -> bool:
    """Whether the operator of a ready cluster has passwords to change, and may get as far as recording them."""
    return bool(changed_mongodb_keys(users, internal)) and blocked_rename(users, internal) is None


def value_faults(data: Data, versions: Versions, users: Iterable[SystemUser] = SYSTEM_USERS) -> dict[str, str]:
    unescaped = () if versions.has(Feature.ESCAPED_COPIES) else BACKUP.keys
    faults = {}
    for key in (key for user in users for key in user.keys):
        if (value := data.get(key)) is None:
            continue
        if fault := text_fault(value):
            faults[key] = fault
        elif key in USER_ADMIN.keys and (b'"' in value or b"\\" in value):
            faults[key] = "holds a double quote or a backslash, which breaks the operator's first login"
        elif key in unescaped and any(character in value for character in b"@:/?#%"):
            faults[key] = "holds a character that breaks the backup agent's URI before crVersion 1.19"
    return faults


def backup_faults(data: Data) -> dict[str, str]:
    """The operator escapes a space as a plus sign, which the driver does not turn back."""
    fault = "holds a space, with which the backup agent cannot log in"
    return {key: fault for key in BACKUP.keys if b" " in data.get(key, b"")}


def unusable_because(data: Data, versions: Versions, users: tuple[SystemUser, ...]) -> list[str]:
    """Everything that stops these values from serving as the system users."""
    reasons = [f"{key} is missing" for key in missing_core_keys(data)]
    reasons += [f"{key} {fault}" for key, fault in value_faults(data, versions, users).items()]
    if duplicates := duplicate_usernames(data, users):
        reasons.append(f"{', '.join(duplicates)} do not all differ")
    return reasons


def random_password() -> bytes:
    """Letters and digits only, which no URI, shell or script of the operator's can misread."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(24)).encode()


def random_users() -> dict[str, bytes]:
    logins = ((user, Login(user.default_name.encode(), random_password())) for user in SYSTEM_USERS)
    return {key: value for user, login in logins for key, value in user.entries(login).items()}
