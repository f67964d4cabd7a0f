"""The functions' work on one cluster: repair what may be repaired, and then record how it stands."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial

from ..clients.kube import Kube
from ..model.actions import Action
from ..model.checks import Decision, Decisions, Function, total
from ..model.errors import GiveUp, Unreachable
from ..model.findings import Code, Finding, Status, blocked, pending, worst
from ..model.hints import StoreChanged
from ..model.probes import Probing
from ..model.settings import Settings
from ..model.snapshot import NamespaceView, Snapshot
from ..model.source import Source
from ..model.state import EXECUTOR, State
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, SECRET
from ..psmdb.references import watched_secrets
from ..reads.cache import CachedSource, ConfirmingSource, ObjectCache
from ..reads.installation import LiveInstallation
from ..reads.live import ClusterSource, LiveSource, namespaces_with_clusters, read_ahead, selected_namespaces
from ..suppliers import SUPPLIER_KINDS
from .brake import Brake
from .decide import decide
from .driver import Driver
from .executor import Executor
from .guards import refusal
from .prober import Postponed, Prober, WayToMongoDb
from .recorder import Recorder, States, changed_states, renewal_of
from .refresh import ask_until_seen, refreshes
from .results import ClusterResult, LastResults, gist

_INSTALLATION_MAX_AGE = 60
# Two processes with different copies of it would otherwise overwrite each other's states.
_INSTALLATION_MAX_AGE_IN_DOUBT = 1


class Reconciler:
    def __init__(self, kube: Kube, settings: Settings, functions: Sequence[Function]) -> None:
        self.kube = kube
        self.settings = settings
        self.functions = functions
        self.results = LastResults()
        self.cache: ObjectCache | None = None
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.call_at: Callable[[str, str, datetime], None] = lambda namespace, name, time: None
        """Told when a cluster next needs a pass. A transport with no timers leaves that to the sweep."""
        self._executor, self._brake = Executor(kube, WayToMongoDb()), Brake()
        self._recorder = Recorder(self._executor, self._brake)
        self._installation = LiveInstallation(kube)

    def read_through(self, cache: ObjectCache) -> None:
        self.cache, self.results.notes_gists = cache, True
        self._executor.patched_cluster = partial(cache.changed, CLUSTER)

    def cache_for(self, namespace: str) -> ObjectCache | None:
        serves = self.cache and self.cache.serves(CLUSTER, namespace) and self.cache.serves(SECRET, namespace)
        return self.cache if serves else None

    def view(self, namespace: str) -> NamespaceView:
        return self.view_of(LiveSource(self.kube, namespace), _INSTALLATION_MAX_AGE)

    def view_of(self, source: Source, max_age: float, now: datetime | None = None) -> NamespaceView:
        self._installation = installation = self._installation.newer_than(max_age)
        return NamespaceView(source, installation, self.settings, now or self.clock(), refusal)

    def namespaces(self) -> list[str]:
        if self.settings.namespace_selector:
            return selected_namespaces(self.kube, self.settings.namespace_selector)
        return list(self.settings.namespaces) or namespaces_with_clusters(self.kube)

    def keep_namespaces(self, namespaces: Collection[str]) -> None:
        self.results.keep_namespaces(namespaces)
        if self.cache:
            self.cache.keep_namespaces(namespaces)

    def has_decided(self, namespace: str, name: str) -> bool:
        """Whether the cluster itself is as its last pass left it, in all that matters."""
        if (cache := self.cache_for(namespace)) is None or (result := self.results.named(namespace, name)) is None:
            return False
        cluster = CachedSource(cache, ClusterSource(self.kube, namespace)).cluster(name)
        return cluster is not None and gist(cluster) == result.gist

    def reconcile(
        self, namespace: str, name: str, *, poll: bool = False, may_probe: Callable[[], bool] = lambda: True
    ) -> None:
        """Raises Failure where it did not finish, and Postponed where `may_probe` said no."""
        visit = _Visit(self, namespace, name, Probing.POLL if poll else Probing.WHEN_DUE, may_probe)
        try:
            Driver(visit.look, visit.decide, visit.write).settle()
        except _NotServed:
            self.results.post(namespace, name, None)
        except Postponed:
            raise
        except Exception:
            self.results.post_failure(namespace, name)
            raise

    def confirm(
        self, view: NamespaceView, name: str, probing: Probing, earlier: ClusterResult | None
    ) -> tuple[ClusterResult, list[datetime]] | None:
        """The result and when to look again, or None where a pass is needed. It probes nothing and writes nothing.

        `earlier` is the cluster's result from before the view read anything.
        """
        namespace = view.source.namespace
        if (snapshot := self.snapshot(view, name, probing)) is None:
            is_forgotten = self.results.post_over(namespace, name, earlier, None)
            return (ClusterResult(), []) if is_forgotten else None
        decisions = {function.name: decide(function, snapshot) for function in self.functions}
        if (decided := total(decisions)).actions or decided.requests:
            return None
        states = self._recorder.next_states(snapshot, decisions)
        if changed_states(snapshot, states):
            return None
        result = self.results.summarize(snapshot, decided, states)
        if not self.results.post_over(namespace, name, earlier, result):
            return None
        return result, self._schedule(snapshot, decided, states)

    def refresh(self, namespace: str, hint: StoreChanged) -> None:
        """Has suppliers read a changed key now. Raises Failure where the hint should come again."""
        for snapshot, action in refreshes(self.view(namespace), hint):
            if not self.settings.read_only:
                ask_until_seen(action, partial(self._executor.apply, snapshot), partial(self.view, namespace))

    def snapshot(self, view: NamespaceView, name: str, probing: Probing) -> Snapshot | None:
        """None for a cluster that is gone, is being deleted or is disabled."""
        if (cluster := view.source.cluster(name)) and not cluster.terminating:
            states = self.results.of(cluster).states if self.settings.read_only else None
            if (snapshot := Snapshot(view, cluster, probing, states=states)).mode != "disabled":
                return snapshot
        return None

    def repair(self, snapshot: Snapshot, decisions: Decisions) -> bool:
        """Makes at most one write, and returns whether it did. A write that cannot be made becomes a finding."""
        for function, decision in decisions.items():
            for action in decision.actions:
                failure = self._brake.refusal(snapshot, function, action) or self._try(snapshot, action)
                if failure is None:
                    self._brake.count(snapshot, function, action)
                    return True
                decision.findings.append(replace(failure, check=EXECUTOR))
        return False

    def _try(self, snapshot: Snapshot, action: Action) -> Finding | None:
        try:
            self._executor.apply(snapshot, action)
        except (GiveUp, Unreachable) as error:
            advice = "Grant that access, or see what else refuses the write. The function tries it again."
            return blocked(Code.WriteFailed, action.ref, f"Could not {action.describe()}: {error}.", advice)
        return None

    def record(self, snapshot: Snapshot, decisions: Decisions) -> bool:
        """Returns whether it wrote."""
        states = self._recorder.next_states(snapshot, decisions)
        try:
            wrote = self._recorder.record(snapshot, decisions, states)
        except GiveUp:
            # The metrics must show a fault even where the state cannot.
            self._post(snapshot, decisions, states)
            raise
        self._post(snapshot, decisions, states)
        self._schedule(snapshot, total(decisions), states)
        return wrote

    def record_early(self, snapshot: Snapshot, decisions: Decisions) -> None:
        """For some of the functions, in a pass that is yet to finish."""
        states = self._recorder.next_states(snapshot, decisions)
        # The pass tries again at its end, and then reports the failure.
        with suppress(GiveUp):
            self._recorder.record(snapshot, decisions, states)
        self.results.post_early(snapshot.cluster, states)

    def _post(self, snapshot: Snapshot, decisions: Decisions, states: States) -> None:
        result = self.results.summarize(snapshot, total(decisions), states)
        self.results.post(snapshot.cluster.namespace, snapshot.cluster.name, result)

    def _schedule(self, snapshot: Snapshot, decided: Decision, states: States) -> list[datetime]:
        """Asks for the cluster's next pass, and returns all the times at which one is due."""
        renewals = filter(None, (renewal_of(snapshot, state) for state in states.values()))
        times = [*decided.call_at, *renewals]
        if later := [time for time in times if time > snapshot.now]:
            self.call_at(snapshot.cluster.namespace, snapshot.cluster.name, min(later))
        return times


class _NotServed(Exception):
    pass


class _Reads(Enum):
    """Watches lag, each by its own amount. So neither a repair nor a new call for a person rests on them alone."""

    CACHED = auto()
    OWN_OBJECTS_LIVE = auto()
    LIVE = auto()


class _Visit:
    """The passes over one cluster. Each reads all anew, unless the one before it has only recorded our own states."""

    def __init__(
        self, reconciler: Reconciler, namespace: str, name: str, probing: Probing, may_probe: Callable[[], bool]
    ) -> None:
        self._reconciler, self._namespace, self._name = reconciler, namespace, name
        self._probing, self._may_probe = probing, may_probe
        self._cache = reconciler.cache_for(namespace)
        # One time for all passes, so that a slow probe's proof is not due again before it is written.
        self._now = reconciler.clock()
        self._reads = self._next_reads = _Reads.CACHED if self._cache else _Reads.LIVE
        self._max_age = _INSTALLATION_MAX_AGE
        self._live = ClusterSource(reconciler.kube, namespace)
        self._may_record_early = len(reconciler.functions) > 1 and not reconciler.settings.read_only
        self._is_early = False

    def look(self) -> Prober:
        reconciler, self._reads = self._reconciler, self._next_reads
        source = self._source()
        snapshot = reconciler.snapshot(reconciler.view_of(source, self._max_age, self._now), self._name, self._probing)
        if snapshot is None:
            raise _NotServed
        self._next_reads, self._max_age = _Reads.LIVE, _INSTALLATION_MAX_AGE_IN_DOUBT
        if len(reconciler.functions) > 1:
            _read_ahead(source, snapshot.cluster)
        return Prober(snapshot, WayToMongoDb(), reconciler.kube, self._may_probe)

    def _source(self) -> Source:
        if self._cache and self._reads is _Reads.CACHED:
            return CachedSource(self._cache, self._live)
        live = ClusterSource(self._reconciler.kube, self._namespace)
        if self._cache and self._reads is _Reads.OWN_OBJECTS_LIVE:
            return ConfirmingSource(self._cache, live, self._name)
        return live

    def decide(self, prober: Prober) -> Decisions:
        """A function that turns Ready does not wait for the others' probes, since its state wakes the operator."""
        snapshot, functions = prober.snapshot, self._reconciler.functions
        if not self._may_record_early:
            return prober.decide_all(functions)
        decisions = {function.name: decide(function, snapshot) for function in functions}
        if not total(decisions).requests:
            return decisions
        early = _ahead_of_probes(snapshot, decisions)
        self._is_early = bool(early)
        return early or prober.decide_all(functions)

    def write(self, snapshot: Snapshot, decisions: Decisions) -> bool:
        reconciler = self._reconciler
        if self._is_early:
            self._may_record_early = self._is_early = False
            reconciler.record_early(snapshot, decisions)
            self._next_reads, self._max_age = self._reads, _INSTALLATION_MAX_AGE
            return True
        wants_repair = total(decisions).actions and not snapshot.settings.read_only
        if wants_repair and (self._reads is not _Reads.LIVE or reconciler.repair(snapshot, decisions)):
            return True
        if self._reads is _Reads.CACHED and _has_new_fault(snapshot, decisions):
            self._next_reads = _Reads.OWN_OBJECTS_LIVE
            return True
        were_ours = _are_our_states(snapshot, decisions, reconciler.results.of(snapshot.cluster).states)
        if not reconciler.record(snapshot, decisions):
            return False
        self._next_reads, self._probing = self._reads, Probing.WHEN_DUE
        if were_ours:
            self._max_age = _INSTALLATION_MAX_AGE
        return True


def _read_ahead(source: Source, cluster: Cluster) -> None:
    """Together, the functions need nearly all of these."""
    if not isinstance(source, CachedSource):
        read_ahead(source, watched_secrets(cluster), SUPPLIER_KINDS)
    elif len(missing := source.not_held(watched_secrets(cluster))) > 1:
        read_ahead(source, missing, ())


def _ahead_of_probes(snapshot: Snapshot, decisions: Decisions) -> Decisions:
    """The functions that turn Ready, if any. Those yet to probe turn Waiting, or the cluster would pass for Ready."""
    ready, waiting = {}, {}
    unproven = replace(pending(Code.NotReported, snapshot.cluster.ref, "Its probes are yet to answer."), check="probes")
    for function, decision in decisions.items():
        state = snapshot.recorded.get(function)
        if state is None or decision.actions or worst((state.status, decision.status)) != state.status:
            return {}
        if decision.requests and state.status == Status.READY:
            waiting[function] = Decision([*state.all_findings(), unproven], list(state.proofs), notes=decision.notes)
        elif not decision.requests and decision.status == Status.READY and state.status != Status.READY:
            ready[function] = decision
    return waiting | ready if ready else {}


def _has_new_fault(snapshot: Snapshot, decisions: Decisions) -> bool:
    known = {(finding.code, finding.object) for state in snapshot.recorded.values() for finding in state.findings}
    blocking = (finding for finding in total(decisions).findings if finding.status == Status.BLOCKED)
    return any((finding.code.name, finding.object) not in known for finding in blocking)


def _are_our_states(snapshot: Snapshot, functions: Iterable[str], last_decided: Mapping[str, State]) -> bool:
    for function in functions:
        found, ours = snapshot.recorded.get(function), last_decided.get(function)
        if found and not (ours and (ours.status, ours.findings) == (found.status, found.findings)):
            return False
    return True
