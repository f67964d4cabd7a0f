"""Who holds the passwords that a rotation changes in place. They fail when they next connect."""

from collections.abc import Iterator, Sequence

from ..applications.credentials import Part, Reader, account_of, name_of_user, readers_of
from ..applications.pairs import Pair, pair_named
from ..applications.publishing import published_user
from ..applications.sightings import Sightings, sightings_of
from ..applications.workloads import HOW, UNSEEN, by_workload, what_it_reads
from ..model.checks import Outcomes
from ..model.connections import Client
from ..model.durations import length_of
from ..model.errors import Forbidden, Unreachable
from ..model.findings import Code, listed, warning
from ..model.snapshot import Snapshot
from ..psmdb.applications import binding_secret
from ..psmdb.custom_users import CustomUser, custom_users
from ..psmdb.objects import PREFIX, text
from ..psmdb.users import DATABASE_ADMIN, SYSTEM_USERS, SystemUser
from .phases import UNWRITTEN
from .record import rotations_of

User = SystemUser | CustomUser
_ADVICE = "Restart it once the rotation has ended. To rotate with no failed request, see docs/guides/applications.md."


def users_changed(snapshot: Snapshot, named: Sequence[str]) -> list[User]:
    return [*SYSTEM_USERS, *(user for user in custom_users(snapshot.cluster) if user.name in named)]


def _readers(snapshot: Snapshot, users: Sequence[User]) -> list[Reader]:
    readers = (reader for reader in readers_of(snapshot) if reader.credential.part is Part.PASSWORD)
    return [reader for reader in readers if reader.credential.user in users and not reader.pod.terminating]


def _connected(snapshot: Snapshot, sightings: Sightings, user: User) -> list[Client]:
    """Beside the applications, the operator's own sidecars and probes log in as the other system users."""
    own = set() if isinstance(user, CustomUser) or user is DATABASE_ADMIN else _own_addresses(snapshot)
    account = account_of(snapshot, user)
    return [client for client in sightings.connected if client.account == account and client.address not in own]


def _own_addresses(snapshot: Snapshot) -> set[str]:
    return {"127.0.0.1", "::1", *(text(pod, "status", "podIP") for pod in snapshot.visible_pods)}


def of_plan(snapshot: Snapshot, application: str, named: Sequence[str]) -> Iterator[str]:
    """Sentences for a person: who holds each password that will change, and what cannot be seen."""
    pair = pair_named(snapshot, application)
    try:
        sightings = sightings_of(snapshot)
        for user in pair.users if pair else users_changed(snapshot, named):
            if holders := _holders_of(snapshot, sightings, user, pair):
                yield f"The password of {name_of_user(user)} is held by {', '.join(holders)}."
    except Forbidden as error:
        yield f"Who holds these passwords cannot be seen: {error}."
        return
    yield _what_is_unseen(sightings)


def _holders_of(snapshot: Snapshot, sightings: Sightings | Unreachable, user: User, pair: Pair | None) -> list[str]:
    readers = _readers(snapshot, [user])
    if pair and published_user(snapshot, pair) == user:
        of_logins = (reader for reader in readers_of(snapshot) if reader.credential.part is Part.PASSWORD)
        readers += (reader for reader in of_logins if reader.credential.application == pair.name)
    ways = {workload: {HOW[one.reading.way] for one in its} for workload, its in by_workload(readers).items()}
    if isinstance(sightings, Sightings):
        for client in _connected(snapshot, sightings, user):
            ways.setdefault(sightings.title_of(client), set()).add("connected")
    return [f"{holder} ({', '.join(sorted(how))})" for holder, how in sorted(ways.items())]


def course_of(snapshot: Snapshot, application: str) -> str:
    pair, secret = pair_named(snapshot, application), binding_secret(snapshot.cluster, application)
    if pair is None:
        return "its users are not a pair."
    active = published_user(snapshot, pair) or pair.users[0]
    grace = length_of(snapshot.asked.application_grace)
    return (
        f"{pair.other_than(active).name} gets a new password, and Secret {secret} is switched to it."
        f" Once nobody has held {active.name} for {grace}, that gets a password which is published nowhere."
    )


def _what_is_unseen(sightings: Sightings | Unreachable) -> str:
    if not isinstance(sightings, Sightings):
        return f"The servers were not asked who is connected ({sightings}), so only this namespace's pods are seen."
    return f"{UNSEEN} These were not asked: {listed(sightings.unseen)}." if sightings.unseen else UNSEEN


def warning_of(snapshot: Snapshot, named: Sequence[str]) -> str:
    """For the Event that comes before the write, or "" where no holder is known."""
    users = users_changed(snapshot, named)
    try:
        holders = set(by_workload(_readers(snapshot, users)))
        if named and isinstance(sightings := sightings_of(snapshot), Sightings):
            holders |= {sightings.ref_of(client) for user in users for client in _connected(snapshot, sightings, user)}
    except Forbidden:
        return ""
    return f"These hold a password that is about to be replaced: {listed(sorted(holders), most=20)}." if holders else ""


def rotation_breaks_holders(snapshot: Snapshot) -> Outcomes:
    """For as long as an annotation asks for a rotation that has not been written."""
    asked, record = snapshot.asked, rotations_of(snapshot)
    is_coming = record.phase in UNWRITTEN or record.wanted_by(asked, snapshot.now) or asked.rotate_every
    if not is_coming:
        return
    named = record.open.custom_users if record.open else asked.rotate_custom_users
    for workload, readers in by_workload(_readers(snapshot, users_changed(snapshot, named))).items():
        what = listed(sorted(set(map(what_it_reads, readers))), most=3)
        message = f"The rotation that is asked for changes in place what {workload} reads: {what}."
        finding = warning(Code.RotationBreaksConsumer, workload, message, _ADVICE)
        yield finding.at_keys(PREFIX + "rotate-passwords", PREFIX + "rotate-every")
