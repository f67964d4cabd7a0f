"""Snapshot, decide, probe, execute, until a pass writes nothing."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.decide import decide
from psmdb_reconciler.engine.executor import Executor, Stopped
from psmdb_reconciler.engine.live_installation import LiveInstallation
from psmdb_reconciler.engine.logs import log
from psmdb_reconciler.engine.next_state import announcement, next_state, renewal_of
from psmdb_reconciler.engine.prober import Postponed, Prober, WayToMongoDb
from psmdb_reconciler.engine.refresh import ask_until_seen, refreshes
from psmdb_reconciler.engine.results import LastResults
from psmdb_reconciler.engine.source import LiveSource, namespaces_with_clusters
from psmdb_reconciler.model.actions import WriteStates
from psmdb_reconciler.model.decision import Decision, Function
from psmdb_reconciler.model.errors import Failure, GiveUp, Reread, Retry, Unreachable
from psmdb_reconciler.model.findings import Code, Status, blocked, warning
from psmdb_reconciler.model.hints import StoreChanged
from psmdb_reconciler.model.probes import Probing
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.snapshot import NamespaceView, Snapshot
from psmdb_reconciler.model.state import EXECUTOR, State
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.suppliers import SUPPLIER_KINDS

_MAX_PASSES = 24
_INSTALLATION_MAX_AGE = 60
# After a write it is all but fresh, or two processes with different copies would overwrite each other.
_INSTALLATION_MAX_AGE_AFTER_WRITE = 1
_LIST_SECRETS_FROM = 3

Decisions = dict[str, Decision]


class Reconciler:
    def __init__(self, kube: Kube, settings: Settings, functions: Sequence[Function]) -> None:
        self.kube = kube
        self.settings = settings
        self.functions = functions
        self.results = LastResults()
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        self.call_at: Callable[[str, str, datetime], None] = lambda namespace, name, time: None
        """Told when a cluster next needs a pass. A transport with no timers leaves that to the sweep."""
        self._executor = Executor(kube, WayToMongoDb())
        self._installation = LiveInstallation(kube)

    def view(self, namespace: str) -> NamespaceView:
        return self._view_of(LiveSource(self.kube, namespace), _INSTALLATION_MAX_AGE, self.clock())

    def _view_of(self, source: LiveSource, max_age: float, now: datetime) -> NamespaceView:
        self._installation = installation = self._installation.newer_than(max_age)
        return NamespaceView(source, installation, self.settings, now)

    def namespaces(self) -> list[str]:
        return list(self.settings.namespaces) or namespaces_with_clusters(self.kube)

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
        for _ in range(_MAX_PASSES):
            source = LiveSource(self.kube, namespace)
            if (snapshot := self._snapshot(self._view_of(source, max_age, now), name, probing)) is None:
                return
            if len(self.functions) > 1:
                # Together, the functions need nearly all of these.
                source.read_ahead(watched_secrets(snapshot.cluster), SUPPLIER_KINDS)
            with Prober(snapshot, WayToMongoDb(), self.kube, may_probe) as prober:
                decisions = {function.name: prober.decide(function) for function in self.functions}
            with suppress(Reread):
                if not self._repair(snapshot, decisions):
                    if not self._record(snapshot, decisions):
                        return
                    probing = Probing.WHEN_DUE
            max_age = _INSTALLATION_MAX_AGE_AFTER_WRITE
        raise Retry(f"{namespace}/{name} did not settle in {_MAX_PASSES} passes")

    def unsettled(self, namespace: str, only: Sequence[str] = (), *, poll: bool = True) -> Iterator[str]:
        """A sweep's quick look: one set of listings, no probe, no write. Yields the clusters that need a pass."""
        source = LiveSource(self.kube, namespace)
        view = self._view_of(source, _INSTALLATION_MAX_AGE_AFTER_WRITE * 10, self.clock())
        self.results.keep_only(namespace, view.clusters)
        clusters = [cluster for name, cluster in view.clusters.items() if not only or name in only]
        if len(clusters) >= _LIST_SECRETS_FROM:
            # Without the right to list, each Secret is still read by name.
            with suppress(GiveUp):
                source.list_secrets({name for cluster in clusters for name in watched_secrets(cluster)})
        for cluster in clusters:
            if (snapshot := self._snapshot(view, cluster.name, Probing.POLL if poll else Probing.WHEN_DUE)) is None:
                continue
            try:
                settled = self._is_settled(snapshot)
            except Failure:
                raise
            except Exception:
                settled = False  # Its own pass fails, and logs why, without ending the sweep.
            if not settled:
                yield cluster.name

    def _is_settled(self, snapshot: Snapshot) -> bool:
        decisions = {function.name: decide(function, snapshot) for function in self.functions}
        states = self._next_states(snapshot, decisions)
        if any(each.actions or each.requests for each in decisions.values()) or _changed(snapshot, states):
            return False
        self._post(snapshot, decisions, states)
        return True

    def refresh(self, namespace: str, hint: StoreChanged) -> None:
        """Has suppliers read a changed key now. Raises Failure where the hint should come again."""
        for snapshot, action in refreshes(self.view(namespace), hint):
            if not self.settings.read_only:
                ask_until_seen(action, partial(self._executor.apply, snapshot), partial(self.view, namespace))

    def _snapshot(self, view: NamespaceView, name: str, probing: Probing) -> Snapshot | None:
        if (cluster := view.clusters.get(name)) and not cluster.terminating:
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

    def _next_states(self, snapshot: Snapshot, decisions: Decisions) -> dict[str, State]:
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
        writes = bool(changed) and not self.settings.read_only
        try:
            if writes:
                events = (announcement(snapshot, name, decisions[name]) for name in changed)
                self._executor.apply(snapshot, WriteStates(changed, tuple(filter(None, events))))
        except GiveUp:
            # The metrics must show a fault even where the state cannot.
            self.results.post(snapshot, decisions, states)
            raise
        for function, state in changed.items():
            _log_change(snapshot, function, state, decisions[function])
        self._post(snapshot, decisions, states)
        return writes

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

    def _post(self, snapshot: Snapshot, decisions: Decisions, states: dict[str, State]) -> None:
        self.results.post(snapshot, decisions, states)
        times = [time for decision in decisions.values() for time in decision.call_at]
        times += filter(None, (renewal_of(snapshot, state) for state in states.values()))
        if later := [time for time in times if time > snapshot.now]:
            self.call_at(snapshot.cluster.namespace, snapshot.cluster.name, min(later))


def _changed(snapshot: Snapshot, states: dict[str, State]) -> dict[str, State]:
    return {
        function: state
        for function, state in states.items()
        if (previous := snapshot.recorded(function)) is None or not state.says_the_same_as(previous)
    }


def _log_change(snapshot: Snapshot, function: str, state: State, decision: Decision) -> None:
    previous = snapshot.recorded(function)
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
