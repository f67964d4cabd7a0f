"""What the servers' connections and logs show of the pods, and of clients that are no pod of this namespace."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from ..model.annotations import is_address
from ..model.connections import Attempt, Client, Clients, ReadClients
from ..model.errors import Unreachable
from ..model.snapshot import Caller, Snapshot
from ..passwords.soundness import why_no_login
from ..psmdb.custom_users import MOST_CUSTOM_USERS, CustomUser, custom_users, is_applied
from ..psmdb.readers import ClientPod
from ..psmdb.secret import data_of
from ..psmdb.users import CLUSTER_MONITOR, SystemUser
from .binding import Binding, binding_of
from .credentials import Credential, Part, Reader, account_of, of_custom_user, readers_of
from .history import history_of, periods_of
from .holdings import confirmation_key
from .pairs import pair_named, password_of

# A mongos goes on accepting a replaced password for this long.
_ROUTER_CACHE = timedelta(seconds=30)
_FAILURE_COUNTS_FOR, _FAILURE_OF_A_CONNECTED_CLIENT_COUNTS_FOR = timedelta(minutes=2), timedelta(hours=1)
# No generated password looks like this.
_PLAIN_NAME = re.compile(r"[a-z]{1,20}([-_. ][a-z0-9]{1,12}){0,5}")


def may_ask_servers(snapshot: Snapshot) -> bool:
    """fix tries no login unless it is told to, but it must not take a stage of a CA's rotation blindly."""
    return snapshot.tries_logins or snapshot.caller in (Caller.REPAIR, Caller.ACCEPT_KEY)


def sightings_of(snapshot: Snapshot) -> "Sightings | Unreachable":
    login = CLUSTER_MONITOR.login(data_of(snapshot.internal))
    if not may_ask_servers(snapshot):
        return Unreachable("the login probe is off")
    if login is None:
        return Unreachable("there is no internal Secret")
    if reason := why_no_login(snapshot):
        return Unreachable(reason)
    answer = snapshot.answers.need(ReadClients(login))
    return answer if isinstance(answer, Unreachable) else Sightings(snapshot, answer)


def confirmed_by(snapshot: Snapshot, sightings: "Sightings | Unreachable") -> dict[str, datetime]:
    """What was noted earlier, and what the servers show now."""
    noted = dict(history_of(snapshot).confirmed) if readers_of(snapshot) else {}
    return noted if isinstance(sightings, Unreachable) else noted | sightings.new_confirmations()


class Sightings:
    def __init__(self, snapshot: Snapshot, clients: Clients) -> None:
        self._snapshot, self.connected, self.unseen = snapshot, clients.connected, clients.unseen
        self._pods = {pod.address: pod for pod in snapshot.source.client_pods() if pod.address}
        self.attempts = [attempt for attempt in clients.attempts if not self._was_an_earlier_pods(attempt)]
        self._connected_from: dict[str, list[Client]] = defaultdict(list)
        self._attempts_from: dict[str, list[Attempt]] = defaultdict(list)
        for client in self.connected:
            self._connected_from[client.address].append(client)
        for attempt in self.attempts:
            self._attempts_from[attempt.client.address].append(attempt)

    def _was_an_earlier_pods(self, attempt: Attempt) -> bool:
        pod = self.pod_of(attempt.client)
        return bool(pod and pod.created_at and attempt.at < pod.created_at)

    def pod_of(self, client: Client) -> ClientPod | None:
        return self._pods.get(client.address)

    def ref_of(self, client: Client) -> str:
        pod = self.pod_of(client)
        return pod.workload if pod else f"Client/{client.address if is_address(client.address) else 'local'}"

    def title_of(self, client: Client) -> str:
        """A client's own name is shown only to a person at the keyboard, and only if it can be no password."""
        if pod := self.pod_of(client):
            return pod.workload
        title = f"a client at {client.address}" if is_address(client.address) else "a client on a local socket"
        may_show = not self._snapshot.caller.records and _PLAIN_NAME.fullmatch(client.name)
        if may_show and not any(password in client.name.encode() for password in self._passwords()):
            return f'{title} that calls itself "{client.name}"'
        return title

    def _passwords(self) -> Iterator[bytes]:
        snapshot, cluster = self._snapshot, self._snapshot.cluster
        names = {user.secret for user in custom_users(cluster)[:MOST_CUSTOM_USERS]}
        for name in (*names, cluster.users_secret, cluster.internal_secret, cluster.rotation_secret):
            entries = data_of(snapshot.secret(name)).items()
            yield from (value for key, value in entries if value and not key.endswith(("_USER", "_USER_ESCAPED")))

    def logged_in_since(self, since: datetime) -> set[Client]:
        return {attempt.client for attempt in self.attempts if attempt.succeeded and attempt.at >= since}

    def failing(self) -> Iterator[Attempt]:
        """The last attempt of each client, where that failed and the client has not gone or restarted since."""
        for attempt in {attempt.client: attempt for attempt in self.attempts}.values():
            if not attempt.succeeded and self._still_counts(attempt):
                yield attempt

    def _still_counts(self, failure: Attempt) -> bool:
        client, pod = failure.client, self.pod_of(failure.client)
        if pod and pod.readings and all(failure.at < reading.started_at for reading in pod.readings):
            return False
        is_there = pod or any(other.name == client.name for other in self._connected_from[client.address])
        limit = _FAILURE_OF_A_CONNECTED_CLIENT_COUNTS_FOR if is_there else _FAILURE_COUNTS_FOR
        return self._snapshot.now - failure.at < limit

    def new_confirmations(self) -> dict[str, datetime]:
        """For each pod that may have started before a change, and has shown that it has read it."""
        noted, found = history_of(self._snapshot).confirmed if readers_of(self._snapshot) else {}, {}
        for reader in readers_of(self._snapshot):
            key, reading = confirmation_key(reader), reader.reading
            proven = self._proven(reader) if reader.pod.address else None
            is_news = proven and (key not in noted or proven > noted[key])
            if proven and is_news and proven > reading.read_since:
                found[key] = proven
        return found

    def _proven(self, reader: Reader) -> datetime | None:
        credential, address = reader.credential, reader.pod.address
        if credential.application:
            binding = binding_of(self._snapshot, credential.application)
            return self._proven_of_binding(reader, binding) if binding else None
        if not (periods := periods_of(self._snapshot, credential)):
            return None
        if credential.user is None:
            return periods[-1].since if self._connected_from[address] and self._members_have_rolled() else None
        return periods[-1].since if self._has_logged_in(address, credential) else None

    def _has_logged_in(self, address: str, credential: Credential) -> bool:
        """Whether the last attempt from there succeeded, and can only have been with the present password."""
        account = account_of(self._snapshot, credential.user) if credential.user else None
        attempts = [attempt for attempt in self._attempts_from[address] if attempt.client.account == account]
        in_force = in_force_since(self._snapshot, credential)
        return bool(in_force and attempts and attempts[-1].succeeded and attempts[-1].at > in_force)

    def _members_have_rolled(self) -> bool:
        from .trust import has_rolled

        return has_rolled(self._snapshot)

    def _proven_of_binding(self, reader: Reader, binding: Binding) -> datetime | None:
        clients, revisions = self._connected_from[reader.pod.address], binding.record.revisions
        numbers = {binding.revision_named_by(client.name) for client in clients} - {None}
        starts = dict(zip((revision.number for revision in revisions), binding.starts, strict=True))
        if numbers:
            return starts.get(min(filter(None, numbers), default=0))
        if reader.credential.part is not Part.PASSWORD:
            return None
        return self._proven_by_login(reader, binding) or self._proven_by_user(reader, binding)

    def _proven_by_login(self, reader: Reader, binding: Binding) -> datetime | None:
        pair = pair_named(self._snapshot, reader.credential.application)
        user = pair.user(binding.latest.user) if pair else None
        if user is None or binding.secret.data.get("password") != password_of(self._snapshot, user):
            return None
        logins = [revision.login for revision in binding.record.revisions]
        has_logged_in = self._has_logged_in(reader.pod.address, of_custom_user(user))
        return binding.starts[logins.index(binding.latest.login)] if has_logged_in else None

    def _proven_by_user(self, reader: Reader, binding: Binding) -> datetime | None:
        clients, revisions = self._connected_from[reader.pod.address], binding.record.revisions
        # A client that gives a name of its own shows only which of the two users it has.
        first = len(revisions) - 1
        while first and revisions[first - 1].user == binding.latest.user:
            first -= 1
        logins = [attempt for attempt in self._attempts_from[reader.pod.address] if attempt.succeeded]
        recent = [attempt for attempt in logins if attempt.at > binding.starts[first]][-1:]
        accounts = (client.account for client in (*clients, *(attempt.client for attempt in recent)))
        seen = {account.name for account in accounts if account} & {revision.user for revision in revisions}
        return binding.starts[first] if seen == {binding.latest.user} else None


def in_force_since(snapshot: Snapshot, credential: Credential) -> datetime | None:
    """From when no server accepted the password before this one. None while the operator has yet to set it."""
    user, secret, internal = credential.user, snapshot.secret(credential.secret), snapshot.internal
    set_at = None
    if secret and isinstance(user, CustomUser) and is_applied(snapshot.cluster, user, secret):
        set_at = secret.written_by_operator_at or secret.written_at
    elif secret and internal and isinstance(user, SystemUser) and user.login(secret.data) == user.login(internal.data):
        set_at = internal.write_of(user.password_key).at
    # Kubernetes rounds its times down to the second.
    margin = _ROUTER_CACHE if snapshot.cluster.enabled("sharding") else timedelta(seconds=1)
    return set_at + margin if set_at else None
