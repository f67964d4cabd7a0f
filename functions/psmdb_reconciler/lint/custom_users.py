"""The entries of spec.users that the operator skips or fails on. It says so only in its log."""

import re

from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, blocked, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import Obj, items, mapping, text
from psmdb_reconciler.psmdb.versions import Feature

_ANNOTATION_NAME = re.compile(r"[A-Za-z0-9][-\w.]{0,62}", re.ASCII)
_SECRET_KEY = re.compile(r"[-\w.]{1,253}", re.ASCII)


def custom_user_unusable(snapshot: Snapshot) -> Outcomes:
    """No name is repeated, since a reserved one is a value of the users Secret."""
    ref, seen, reserved = snapshot.cluster.ref, set(), _reserved_names(snapshot)
    for index, user in enumerate(items(snapshot.cluster.spec, "users")):
        name, skips = text(user, "name"), f"The operator skips users[{index}]"
        if name.encode(errors="replace") in reserved:
            yield warning(Code.SettingIgnored, ref, f"{skips}, which has a system user's name.", "Rename it.")
        elif name in seen and snapshot.versions.has(Feature.UNIQUE_USERS):
            message = f"{skips}: an earlier user has its name, and a different db does not count."
            yield warning(Code.SettingIgnored, ref, message, "Rename it, or give the first one both sets of roles.")
        elif not user.get("roles") and snapshot.versions.has(Feature.CUSTOM_ROLES):
            yield warning(Code.SettingIgnored, ref, f"{skips}, which has no role.", "Give it a role.")
        elif text(user, "db") != "$external" and not snapshot.unresolved(name):
            yield from _name_faults(snapshot, f"users[{index}]", user)
        seen.add(name)


def _reserved_names(snapshot: Snapshot) -> set[bytes]:
    data = snapshot.users.data if snapshot.users else {}
    defaults = {user.user_key: user.default_name.encode() for user in snapshot.system_users}
    return {value for key, value in {**defaults, **data}.items() if "_USER" in key and value}


def _name_faults(snapshot: Snapshot, field: str, user: Obj) -> Outcomes:
    cluster, versions, name = snapshot.cluster, snapshot.versions, text(user, "name")
    if not mapping(user, "passwordSecretRef") and not _SECRET_KEY.fullmatch(name):
        message = f"The operator keeps the password of {field} under its name, which no key of a Secret can have."
        yield blocked(Code.CustomUserNameInvalid, cluster.ref, message, "Give it a passwordSecretRef, or rename it.")
    # A variable in the cluster's name stands for one character at least.
    prefix = "x" if snapshot.unresolved(cluster.name) else cluster.name
    annotation = f"{prefix}-{name}-hash" if versions.has(Feature.CUSTOM_ROLES) else f"{name}-hash"
    if not versions.has(Feature.HASHED_USER_NOTES) and not _ANNOTATION_NAME.fullmatch(annotation):
        room = 63 - len(annotation) + len(name)
        message = f"The operator builds an annotation's key from the name of {field}, and the API server refuses it."
        advice = f"Use at most {room} letters, digits, -, _ and . in the name, or raise crVersion to 1.23."
        yield blocked(Code.CustomUserNameInvalid, cluster.ref, message, advice)
