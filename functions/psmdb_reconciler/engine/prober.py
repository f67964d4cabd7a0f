"""A function's questions to the world outside Kubernetes, and when they are worth asking again."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.state import finding_from_memo, finding_to_memo
from psmdb_reconciler.model.decision import Decision
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.cluster import ReplicaSet
from psmdb_reconciler.psmdb.objects import Obj, items, mapping
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.users import Login

if TYPE_CHECKING:
    from psmdb_reconciler.clients.mongodb import Primary
    from psmdb_reconciler.clients.pmm import Verdict


class ProbeNeeded(Exception):
    """Raised during a sweep's quick look, which hands the cluster to a worker."""


class Probes(ExitStack):
    """Lives for one reconcile, and asks each question once. No answer raises Unreachable."""

    def __init__(
        self,
        settings: Settings,
        *,
        recheck: bool = False,
        force: bool = False,
        defer: bool = False,
        hosts: dict[str, list[str]] | None = None,
        tunnel_through: Kube | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.recheck = recheck or force
        """A sweep or a store's notification: the world may have changed though no object has."""
        self.force = force
        """A person asked: probe even what looks healthy."""
        self._defer = defer
        self._hosts = hosts or {}
        self._tunnel_through = tunnel_through
        self._answers: dict[object, Any] = {}

    def enabled(self, probe: str) -> bool:
        return probe in self.settings.probes

    def _once(self, question: object, ask: Callable[[], Any]) -> Any:
        if self._defer:
            raise ProbeNeeded
        if question not in self._answers:
            try:
                self._answers[question] = ask()
            except Unreachable as error:
                self._answers[question] = error
        if isinstance(answer := self._answers[question], Unreachable):
            raise answer
        return answer

    def primary(self, snapshot: Snapshot, replica_set: ReplicaSet) -> "Primary":
        def find() -> "Primary":
            from psmdb_reconciler.clients.mongodb import find_primary, tls_options

            cluster = snapshot.cluster
            names = (cluster.ssl_secret, cluster.ssl_internal_secret) if cluster.tls_enabled else ()
            secrets = [secret.data for name in names if (secret := snapshot.secret(name))]
            client, member = self.enter_context(tls_options(secrets, insecure=self.settings.mongodb_insecure_tls))
            hosts = self._hosts.get(replica_set.name) or self._member_hosts(snapshot, replica_set)
            follow = replica_set.name in self._hosts or self._tunnel_through is None
            return find_primary(replica_set.name_in_mongodb, hosts, client, member, follow=follow)

        primary: Primary = self._once(replica_set.name, find)
        return primary

    def _member_hosts(self, snapshot: Snapshot, replica_set: ReplicaSet) -> list[str]:
        members = snapshot.cluster.members(replica_set)
        if self._tunnel_through is None:
            return [member.host for member in members]
        from psmdb_reconciler.clients.portforward import port_forward

        kube, namespace = self._tunnel_through, snapshot.cluster.namespace
        tunnels = [self.enter_context(port_forward(kube, namespace, member.pod, member.port)) for member in members]
        return [member.host for member in members if member.overridden] + tunnels

    def accepts(self, snapshot: Snapshot, replica_set: ReplicaSet, login: Login) -> bool:
        return bool(self._once((replica_set.name, login), lambda: self.primary(snapshot, replica_set).accepts(login)))

    def pmm_verdict(self, host: str, credential: Data) -> "Verdict":
        def ask() -> "Verdict":
            from psmdb_reconciler.clients.pmm import PmmServer

            return PmmServer(host, self.settings.pmm_ca_file, self.settings.pmm_insecure_tls).check(credential)

        verdict: Verdict = self._once((host, *credential.items()), ask)
        return verdict

    def read_store(self, url: str) -> Obj:
        def read() -> Obj:
            from psmdb_reconciler.clients import stores

            return stores.read(url, self.settings)[0]

        return mapping(self._once(url, read))


def probed_key(state: Obj) -> object:
    return mapping(state, "probed").get("key")


def probe_when_changed(
    state: Obj, key: str, probes: Probes, probe: Callable[[], Decision], *, poll: bool = False
) -> Decision:
    """Repeats the last probe's findings while `key` stands. A recheck asks again after a bad result, or to poll."""
    decision = None
    if probed_key(state) == key and not probes.force:
        with suppress(KeyError, ValueError):
            decision = Decision([finding_from_memo(entry) for entry in items(state, "probed", "findings")])
    if decision is None or (probes.recheck and (poll or decision.findings)):
        decision = probe()
    # A write that is still wanted must be decided afresh, so it leaves nothing to repeat.
    remembered = {
        "key": "" if decision.actions else key,
        "findings": list(map(finding_to_memo, decision.findings)),
    }
    return decision + Decision(memo={"probed": remembered})
