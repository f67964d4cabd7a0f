"""Who may still need a user's password, an old CA or an old client certificate. Silence does not clear a pod."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from ..model.connections import Account, Client
from ..model.errors import Unreachable
from ..model.findings import Code
from ..model.snapshot import Snapshot
from ..psmdb.custom_users import CustomUser
from ..psmdb.readers import ClientPod
from .binding import Binding, Revision, binding_of
from .credentials import Part, Reader, account_of, readers_of
from .holdings import Confirmed, Standing, holding_of
from .sightings import Sightings, confirmed_by
from .workloads import restart_of, what_it_reads

# A client that has closed its connections is still there, if it logged in this recently.
_RECENTLY = timedelta(minutes=1)
_OPERATOR_TAKES = timedelta(seconds=10)


class Laggard(NamedTuple):
    ref: str
    title: str
    """With `why`, it makes a sentence."""
    why: str
    advice: str
    command: str = ""
    is_sure: bool = True
    """False for a pod that may have read the new value, and has not shown it."""


def of_reader(snapshot: Snapshot, reader: Reader, standing: Standing, code: Code) -> Iterator[Laggard]:
    """A person may vouch for a workload that is only in doubt, by ignoring `code` for its name."""
    workload, is_sure = reader.pod.workload, standing is Standing.STALE
    if standing is Standing.CURRENT or (_is_vouched_for(snapshot, reader, code) and not is_sure):
        return
    why = f"read {what_it_reads(reader)} before that changed"
    if not is_sure:
        why = f"read {what_it_reads(reader)}, and no server shows that it has the new one"
    yield Laggard(workload, workload, why, *_restart(snapshot, reader.pod), is_sure=is_sure)


def of_reader_of_another_bundle(snapshot: Snapshot, reader: Reader) -> Iterator[Laggard]:
    """Its Secret does not get the new CA, so a restart would not help."""
    if not _is_vouched_for(snapshot, reader, Code.CaChanged):
        workload, advice = reader.pod.workload, f"Have it read the ca.crt of Secret {snapshot.cluster.ssl_secret}."
        yield Laggard(workload, workload, f"reads {what_it_reads(reader)}, which lacks the new one", advice)


def _is_vouched_for(snapshot: Snapshot, reader: Reader, code: Code) -> bool:
    return (code, reader.pod.workload.partition("/")[2]) in snapshot.asked.ignore


def _restart(snapshot: Snapshot, pod: ClientPod) -> tuple[str, str]:
    return ("Its pod is ending.", "") if pod.terminating else restart_of(snapshot, pod)


def _of_client(snapshot: Snapshot, sightings: Sightings, client: Client, why: str) -> Laggard:
    pod = sightings.pod_of(client)
    reads_a_secret = pod and any(reader.pod == pod for reader in readers_of(snapshot))
    way_out = _restart(snapshot, pod) if pod and reads_a_secret else ("Have it read the application's Secret.", "")
    return Laggard(sightings.ref_of(client), sightings.title_of(client), why, *way_out)


def of_binding(
    snapshot: Snapshot,
    sightings: Sightings | Unreachable,
    application: str,
    part: Part,
    is_good: Callable[[Revision], bool],
) -> Iterator[Laggard]:
    """The pods and the connected clients that may have a revision of the application's Secret which is not good."""
    if (binding := binding_of(snapshot, application)) is None:
        return
    if isinstance(sightings, Sightings):
        yield from _with_old_revisions(snapshot, sightings, binding, is_good)
    confirmed: Confirmed = confirmed_by(snapshot, sightings)
    code = Code.CaChanged if part is not Part.PASSWORD else Code.ConsumerStale
    for reader in readers_of(snapshot):
        if (reader.credential.application, reader.credential.part) == (application, part):
            holding = holding_of(reader, binding.record.revisions, binding.starts, confirmed)
            yield from of_reader(snapshot, reader, holding.standing_by(is_good), code)


def _with_old_revisions(
    snapshot: Snapshot, sightings: Sightings, binding: Binding, is_good: Callable[[Revision], bool]
) -> Iterator[Laggard]:
    revisions = {revision.number: revision for revision in binding.record.revisions}
    for client in _in_order(sightings.connected):
        number = binding.revision_named_by(client.name)
        is_earlier = number is not None and number < binding.latest.number
        if is_earlier and not (number in revisions and is_good(revisions[number])):
            yield _of_client(snapshot, sightings, client, f"is connected with an earlier Secret {binding.secret.name}")


def _in_order(clients: frozenset[Client] | set[Client]) -> list[Client]:
    return sorted(clients, key=lambda client: (client.address, client.name))


def holding_password(
    snapshot: Snapshot,
    sightings: Sightings | Unreachable,
    application: str,
    user: CustomUser,
    unpublished_since: datetime | None,
    quiet_since: datetime | None,
) -> list[Laggard]:
    """Everyone who may need the present password of one of a pair's users.

    With `unpublished_since`, the user got that password then, and whoever read an earlier one has nothing to lose.
    With `quiet_since`, each login since then counts, though nobody looked at the time.
    """
    binding, found = binding_of(snapshot, application), list(_reading_the_source(snapshot, user))
    if binding and (unpublished_since is None or _was_published(binding, user, unpublished_since)):
        unpublished_since = None
        found += of_binding(snapshot, sightings, application, Part.PASSWORD, lambda held: held.user != user.name)
    if isinstance(sightings, Sightings):
        recently = min(snapshot.now - _RECENTLY, quiet_since or snapshot.now)
        clients = _using(snapshot, sightings, application, account_of(snapshot, user), recently, unpublished_since)
        found += (_of_client(snapshot, sightings, client, f"uses {user.name}") for client in _in_order(clients))
    return once_each(found)


def _using(
    snapshot: Snapshot,
    sightings: Sightings,
    application: str,
    account: Account,
    recently: datetime,
    unpublished_since: datetime | None,
) -> set[Client]:
    # A connection may be older than such a password, so only a login shows that anyone has it.
    since = max(recently, unpublished_since + _OPERATOR_TAKES) if unpublished_since else recently
    logged_in = {client for client in sightings.logged_in_since(since) if client.account == account}
    if unpublished_since:
        return logged_in
    # What a pod has read says more than a login that it made before it read the Secret again.
    others = {client for client in logged_in if not _reads_binding(snapshot, sightings, client, application)}
    return others | {client for client in sightings.connected if client.account == account}


def _reads_binding(snapshot: Snapshot, sightings: Sightings, client: Client, application: str) -> bool:
    pod = sightings.pod_of(client)
    return any(reader.pod == pod and reader.credential.application == application for reader in readers_of(snapshot))


def _was_published(binding: Binding, user: CustomUser, since: datetime) -> bool:
    ends = [*binding.starts[1:], datetime.max.replace(tzinfo=since.tzinfo)]
    lasted = (revision for revision, end in zip(binding.record.revisions, ends, strict=True) if end > since)
    return binding.starts[0] > since or any(revision.user == user.name for revision in lasted)


def _reading_the_source(snapshot: Snapshot, user: CustomUser) -> Iterator[Laggard]:
    for reader in readers_of(snapshot):
        if reader.credential.user == user:
            advice = "Have it read the application's Secret instead: a restart would read the same again."
            yield Laggard(reader.pod.workload, reader.pod.workload, f"reads {what_it_reads(reader)}", advice)


def once_each(laggards: list[Laggard]) -> list[Laggard]:
    first: dict[str, Laggard] = {}
    for laggard in sorted(laggards, key=lambda laggard: not laggard.is_sure):
        first.setdefault(laggard.ref, laggard)
    return list(first.values())
