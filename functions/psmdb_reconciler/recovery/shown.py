"""What a backup's own objects show: whether they are whole, and whether its users have the cluster's passwords."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..model.buckets import Accounts, Contents, Replay
from ..model.findings import listed
from ..model.snapshot import Snapshot
from ..psmdb.custom_users import MOST_CUSTOM_USERS, CustomUser, custom_users, home_of_custom_users
from ..psmdb.objects import timestamp
from ..psmdb.secret import data_of
from ..psmdb.users import BACKUP, DATABASE_ADMIN, Login, SystemUser
from .fit import Misfit
from .ways_in import candidates


class _Rejected(NamedTuple):
    system: list[str]
    custom: list[str]

    def __str__(self) -> str:
        return listed([*self.system, *(f"custom user {name}" for name in self.custom)])

    def __bool__(self) -> bool:
        return bool(self.system or self.custom)


def _logins(snapshot: Snapshot) -> dict[SystemUser, Login]:
    data = data_of(snapshot.internal or snapshot.users)
    return {user: login for user in snapshot.system_users if (login := user.login(data))}


def _tested_custom_users(snapshot: Snapshot) -> list[CustomUser]:
    """Each test costs a slow hash, so all are tested only for a person who waits for the answer."""
    users = custom_users(snapshot.cluster)
    return users if snapshot.backup_in_question else users[:MOST_CUSTOM_USERS]


def leaves_custom_users_out(snapshot: Snapshot) -> bool:
    return len(_tested_custom_users(snapshot)) < len(custom_users(snapshot.cluster))


def _custom_logins(snapshot: Snapshot) -> Iterator[tuple[str, Login]]:
    reserved = {login.username for login in _logins(snapshot).values()}
    for user in _tested_custom_users(snapshot):
        secret = snapshot.secret(user.secret)
        if secret and (login := user.login(secret)) and login.username not in reserved:
            yield user.name, login


def _rejected(snapshot: Snapshot, accounts: Mapping[str, Accounts], *, spares_backup_user: bool) -> _Rejected:
    """The operator makes a custom user that the backup lacks."""
    logins = {user: login for user, login in _logins(snapshot).items() if not (spares_backup_user and user is BACKUP)}
    system = [user.prefix for user, login in logins.items() if not all(one.accepts(login) for one in accounts.values())]
    home = home_of_custom_users(snapshot.cluster)
    held = accounts.get(home.name_in_mongodb, Accounts({})) if home else Accounts({})
    return _Rejected(
        system, [name for name, login in _custom_logins(snapshot) if held.has(login) and not held.accepts(login)]
    )


def can_compare(snapshot: Snapshot, contents: Contents) -> bool:
    knows_the_end = contents.replay is None or contents.replay.accounts is not None
    return contents.accounts is not None and knows_the_end and bool(_logins(snapshot))


def _backup_users_changes(snapshot: Snapshot, replay: Replay) -> int:
    login = _logins(snapshot).get(BACKUP)
    return len(replay.changes.get((login.database, login.username), ())) if login else 0


def misfit_shown(snapshot: Snapshot, title: str, contents: Contents) -> Misfit | None:
    """For contents that can be compared. A logical restore spares the backup user, unless the oplog changes it."""
    login = _logins(snapshot).get(BACKUP)
    is_replaced = login is not None and (login.database, login.username) in contents.changed_meanwhile
    at_first = _rejected(snapshot, contents.accounts or {}, spares_backup_user=not is_replaced)
    replay = contents.replay
    if replay is None or replay.accounts is None:
        message = f"In {title}, these have other passwords than the cluster's: {at_first}."
        strands = BACKUP.prefix in at_first.system
        has_way_in = not strands or _knows_a_login(snapshot, contents.accounts or {})
        misfit = Misfit(message, locks_out=bool(at_first.system), has_way_in=has_way_in, strands=strands)
        return misfit if at_first else None
    changes = _backup_users_changes(snapshot, replay)
    at_last = _rejected(snapshot, replay.accounts, spares_backup_user=not changes)
    if at_last:
        message = f"At {timestamp(replay.until)}, these had other passwords than the cluster's: {at_last}."
        strands = BACKUP.prefix in at_last.system
        has_way_in = not strands or _knows_a_login(snapshot, replay.accounts)
        return Misfit(
            message, locks_out=bool(at_last.system or at_first.system), has_way_in=has_way_in, strands=strands
        )
    if at_first.system or changes > 1:
        message = f"The passwords at {timestamp(replay.until)} are the cluster's, but the oplog passes through others."
        return Misfit(message, has_way_in=True, may_begin_again=changes > 1)
    return None


def _knows_a_login(snapshot: Snapshot, accounts: Mapping[str, Accounts]) -> bool:
    """One that may both read the agents' records and set passwords."""
    logins = {
        login for _, data in candidates(snapshot) for user in (BACKUP, DATABASE_ADMIN) if (login := user.login(data))
    }
    return all(any(map(one.accepts, logins)) for one in accounts.values())
