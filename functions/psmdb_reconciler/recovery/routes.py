"""The ways into a replica set that rejects some of its users."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from psmdb_reconciler.model.errors import Forbidden, GiveUp
from psmdb_reconciler.model.probes import Request, TryLogin
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords.saved import BACKUP_OF, targets_in
from psmdb_reconciler.psmdb.backups import Backup
from psmdb_reconciler.psmdb.objects import BACKUP, SECRET, items, name_of, text
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.users import USER_MANAGERS, Login
from psmdb_reconciler.recovery.kept import KEPT_FOR, all_kept, kept_for

Ask = Callable[[Request[bool]], bool]
"""Raises Unreachable where there is no answer."""
_MAX_KEPT = 50


class Route(NamedTuple):
    login: Login | None
    """None stands for the member certificate."""
    name: str


def _secret_names(snapshot: Snapshot, from_secret: str | None) -> Iterator[str]:
    """The likeliest first, and read only as far as needed."""
    cluster = snapshot.cluster
    yield from filter(None, (cluster.internal_secret, cluster.users_secret, from_secret))
    # Without the right to list backups, the other routes remain.
    with suppress(Forbidden):
        for restore in sorted(snapshot.restores, key=lambda each: each.ended_at)[-1:]:
            backup = next(filter(restore.restores, map(Backup, snapshot.source.objects(BACKUP))), None)
            yield from kept_for(snapshot, backup, text(restore.source, "destination"))
            if backup:
                yield f"internal-{backup.cluster}-users"
    # An earlier run may have been cut off, and the users Secret changed since.
    for obj in snapshot.source.objects(SECRET):
        if text(obj, "metadata", "annotations", BACKUP_OF) == cluster.name:
            yield name_of(obj)
    # One with no owner was brought here by a person.
    yield from [
        name_of(obj)
        for obj in all_kept(snapshot)
        if text(obj, "metadata", "labels", KEPT_FOR) == cluster.name or not items(obj, "metadata", "ownerReferences")
    ][:_MAX_KEPT]


def _candidates(snapshot: Snapshot, from_secret: str | None) -> Iterator[tuple[str, Data]]:
    for name in _secret_names(snapshot, from_secret):
        if secret := snapshot.secret(name):
            yield from ((name, secret.data), (name, targets_in(secret)))


def route_into(
    snapshot: Snapshot, ask: Ask, replica_set: str, from_secret: str | None, member_certificate: bool
) -> Route:
    for user in USER_MANAGERS:
        for name, data in _candidates(snapshot, from_secret):
            if (login := user.login(data)) and ask(TryLogin(replica_set, login)):
                return Route(
                    login, f"the {user.default_name}{' user' * (user.default_name == 'backup')} of Secret {name}"
                )
    if not member_certificate:
        raise GiveUp(
            f"replica set {replica_set} accepts no userAdmin login that was found, nor one of backup or databaseAdmin."
            " Name a Secret that has one with --from-secret, or use --with-member-certificate"
        )
    if not ask(TryLogin(replica_set, None)):
        raise GiveUp(
            f"replica set {replica_set} does not accept the member certificate;"
            " its members may use a keyfile. See docs/runbook.md"
        )
    return Route(None, "a member, by certificate")
