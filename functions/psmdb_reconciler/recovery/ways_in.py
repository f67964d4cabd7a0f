"""The logins with which a recovery may get into a database whose users a restore has replaced."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..kept.generations import Part, generations_of
from ..model.errors import Forbidden, GiveUp
from ..model.migrations import CopiesByBackup
from ..model.probes import Request, TryLogin
from ..model.snapshot import Snapshot
from ..passwords.entries import BACKUP_OF, login_sets_in
from ..psmdb.kinds import SECRET
from ..psmdb.objects import name_of, text
from ..psmdb.secret import Data
from ..psmdb.users import USER_MANAGERS, Login, SystemUser
from .fit import Subject, holders_of

# Each costs a login for each of three users.
_MOST_GENERATIONS = _MOST_COPIES = 50

Ask = Callable[[Request[Any]], Any]
"""Raises Unreachable where there is no answer."""


class Route(NamedTuple):
    login: Login | None
    """None stands for the member certificate."""
    authority: str


class Given(NamedTuple):
    """What a person offers beside what is found."""

    secret: str | None = None
    member_certificate: bool = False


def find_route(
    snapshot: Snapshot, ask: Ask, replica_set: str, given: Given, users: Sequence[SystemUser] = USER_MANAGERS
) -> Route:
    """Raises GiveUp where there is none."""
    for user in users:
        for source, data in candidates(snapshot, given.secret):
            if (login := user.login(data)) and ask(TryLogin(replica_set, login)):
                return Route(login, f"the {user.default_name} login of {source}")
    if not given.member_certificate:
        first, *others = (user.default_name for user in users)
        raise GiveUp(
            f"replica set {replica_set} accepts no {first} login that was found, nor one of {' or '.join(others)}."
            " Name a Secret that has one with --from-secret, or use --with-member-certificate"
        )
    if not ask(TryLogin(replica_set, None)):
        raise GiveUp(
            f"replica set {replica_set} does not accept the member certificate;"
            " its members may use a keyfile. See docs/reference/restores.md"
        )
    return Route(None, "a member, by certificate")


def candidates(snapshot: Snapshot, given_secret: str | None = None) -> Iterator[tuple[str, Data]]:
    """Where each set of logins is from, and its data. The likeliest come first, and are read only as far as needed."""
    cluster = snapshot.cluster
    yield from _in_secrets(snapshot, cluster.internal_secret, cluster.users_secret, given_secret)
    # Without the right to list backups, the other routes remain.
    with suppress(Forbidden):
        yield from _of_last_restore(snapshot)
    # An earlier run may have been cut off, and the users Secret changed since.
    for obj in snapshot.source.objects(SECRET):
        if text(obj, "metadata", "annotations", BACKUP_OF) == cluster.name:
            yield from _in_secrets(snapshot, name_of(obj))
    for generation in reversed(generations_of(snapshot).of_part(Part.PASSWORDS)[-_MOST_GENERATIONS:]):
        yield f"Secret {cluster.generations_secret} (generation {generation.period.number})", generation.values
    yield from _in_secrets(snapshot, *CopiesByBackup(snapshot.source).names_for(cluster.name)[:_MOST_COPIES])


def _of_last_restore(snapshot: Snapshot) -> Iterator[tuple[str, Data]]:
    if (restore := snapshot.last_restore) is None:
        return
    subject = Subject.of_restore(snapshot, restore)
    moment = restore.target_time or (subject.backup and subject.backup.taken_at)
    if moment and (generation := generations_of(snapshot).at(Part.PASSWORDS, moment)):
        yield f"Secret {snapshot.cluster.generations_secret} (generation {generation.period.number})", generation.values
    yield from holders_of(snapshot, subject, Part.PASSWORDS)
    if subject.backup:
        yield from _in_secrets(snapshot, f"internal-{subject.backup.cluster}-users")


def _in_secrets(snapshot: Snapshot, *names: str | None) -> Iterator[tuple[str, Data]]:
    for secret in filter(None, (snapshot.secret(name) for name in names if name)):
        for data in login_sets_in(secret):
            yield f"Secret {secret.name}", data
