"""Which of a kit's passwords and keys a restore needs. Where the backup has users that can be read, they decide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ..kept.generations import Part
from ..model.buckets import Accounts, Contents
from ..model.errors import GiveUp
from ..model.findings import listed
from ..psmdb.custom_users import CustomUser, custom_users, home_of_custom_users
from ..psmdb.objects import timestamp
from ..psmdb.secret import Data
from ..psmdb.users import BACKUP, DATABASE_ADMIN, SEARCH, SYSTEM_USERS, Login, SystemUser
from .format import Kit, WrongKit


@dataclass
class Choice:
    logins: dict[str, bytes] = field(default_factory=dict, repr=False)
    """For the users Secret. What is not here stays as the kit has it."""
    custom: dict[CustomUser, bytes] = field(default_factory=dict, repr=False)
    checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def likeliest(kits: Sequence[Kit], part: Part, start: datetime, end: datetime) -> Data | None:
    """A generation that surely was in use then, or else the last one that had come by then."""
    for kit in kits:
        if sure := [generation for generation in kit.kept.of_part(part) if generation.was_in_use(start, end)]:
            return sure[-1].values
    earlier = list(filter(None, (kit.kept.at(part, end) for kit in kits)))
    return max(earlier, key=lambda generation: generation.period.since).values if earlier else None


def _sets_of_logins(kits: Sequence[Kit]) -> Iterator[Data]:
    for kit in kits:
        yield kit.secret_data.get(kit.source.users_secret, {})
        yield from (generation.values for generation in reversed(kit.kept.of_part(Part.PASSWORDS)))
        yield from kit.logins


def _fitting(kits: Sequence[Kit], user: SystemUser, accounts: Mapping[str, Accounts]) -> Login | None:
    logins = dict.fromkeys(filter(None, map(user.login, _sets_of_logins(kits))))
    return next((login for login in logins if all(one.accepts(login) for one in accounts.values())), None)


def _custom_passwords(kits: Sequence[Kit], user: CustomUser) -> Iterator[bytes]:
    for kit in kits:
        held = [generation.values.get(user.name) for generation in reversed(kit.kept.of_part(Part.CUSTOM_USERS))]
        yield from filter(None, (kit.secret_data.get(user.secret, {}).get(user.key), *held))


def choose(kits: Sequence[Kit], contents: Contents, began_at: datetime) -> Choice:
    """The first kit describes the cluster. Raises GiveUp where the restore would lock everyone out."""
    replay, choice = contents.replay, Choice()
    if contents.accounts:
        _check_origin(kits, contents)
    accounts = replay.accounts if replay else contents.accounts
    if accounts is None:
        end = replay.until if replay else contents.last_write or began_at
        _by_time(kits, choice, end if replay else began_at, end, has_users=contents.has_users)
    else:
        _by_users(kits, choice, contents, accounts)
    if not choice.logins.items() <= kits[0].secret_data.get(kits[0].source.users_secret, {}).items():
        choice.notes.append("The passwords are those of that time, and not the kit's newest. Rotate them afterwards.")
    return choice


def _check_origin(kits: Sequence[Kit], contents: Contents) -> None:
    """age does not say who wrote a file. Only someone who knew a password of this backup could have made these."""
    times = [contents.accounts, contents.replay and contents.replay.accounts]
    for kit in kits[:1]:
        if not any(_fitting([kit], user, accounts) for accounts in times if accounts for user in SYSTEM_USERS):
            raise WrongKit(
                "no password in the kit fits a user in the backup: the kit is of another time,"
                " or it is another cluster's, or not genuine"
            )


def _by_users(kits: Sequence[Kit], choice: Choice, contents: Contents, accounts: Mapping[str, Accounts]) -> None:
    users = (*SYSTEM_USERS, SEARCH) if SEARCH.login(next(_sets_of_logins(kits))) else SYSTEM_USERS
    found = {user: login for user in users if (login := _fitting(kits, user, accounts))}
    _check_way_in(kits[0], choice, contents, found)
    for user, login in found.items():
        choice.logins |= user.entries(login)
    unknown = [user.prefix for user in users if user not in found]
    known = len(found) + _choose_custom(kits, choice, accounts, unknown)
    choice.checked.append(f"{known} passwords fit the users that the restore installs.")
    if unknown:
        choice.notes.append(f"The kit lacks the password of {listed(unknown)}. recover --wait sets the printed one.")


def _check_way_in(kit: Kit, choice: Choice, contents: Contents, found: Mapping[SystemUser, Login]) -> None:
    """A logical restore leaves the new cluster's backup user alone, unless the oplog changes that password."""
    login = found.get(BACKUP) or BACKUP.login(kit.secret_data.get(kit.source.users_secret, {}))
    changes = contents.replay.changes.get((login.database, login.username), ()) if contents.replay and login else ()
    has_way_in = BACKUP in found or DATABASE_ADMIN in found
    if login and (login.database, login.username) in contents.changed_meanwhile and not has_way_in:
        raise GiveUp(
            "the passwords changed while the backup ran, and no kit has the new ones."
            " Give a newer kit, or another --backup"
        )
    if changes and not has_way_in:
        raise GiveUp(
            f"the passwords changed at {timestamp(changes[-1])}, and no kit has the new ones."
            " Give a newer kit, or an earlier --time"
        )
    if len(changes) > 1:
        choice.notes.append("The oplog spans several rotations, so the operator may begin the restore a second time.")


def _choose_custom(kits: Sequence[Kit], choice: Choice, accounts: Mapping[str, Accounts], unknown: list[str]) -> int:
    """Returns how many fit. The operator makes a user that the backup lacks."""
    cluster = kits[0].source
    home = home_of_custom_users(cluster)
    held = accounts.get(home.name_in_mongodb, Accounts({})) if home else Accounts({})
    for user in custom_users(cluster):
        name = user.name.encode(errors="replace")
        logins = (Login(name, password, user.database) for password in _custom_passwords(kits, user))
        if login := next(filter(held.accepts, logins), None):
            choice.custom[user] = login.password
        elif held.has(Login(name, b"", user.database)):
            unknown.append(f"custom user {user.name}")
    return len(choice.custom)


def _by_time(kits: Sequence[Kit], choice: Choice, start: datetime, end: datetime, *, has_users: bool) -> None:
    if not has_users:
        return
    choice.logins |= likeliest(kits, Part.PASSWORDS, start, end) or {}
    custom = likeliest(kits, Part.CUSTOM_USERS, start, end) or {}
    choice.custom = {user: custom[user.name] for user in custom_users(kits[0].source) if user.name in custom}
    how = "were chosen by their dates" if choice.logins else "are the kit's newest, since it has none of that time"
    choice.notes.append(f"The passwords {how}, and were not tested: the users of that time were not read.")
