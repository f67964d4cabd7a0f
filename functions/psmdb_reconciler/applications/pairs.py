"""The two users of spec.users that take turns behind one application's Secret."""

from collections.abc import Iterator
from typing import NamedTuple

from ..model import ownership
from ..model.checks import Outcomes
from ..model.findings import Code, Finding, blocked, yaml_patch
from ..model.snapshot import Snapshot
from ..psmdb.applications import Application, binding_secret
from ..psmdb.custom_users import CustomUser, custom_users
from ..psmdb.objects import PREFIX, Obj, is_name, items, text
from ..psmdb.references import Use
from ..psmdb.secret import data_of
from ..psmdb.users import Login


class Pair(NamedTuple):
    name: str
    users: tuple[CustomUser, CustomUser]

    def user(self, name: str | None) -> CustomUser | None:
        return next((user for user in self.users if user.name == name), None)

    def other_than(self, user: CustomUser) -> CustomUser:
        return self.users[user == self.users[0]]


def password_of(snapshot: Snapshot, user: CustomUser) -> bytes:
    return data_of(snapshot.secret(user.secret)).get(user.key, b"")


def login_with(user: CustomUser, password: bytes) -> Login:
    return Login(user.name.encode(errors="replace"), password, user.database)


def pair_named(snapshot: Snapshot, name: str | None) -> Pair | None:
    """None unless it is declared and sound."""
    application = next((one for one in snapshot.asked.applications if one.name == name), None)
    if application is None or fault_of(snapshot, application):
        return None
    declared = {user.name: user for user in custom_users(snapshot.cluster)}
    return Pair(application.name, (declared[application.users[0]], declared[application.users[1]]))


def pairs_of(snapshot: Snapshot) -> list[Pair]:
    return list(filter(None, (pair_named(snapshot, application.name) for application in snapshot.asked.applications)))


def application_of(snapshot: Snapshot, user_name: str) -> Application | None:
    return next((one for one in snapshot.asked.applications if user_name in one.users), None)


def pair_unsound(snapshot: Snapshot) -> Outcomes:
    return filter(None, (fault_of(snapshot, application) for application in snapshot.asked.applications))


def fault_of(snapshot: Snapshot, application: Application) -> Finding | None:
    fault = next(_faults(snapshot, application), None)
    if fault is None:
        return None
    message, ref = f"Application {application.name}: {fault.what}.", snapshot.cluster.ref
    patch = yaml_patch(f"{fault.verb} spec.users of {ref}", {"spec": {"users": fault.users}}) if fault.users else ""
    return blocked(Code.ApplicationInvalid, ref, message, fault.advice, patch=patch).at_keys(PREFIX + "applications")


class _Fault(NamedTuple):
    what: str
    advice: str
    verb: str = ""
    users: list[Obj] | None = None


def _faults(snapshot: Snapshot, application: Application) -> Iterator[_Fault]:
    """Each rests on there being none before it."""
    specs = {text(spec, "name"): spec for spec in reversed(items(snapshot.cluster.spec, "users"))}
    usable = {user.name: user for user in custom_users(snapshot.cluster) if user.name in application.users}
    model = next((specs[name] for name in application.users if name in usable), {})
    rights = _rights(model) if model else {"db": "admin", "roles": [{"name": "readWrite", "db": application.name}]}
    if absent := [name for name in application.users if name not in specs]:
        advice = "Add to spec.users. With no passwordSecretRef, the operator makes the password."
        added = [{"name": name, **rights} for name in absent]
        yield _Fault(f"spec.users lacks {' and '.join(absent)}", advice, "add to", added)
    for name in application.users:
        if name not in usable:
            what = f"the operator sets no password for {name}, which has no role or is in $external"
            yield _Fault(what, "Give both users the same db and roles.", "change in", [{"name": name, **rights}])
    first, second = (usable[name] for name in application.users)
    if first.database != second.database or _roles(specs[first.name]) != _roles(specs[second.name]):
        what = f"{first.name} and {second.name} differ in their db or roles, so a rotation would change its rights"
        yield _Fault(what, "Give both users the same db and roles.", "change in", [{"name": second.name, **rights}])
    for user in (first, second):
        yield from _password_faults(snapshot, user)


def _rights(spec: Obj) -> Obj:
    roles = [{"name": text(role, "name"), "db": text(role, "db")} for role in items(spec, "roles")]
    return {"db": text(spec, "db") or "admin", "roles": roles}


def _roles(spec: Obj) -> set[tuple[str, str]]:
    return {(text(role, "name"), text(role, "db")) for role in items(spec, "roles")}


def _password_faults(snapshot: Snapshot, user: CustomUser) -> Iterator[_Fault]:
    advice = "Remove its passwordSecretRef, or point that at a key of its own."
    supplied = data_of(snapshot.users)
    if user.name.encode() in (supplied.get(system_user.user_key) for system_user in snapshot.system_users):
        yield _Fault(f"{user.name} is a system user's name", "Choose another name.")
    # Its value would be copied to the application, and may be a member's key.
    if is_name(user.secret) and _serves_another_purpose(snapshot, user.secret):
        yield _Fault(f"the password of {user.name} is in {user.secret}, one of a cluster's own Secrets", advice)
    for other in custom_users(snapshot.cluster):
        if other != user and (other.secret, other.key) == (user.secret, user.key):
            yield _Fault(f"{user.name} and {other.name} have their password in the same key", advice)


def _serves_another_purpose(snapshot: Snapshot, name: str) -> bool:
    """Those that we make hold the system users' passwords, or the login of an application."""
    cluster, secret = snapshot.cluster, snapshot.secret(name)
    if name.startswith(f"{cluster.name}-reconciler-") or (secret and secret.made_by_us):
        return True
    if any(name == binding_secret(cluster, application.name) for application in snapshot.asked.applications):
        return True
    return any(ownership.claim_refusals(snapshot, name, Use.UNCLAIMED))


def database_of(snapshot: Snapshot, pair: Pair) -> str:
    """The one database on which the users have roles, admin aside; or ""."""
    spec = next(spec for spec in items(snapshot.cluster.spec, "users") if text(spec, "name") == pair.users[0].name)
    databases = {database for _, database in _roles(spec)} - {"admin"}
    return databases.pop() if len(databases) == 1 else ""
