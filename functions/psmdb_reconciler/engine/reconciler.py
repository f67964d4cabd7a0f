"""Snapshot, decide, probe, execute, until a pass writes nothing."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from operator import methodcaller

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.decide import decide
from psmdb_reconciler.engine.executor import Executor, Stopped
from psmdb_reconciler.engine.guards import refusal
from psmdb_reconciler.engine.kept_decisions import KeptDecisions, gist
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.prober import Postponed, Prober, WayToMongoDb
from psmdb_reconciler.engine.record import announcement, forms_of, next_state, renewal_of
from psmdb_reconciler.engine.refresh import ask_until_seen, refreshes
from psmdb_reconciler.engine.results import LastResults
from psmdb_reconciler.model.actions import WriteStates
from psmdb_reconciler.model.checks import Decision, Function
from psmdb_reconciler.model.errors import GiveUp, Reread, Retry, TooLarge, Unreachable
from psmdb_reconciler.model.findings import Code, Status, blocked, warning
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.model.source import Source
from psmdb_reconciler.model.state import EXECUTOR, State
from psmdb_reconciler.psmdb.objects import CLUSTER, NAMESPACE, SECRET
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.reads.cache import ObjectCache
from psmdb_reconciler.reads.cached import CachedSource
from psmdb_reconciler.reads.installation import LiveInstallation
from psmdb_reconciler.reads.live import ClusterSource, LiveSource, namespaces_with_clusters, selected_namespaces
from psmdb_reconciler.suppliers import SUPPLIER_KINDS

_MAX_PASSES = 24
_INSTALLATION_MAX_AGE = 60
# After a write it is all but fresh, or two processes with different copies would overwrite each other.
_INSTALLATION_MAX_AGE_AFTER_WRITE = 1

Decisions = dict[str, Decision]
States = dict[str, State]


class Reconciler:
    def __init__(self, kube: Kube, settings: Settings, functions: Sequence[Function]) -> None:
        self.kube = kube
        self.settings = settings
        self.functions = functions
        self.results = LastResults()
        self.cache: ObjectCache | None = None
        self.kept: dict[str, KeptDecisions] = {}
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.call_at: Callable[[str, str, datetime], None] = lambda namespace, name, time: None
        """Told when a cluster next needs a pass. A transport with no timers leaves that to the sweep."""
        self._executor = Executor(kube, WayToMongoDb())
        self._installation = LiveInstallation(kube)

    def read_through(self, cache: ObjectCache) -> None:
        self.cache = cache
        self._executor.wrote_states = partial(cache.changed, CLUSTER)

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
        self.kept = {namespace: self.kept[namespace] for namespace in namespaces if namespace in self.kept}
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
        try:
            self._settle(namespace, name, Probing.POLL if poll else Probing.WHEN_DUE, may_probe)
        except Postponed:
            raise
        except Exception:
            self.results.post_failure(namespace, name)
            raise

    def _settle(self, namespace: str, name: str, probing: Probing, may_probe: Callable[[], bool]) -> None:
        # One time for all passes, so that a slow probe's proof is not due again before it is written.
        max_age, now = _INSTALLATION_MAX_AGE, self.clock()
        cache, live, wrote = self.cache_for(namespace), ClusterSource(self.kube, namespace), False
        for _ in range(_MAX_PASSES):
            source = CachedSource(cache, live) if cache else live
            if (snapshot := self._snapshot(self.view_of(source, max_age, now), name, probing)) is None:
                return
            if len(self.functions) > 1 and not (cache and wrote):
                source.read_ahead(watched_secrets(snapshot.cluster), _usual_reads(name, cached=bool(cache)))
            with Prober(snapshot, WayToMongoDb(), self.kube, may_probe) as prober:
                decisions = {function.name: prober.decide(function) for function in self.functions}
            alone, wrote = self._is_own_state(snapshot), False
            with suppress(Reread):
                if not (cache and self._needs_live_reads(snapshot, decisions)) and not self._repair(
                    snapshot, decisions
                ):
                    if not (wrote := self._record(snapshot, decisions)):
                        return
                    probing = Probing.WHEN_DUE
            if not (cache and wrote):
                cache, live = None, ClusterSource(self.kube, namespace)
            if not (cache and alone):
                max_age = _INSTALLATION_MAX_AGE_AFTER_WRITE
        raise Retry(f"{namespace}/{name} did not settle in {_MAX_PASSES} passes")

    def _needs_live_reads(self, snapshot: Snapshot, decisions: Decisions) -> bool:
        """Watches lag, each by its own amount. Neither a repair nor a new call for a person rests on them."""
        for function, decision in decisions.items():
            state = snapshot.recorded.get(function)
            known = {(each.code, each.object) for each in state.findings} if state else set()
            blocking = {(each.code.name, each.object) for each in decision.findings if each.status == Status.BLOCKED}
            if (decision.actions and not self.settings.read_only) or not blocking <= known:
                return True
        return False

    def _is_own_state(self, snapshot: Snapshot) -> bool:
        own = self.results.of(snapshot.cluster).states
        recorded = ((own.get(each.name), snapshot.recorded.get(each.name)) for each in self.functions)
        return all(
            state is None or (ours and (ours.status, ours.findings) == (state.status, state.findings))
            for ours, state in recorded
        )

    def confirm(self, view: NamespaceView, name: str, probing: Probing) -> list[datetime] | None:
        """When to look again, or None where the cluster needs a pass. It probes nothing and writes nothing."""
        if (snapshot := self._snapshot(view, name, probing)) is None:
            return []
        decisions = {function.name: decide(function, snapshot) for function in self.functions}
        states = self._next_states(snapshot, decisions)
        if any(each.actions or each.requests for each in decisions.values()) or _changed(snapshot, states):
            return None
        return self._post(snapshot, decisions, states)

    def refresh(self, namespace: str, hint: StoreChanged) -> None:
        """Has suppliers read a changed key now. Raises Failure where the hint should come again."""
        for snapshot, action in refreshes(self.view(namespace), hint):
            if not self.settings.read_only:
                ask_until_seen(action, partial(self._executor.apply, snapshot), partial(self.view, namespace))

    def _snapshot(self, view: NamespaceView, name: str, probing: Probing) -> Snapshot | None:
        if (cluster := view.source.cluster(name)) and not cluster.terminating:
            states = self.results.of(cluster).states if self.settings.read_only else None
            if (snapshot := Snapshot(view, cluster, probing, states=states)).mode != "disabled":
                return snapshot
        self.results.forget(view.source.namespace, name)
        return None

    def _repair(self, snapshot: Snapshot, decisions: Decisions) -> bool:
        """Makes at most one write, since every other decision rests on what it changes."""
        wanted = [(function, action) for function, decision in decisions.items() for action in decision.actions]
        for function, action in () if self.settings.read_only else wanted:
            try:
                self._executor.repair(snapshot, function, action)
                return True
            except Stopped as stop:
                finding = stop.finding
            except (GiveUp, Unreachable) as error:
                finding = blocked(Code.WriteFailed, action.ref, f"Could not {action.describe()}: {error}.")
            decisions[function].findings.append(replace(finding, check=EXECUTOR))
        return False

    def _next_states(self, snapshot: Snapshot, decisions: Decisions) -> States:
        counts = self._executor.brake.counts
        return {name: next_state(snapshot, name, each, counts(snapshot, name)) for name, each in decisions.items()}

    def _record(self, snapshot: Snapshot, decisions: Decisions) -> bool:
        """Returns whether it wrote."""
        states = self._next_states(snapshot, decisions)
        changed = _changed(snapshot, states)
        if held := [
            name for name, state in changed.items() if self._holds_state(snapshot, name, state, decisions[name])
        ]:
            states = self._next_states(snapshot, decisions)
            changed = {name: state for name, state in changed.items() if name not in held}
        try:
            if changed and not self.settings.read_only:
                changed = self._write_what_fits(snapshot, changed, decisions)
        except GiveUp:
            # The metrics must show a fault even where the state cannot.
            self.results.post(snapshot, decisions, states)
            raise
        for function, state in changed.items():
            _log_change(snapshot, function, state, decisions[function])
        self._post(snapshot, decisions, states)
        return bool(changed) and not self.settings.read_only

    def _write_what_fits(self, snapshot: Snapshot, states: States, decisions: Decisions) -> States:
        """Returns those that it wrote, whole or short. Only the API server knows how much room there is."""
        with suppress(TooLarge):
            self._write(snapshot, states, decisions)
            return states
        written = {}
        for function, state in states.items():
            if self._write_longest_form(snapshot, function, state, decisions):
                written[function] = state
        return written

    def _write_longest_form(self, snapshot: Snapshot, function: str, state: State, decisions: Decisions) -> bool:
        previous, cluster = snapshot.recorded.get(function), snapshot.cluster
        where = {"namespace": cluster.namespace, "cluster": cluster.name, "function": function}
        forms = {form.to_text(): form for form in forms_of(state, previous)}
        for form in forms.values():
            if previous and form.says_the_same_as(previous):
                return False
            with suppress(TooLarge):
                self._write(snapshot, {function: form}, decisions)
                if not form.says_the_same_as(state):
                    log("the annotations are full, so the state is cut short", logging.WARNING, None, **where)
                return True
        log("the annotations are full, so no state is recorded", logging.WARNING, None, **where)
        return False

    def _write(self, snapshot: Snapshot, states: States, decisions: Decisions) -> None:
        events = (announcement(snapshot, name, state, decisions[name]) for name, state in states.items())
        self._executor.apply(snapshot, WriteStates(states, tuple(filter(None, events))))

    def _holds_state(self, snapshot: Snapshot, function: str, state: State, decision: Decision) -> bool:
        """The finding that it adds can reach only the log and the metrics."""
        if (until := self._executor.state_brake.paused_until(snapshot, function, state)) is None:
            return False
        cluster, message = (
            snapshot.cluster,
            "Another installation keeps replacing this state, so it is left for a minute.",
        )
        log(message, logging.WARNING, namespace=cluster.namespace, cluster=cluster.name, function=function)
        decision.findings.append(warning(Code.WriteNotConverging, cluster.ref, message))
        decision.call_at.append(until)
        return True

    def _post(self, snapshot: Snapshot, decisions: Decisions, states: States) -> list[datetime]:
        self.results.post(snapshot, decisions, states, gist(snapshot.cluster) if self.cache else None)
        times = [time for decision in decisions.values() for time in decision.call_at]
        times += filter(None, (renewal_of(snapshot, state) for state in states.values()))
        if later := [time for time in times if time > snapshot.now]:
            self.call_at(snapshot.cluster.namespace, snapshot.cluster.name, min(later))
        return times


def _usual_reads(name: str, *, cached: bool) -> list[Callable[[Source], object]]:
    """Together, the functions need nearly all of these."""
    reads: list[Callable[[Source], object]] = [lambda source: source.get(NAMESPACE, source.namespace)]
    return (
        reads
        if cached
        else [*reads, methodcaller("naming", ""), *(methodcaller("objects", kind) for kind in SUPPLIER_KINDS)]
    )


def _changed(snapshot: Snapshot, states: States) -> States:
    return {
        function: state
        for function, state in states.items()
        if (previous := snapshot.recorded.get(function)) is None or not state.says_the_same_as(previous)
    }


def _log_change(snapshot: Snapshot, function: str, state: State, decision: Decision) -> None:
    previous = snapshot.recorded.get(function)
    level = logging.WARNING if state.status in (Status.BLOCKED, Status.UNKNOWN) else logging.INFO
    news = previous is None or (previous.status, previous.findings) != (state.status, state.findings)
    withheld = {"withheld": [action.describe() for action in decision.actions]} if decision.actions else {}
    log(
        "state changed" if news or withheld else "state renewed",
        level if news or withheld else logging.DEBUG,
        None,
        namespace=snapshot.cluster.namespace,
        cluster=snapshot.cluster.name,
        function=function,
        status=state.status,
        findings=[finding.model_dump(mode="json", exclude_none=True) for finding in state.findings],
        **withheld,
    )
