"""Answers the checks' requests, from MongoDB, containers, PMM and the stores. Clients are imported when needed."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..clients.kube import Kube
from ..model import probes
from ..model.backup_agents import ReadAgents, ReadRestore
from ..model.buckets import BucketRequest
from ..model.checks import Decision, Decisions, Function
from ..model.connections import ReadClients, TryOnEachServer
from ..model.errors import GiveUp, Unreachable
from ..model.probes import Answer, Request, Unanswered
from ..model.snapshot import Snapshot
from ..psmdb.cluster import Member, ReplicaSet
from ..psmdb.objects import Obj
from ..reads.fleet import read_peers, read_turns
from ..rotation.turns import ReadPeers, ReadTurns
from .decide import decide

if TYPE_CHECKING:
    from ..clients.buckets.relay import Allowance
    from ..clients.mongodb import Server
    from .each_server import EachServer

_SLOW_SECONDS = 2
_MOST_SLOW_ANSWERS = 3


@dataclass(frozen=True)
class WayToMongoDb:
    """By default, the members' own host names."""

    hosts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    tunnel_through: Kube | None = None


class Postponed(Exception):
    """Too many probes are under way."""


class Prober(ExitStack):
    """Serves one snapshot, and puts its answers there."""

    def __init__(
        self,
        snapshot: Snapshot,
        way: WayToMongoDb,
        kube: Kube | None = None,
        may_probe: Callable[[], bool] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """Only a look into a container, or at the turns, needs `kube`.

        With `may_probe` it shares its workers, and so gives up on a database that is slow.
        """
        super().__init__()
        self.snapshot, self._way, self._kube, self._may_probe = snapshot, way, kube, may_probe
        self._slow_answers, self._progress = 0, progress
        self._bucket_allowance: Allowance | None = None
        self._primaries: dict[str, Server | Unreachable] = {}

    def decide(self, function: Function) -> Decision:
        """Decides, asks what the decision needs to know, and decides again."""
        while (decision := decide(function, self.snapshot)).requests:
            if self._may_probe and not self._may_probe():
                raise Postponed
            self.answer(decision.requests)
        return decision

    def decide_all(self, functions: Iterable[Function]) -> Decisions:
        return {function.name: self.decide(function) for function in functions}

    def ask(self, question: Callable[[Snapshot], Answer]) -> Answer:
        """The same for a command's own question, whose errors are the command's to report."""
        while True:
            try:
                return question(self.snapshot)
            except Unanswered as missing:
                self.answer(missing.requests)

    def answer(self, requests: Iterable[Request[Any]]) -> None:
        answers = self.snapshot.answers
        for request in requests:
            began = time.monotonic()
            try:
                if answers.get(request) is None:
                    answers.put(request, self._ask(request))
            except Unreachable as error:
                answers.put(request, error)
            self._slow_answers += time.monotonic() - began > _SLOW_SECONDS and hasattr(request, "replica_set")

    def require(self, request: Request[Answer]) -> Answer:
        """Asks at once. Raises Unreachable where there is no answer."""
        self.answer([request])
        return self.snapshot.answers.require(request)

    def _ask(self, request: Request[Any]) -> Any:
        settings = self.snapshot.settings
        if isinstance(request, probes.TryLogin):
            return self.primary(request.replica_set).accepts(request.login)
        if isinstance(request, probes.FindUser):
            return self.primary(request.replica_set).has_user(request.acting, request.name, request.database)
        if isinstance(request, ReadClients):
            return self._each_server().clients(request.login)
        if isinstance(request, TryOnEachServer):
            return self._each_server().verdicts(request.login)
        if isinstance(request, ReadAgents):
            from ..clients.mongodb import read_records

            return read_records(self.primary(request.replica_set), request.login)
        if isinstance(request, ReadRestore):
            from ..clients.mongodb import read_restore

            return read_restore(self.primary(request.replica_set), request.login, request.name)
        if isinstance(request, probes.ReadVariables) and self._kube:
            from ..clients.containers import read_variables

            return read_variables(self._kube, self.snapshot.cluster.namespace, request.container, request.names)
        if isinstance(request, probes.AskPmm):
            from ..clients.pmm import PmmServer

            server = PmmServer(request.host, settings.pmm_ca_file, settings.pmm_insecure_tls)
            return server.check(dict(request.credential))
        if isinstance(request, probes.ReadStore):
            from ..clients import stores

            return probes.StoredValue(*stores.read(request.url, settings, request.version))
        if isinstance(request, BucketRequest):
            return self._ask_bucket(request)
        if isinstance(request, ReadTurns) and self._kube:
            return read_turns(self._kube, settings)
        if isinstance(request, ReadPeers) and self._kube:
            return read_peers(self._kube, settings, request, self.snapshot.now)
        raise TypeError(f"no client answers a {type(request).__name__}")

    def _ask_bucket(self, request: BucketRequest) -> object:
        """All the probes of one pass share one allowance of time and bytes."""
        from ..clients.buckets.answers import answer, probe_allowance

        self._bucket_allowance = self._bucket_allowance or probe_allowance()
        return answer(request, self._bucket_allowance, self._progress)

    def primary(self, name: str) -> "Server":
        given_up = self._may_probe and self._slow_answers >= _MOST_SLOW_ANSWERS
        if given_up and not isinstance(self._primaries.get(name), Unreachable):
            raise Unreachable("the cluster is too slow to answer")
        if name not in self._primaries:
            try:
                by_name = {replica_set.name: replica_set for replica_set in self.snapshot.cluster.replica_sets}
                self._primaries[name] = self._find_primary(by_name[name])
            except (Unreachable, GiveUp) as error:
                self._primaries[name] = Unreachable(str(error))
        if isinstance(primary := self._primaries[name], Unreachable):
            raise primary
        return primary

    @cached_property
    def _tls_options(self) -> tuple[Obj, Obj]:
        """The driver's options for a client, and for a member."""
        from ..clients.mongodb import tls_options

        snapshot = self.snapshot
        if not snapshot.cluster.tls_enabled:
            return {}, {}
        secrets = [secret.data for name in snapshot.cluster.tls_secrets if (secret := snapshot.secret(name))]
        return self.enter_context(tls_options(secrets, insecure=snapshot.settings.mongodb_insecure_tls))

    def _find_primary(self, replica_set: ReplicaSet) -> "Server":
        from ..clients.mongodb import find_primary

        client, member = self._tls_options
        given = self._way.hosts.get(replica_set.name)
        follow = bool(given) or self._way.tunnel_through is None
        hosts = given or self._member_hosts(replica_set)
        return find_primary(replica_set.name_in_mongodb, hosts, client, member, follow=follow)

    def _member_hosts(self, replica_set: ReplicaSet) -> list[str]:
        members = self.snapshot.cluster.members(replica_set)
        if self._way.tunnel_through is None:
            return [member.host for member in members]
        return [*(member.host for member in members if member.overridden), *map(self._tunnel_to, members)]

    def _tunnel_to(self, member: Member) -> str:
        from ..clients.containers import port_forward

        if (kube := self._way.tunnel_through) is None:
            return member.host
        return self.enter_context(port_forward(kube, self.snapshot.cluster.namespace, member.pod, member.port))

    def _each_server(self) -> "EachServer":
        from ..clients.mongodb import Server
        from .each_server import EachServer

        if self._may_probe and self._slow_answers >= _MOST_SLOW_ANSWERS:
            raise Unreachable("the cluster is too slow to answer")
        client, member = self._tls_options
        tunnel_to = self._tunnel_to if self._way.tunnel_through else None
        return EachServer(self.snapshot, self._way.hosts, lambda host: Server(host, client, member), tunnel_to)
