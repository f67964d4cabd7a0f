"""Puts one question to every member and every mongos. A server knows only its own connections and its own cache."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from ..clients.connections import ServerView, view_of
from ..clients.mongodb import Server
from ..model.connections import Clients
from ..model.errors import GiveUp, Unreachable
from ..model.snapshot import Snapshot
from ..psmdb.applications import router_port
from ..psmdb.cluster import ROUTERS, Member, ReplicaSet
from ..psmdb.objects import dig, name_of, text
from ..psmdb.pods import running
from ..psmdb.users import Login

Answer = TypeVar("Answer")
_AT_ONCE = 16
_MOST_SERVERS = 200


@dataclass(frozen=True)
class EachServer:
    snapshot: Snapshot
    given: Mapping[str, Sequence[str]]
    """The addresses that a person gave, by replica set."""
    server_at: Callable[[str], Server]
    tunnel_to: Callable[[Member], str] | None

    def clients(self, login: Login) -> Clients:
        cluster = self.snapshot.cluster
        answers: dict[str, ServerView | Unreachable] = {}
        for replica_set in cluster.replica_sets:
            answers |= self._views_of_members(replica_set, login)
        if cluster.enabled("sharding"):
            answers |= self._ask_routers(partial(view_of, login=login))
        views = [answer.clients for answer in answers.values() if isinstance(answer, ServerView)]
        unseen = tuple(f"{name} ({answer})" for name, answer in answers.items() if isinstance(answer, Unreachable))
        if not views:
            raise Unreachable(", ".join(unseen[:1]) or "the cluster has no server")
        attempts = sorted((attempt for view in views for attempt in view.attempts), key=lambda attempt: attempt.at)
        return Clients(frozenset().union(*(view.connected for view in views)), tuple(attempts), unseen)

    def verdicts(self, login: Login) -> frozenset[bool]:
        cluster, question = self.snapshot.cluster, partial(Server.accepts, login=login)
        if cluster.enabled("sharding"):
            answers = self._ask_routers(question)
        else:
            answers = self._ask_serving_members(cluster.shards[0], question)
        for name, answer in answers.items():
            if isinstance(answer, Unreachable):
                raise Unreachable(f"{name}: {answer}")
        if not answers:
            raise Unreachable("no mongos runs")
        return frozenset(map(bool, answers.values()))

    def _ask_serving_members(
        self, replica_set: ReplicaSet, question: Callable[[Server], Answer]
    ) -> dict[str, Answer | Unreachable]:
        """A hidden member may be delayed by hours, and serves no application."""
        members = self.snapshot.cluster.members(replica_set)
        answers = self._ask(self._hosts(replica_set, members), question)
        for member in members:
            if member.pod not in answers or member.host not in answers:
                continue
            # It was dialled through a tunnel and at its overridden host, and one answer is enough.
            spare = member.pod if isinstance(answers[member.pod], Unreachable) else member.host
            del answers[spare]
        return answers

    def _views_of_members(self, replica_set: ReplicaSet, login: Login) -> dict[str, ServerView | Unreachable]:
        """The replica set's own list of members counts, since the spec and --host may name only some."""
        question, members = partial(view_of, login=login), self.snapshot.cluster.members(replica_set, extra=True)
        answers = self._ask(self._hosts(replica_set, members), question)
        views = {answer.own_host: answer for answer in answers.values() if isinstance(answer, ServerView)}
        if not views:
            return answers
        silent = {host for view in views.values() for host in view.members} - views.keys()
        if replica_set.name in self.given:
            untried = silent
        else:
            # A tunnel leads only to a pod.
            untried = set() if self.tunnel_to else silent - {member.host for member in members}
        unanswered = {host: Unreachable("it did not answer") for host in sorted(silent - untried)}
        return {**views, **unanswered, **self._ask({host: host for host in sorted(untried)}, question)}

    def _hosts(self, replica_set: ReplicaSet, members: list[Member]) -> dict[str, str]:
        if given := self.given.get(replica_set.name):
            return {host: host for host in given}
        overridden = {member.host: member.host for member in members if member.overridden and self.tunnel_to}
        return overridden | {member.pod: self._dial(member) for member in members}

    def _dial(self, member: Member) -> str:
        return self.tunnel_to(member) if self.tunnel_to else member.host

    def _ask_routers(self, question: Callable[[Server], Answer]) -> dict[str, Answer | Unreachable]:
        """Their Service would lead to any one of them, so each is dialled at its pod's address."""
        if given := self.given.get(ROUTERS):
            return self._ask({host: host for host in given}, question)
        cluster = self.snapshot.cluster
        try:
            pods = [pod for pod in self.snapshot.pods if running(pod, ROUTERS)]
        except GiveUp as error:
            return {ROUTERS: Unreachable(str(error))}
        if not pods and dig(cluster.spec, "sharding", "mongos", "size") != 0:
            return {ROUTERS: Unreachable("no pod runs")}
        hosts, port = {}, router_port(cluster)
        for pod in pods:
            address = text(pod, "status", "podIP")
            host = f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
            hosts[name_of(pod)] = self._dial(Member(name_of(pod), host, port, overridden=False))
        return self._ask(hosts, question)

    def _ask(self, hosts: Mapping[str, str], question: Callable[[Server], Answer]) -> dict[str, Answer | Unreachable]:
        def ask(host: str) -> Answer | Unreachable:
            try:
                return question(self.server_at(host))
            except Unreachable as error:
                return error

        if len(hosts) > _MOST_SERVERS:
            raise Unreachable(f"there are more than {_MOST_SERVERS} servers of one kind")
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return dict(zip(hosts, pool.map(ask, hosts.values()), strict=True))
