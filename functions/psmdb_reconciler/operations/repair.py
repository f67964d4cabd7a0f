"""Every write that the functions would make, planned ahead for a person, and then made one at a time."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from psmdb_reconciler.catalog import load_functions
from psmdb_reconciler.certificates.issuer_stages import retired_secret
from psmdb_reconciler.model.actions import (
    DeleteSecret,
    MintPmmToken,
    ReloadStorage,
    Repair,
    RestartSidecars,
    ResyncBackups,
    WakeOperator,
    WriteBundle,
    WriteSecret,
)
from psmdb_reconciler.model.errors import Failure, GiveUp, Reread, Unreachable
from psmdb_reconciler.model.findings import Finding, distinct
from psmdb_reconciler.model.snapshot import Caller, Snapshot
from psmdb_reconciler.operations import storage_cure
from psmdb_reconciler.operations.advice import with_working_command
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.operations.sidecars import await_restart
from psmdb_reconciler.pmm.mint import minting_host, token_write
from psmdb_reconciler.psmdb.objects import CONFIG_MAP, mapping
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.psmdb.secret import Secret, encode, revision
from psmdb_reconciler.reads.live import LiveSource

_MAX_STEPS = 20
_STORAGE_PATIENCE_SECONDS = 120
_STALE = "the cluster changed after the plan was made, so {} applied; run fix again"


class Minting(NamedTuple):
    server: str | None
    admin: str
    ask_password: Callable[[], str]


@dataclass(frozen=True)
class Plan:
    actions: list[Repair]
    remaining: list[Finding]
    """What would still be found afterwards."""
    basis: object
    """Equal for two plans only if they rest on the same objects and make the same writes."""


@dataclass(frozen=True)
class Repairer:
    live: LiveContext
    namespace: str
    name: str
    minting: Minting | None = None
    accept_key: bool = False

    def look(self) -> Snapshot:
        return replace(
            self.live.to_repair(self.namespace, self.name),
            caller=Caller.ACCEPT_KEY if self.accept_key else Caller.REPAIR,
        )

    def plan(self) -> Plan:
        """Decides again on top of each write, as if it had been made."""
        snapshot = self.look()
        read = {name: revision(snapshot.secret(name)) for name in watched_secrets(snapshot.cluster)}
        actions: list[Repair] = []
        step: Repair | None = self._token_write(snapshot) if self.minting else None
        with self.live.prober(snapshot) as prober:
            while True:
                if step:
                    _assume(snapshot, step)
                    actions.append(step)
                decisions = [prober.decide(function) for function in load_functions()]
                # A Certificate is not overlaid, so it would be asked for again and again.
                wanted = (a for d in decisions for a in d.actions if isinstance(a, WriteSecret) or a not in actions)
                if (step := next(wanted, None)) is None or len(actions) >= _MAX_STEPS:
                    break
        basis = (snapshot.request, snapshot.cluster.ready, read, [action.describe() for action in actions])
        findings = snapshot.asked.graded(finding for decision in decisions for finding in decision.findings)
        return Plan(actions, [with_working_command(snapshot, finding) for finding in distinct(findings)], basis)

    def plan_when_due(self, say: Callable[[str], None]) -> Plan:
        """Operator 1.22 gives the agents a new storage key itself, and the rest of the cure waits until they try it."""
        plan, deadline = self.plan(), time.monotonic() + _STORAGE_PATIENCE_SECONDS
        if storage_cure.is_too_early(plan.remaining):
            say("Waiting up to two minutes for the backup agents to try the new storage key.")
        while storage_cure.is_too_early(plan.remaining) and time.monotonic() < deadline:
            time.sleep(ReloadStorage.pause.total_seconds())
            plan = self.plan()
        return plan

    def apply(self, shown: Plan) -> None:
        if self.plan().basis != shown.basis:
            raise GiveUp(_STALE.format("nothing was"))
        for done, planned in enumerate(shown.actions):
            progress = f"{done} of {len(shown.actions)} steps were"
            try:
                if self.minting and not done:
                    self._mint(self.minting)
                else:
                    self._apply(planned)
            except Unreachable as error:
                minted = self.minting and not done
                raise GiveUp(f"PMM minted no token: {error}" if minted else f"{error}; {progress} applied") from None
            except Reread:
                raise GiveUp(_STALE.format(progress)) from None
            except Failure as error:
                raise GiveUp(f"{error}; {progress} applied") from None

    def follow(self, applied: Plan, say: Callable[[str], None]) -> None:
        """Waits for the steps whose effect is another program's to bring about."""
        for restart in (each for each in applied.actions if isinstance(each, RestartSidecars)):
            say("Waiting for the containers to start again.")
            if late := await_restart(self.look, restart):
                raise GiveUp(f"{', '.join(late)} did not start again in time; look at the pods")
        if any(isinstance(each, ReloadStorage | ResyncBackups) for each in applied.actions):
            say("Waiting for the operator and the agents. This takes about two minutes.")
            storage_cure.follow(self.live, self.look, say)

    def wake_operator(self) -> None:
        self.live.executor.apply(self.look(), WakeOperator())

    def _apply(self, planned: Repair) -> None:
        """Each write rests on reads and probes of its own. The plan only says which one was agreed to."""
        snapshot = self.look()
        with self.live.prober(snapshot) as prober:
            wanted = (action for function in load_functions() for action in prober.decide(function).actions)
            agreed = (planned.describe(), planned.reason)
            action = next((each for each in wanted if (each.describe(), each.reason) == agreed), None)
        if action is None:
            raise Reread("the write is no longer wanted")
        self.live.executor.apply(snapshot, action)

    def _token_write(self, snapshot: Snapshot) -> WriteSecret:
        return token_write(snapshot, minting_host(snapshot, self.minting.server if self.minting else None))

    def _mint(self, minting: Minting) -> None:
        password, snapshot = minting.ask_password(), self.look()
        host = minting_host(snapshot, minting.server)
        self.live.executor.apply(snapshot, MintPmmToken(token_write(snapshot, host), host, minting.admin, password))


def _assume(snapshot: Snapshot, action: Repair) -> None:
    if not isinstance(snapshot.source, LiveSource):
        return
    if isinstance(action, DeleteSecret):
        snapshot.source.assume(action.base.name, None)
    elif isinstance(action, WriteBundle):
        snapshot.source.assume_object(CONFIG_MAP, action.name, action.body)
    elif isinstance(action, WriteSecret):
        raw = action.base.raw if action.base else {}
        metadata = mapping(raw, "metadata") | {"name": action.name}
        for field, added in (("labels", action.labels), ("annotations", action.annotations)):
            metadata[field] = {
                key: each for key, each in (mapping(metadata, field) | added).items() if each is not None
            }
        if action.disowns:
            metadata.pop("ownerReferences", None)
        for request in action.released:
            request["spec"]["secretName"] = retired_secret(request)
        merged = raw | {"metadata": metadata, "data": mapping(raw, "data") | encode(action.values(snapshot.now))}
        snapshot.source.assume(action.name, Secret.from_api(merged))
