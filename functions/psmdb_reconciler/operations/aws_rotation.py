"""Secrets Manager's four rotation steps. They only ask and wait: the functions make the rotation, in its turn."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from psmdb_reconciler.clients.stores import aws_secrets_manager
from psmdb_reconciler.clients.stores.aws_secrets_manager import CURRENT, PENDING, call
from psmdb_reconciler.model.actions import WakeOperator
from psmdb_reconciler.model.errors import Failure, GiveUp, Reread, Retry
from psmdb_reconciler.model.probes import StoredValue
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.stores import NotInStore, is_allowed
from psmdb_reconciler.operations.live import LiveContext
from psmdb_reconciler.operations.rotation_records import Target, change_record, look
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import CLUSTER, Obj, mapping, text
from psmdb_reconciler.rotation import rules
from psmdb_reconciler.rotation.actions import KeepRotations, PromotePending, StorePending, UnlabelPending, keep
from psmdb_reconciler.rotation.guards import runs_with
from psmdb_reconciler.rotation.record import PASSWORD_KEYS, Phase, Rotation, RotationValues, rotations_of
from psmdb_reconciler.rotation.steps import dropped

_REASON = "Secrets Manager rotates the secret"
_TRIES = 5
_POLL_SECONDS = 1
_WAKE_EVERY_SECONDS = 15


def rotate_step(live: LiveContext, namespaces: Sequence[str], event: Obj, time_left: Callable[[], float]) -> None:
    """Raises where the step has not succeeded. Secrets Manager then tries the whole rotation again."""
    steps = {
        "createSecret": _Step.create,
        "setSecret": _Step.set,
        "testSecret": _Step.test,
        "finishSecret": _Step.finish,
    }
    secret_id, version = text(event, "SecretId"), text(event, "ClientRequestToken")
    if text(event, "Step") not in steps or not (secret_id and version):
        raise GiveUp(f"the event needs a SecretId, a ClientRequestToken and a Step: {', '.join(steps)}")
    described = call("describe_secret", SecretId=secret_id)
    stages = mapping(described, "VersionIdsToStages").get(version, ())
    if not described.get("RotationEnabled") or not {CURRENT, PENDING} & set(stages):
        raise GiveUp(f"the secret is not set up for rotation, or that version is not {PENDING}")
    if CURRENT not in stages:
        target = _cluster_of(live, namespaces, described["Name"], described["ARN"])
        step = _Step(live, target, described["ARN"], version, text(event, "RotationToken"), time_left)
        steps[event["Step"]](step)


def _cluster_of(live: LiveContext, namespaces: Sequence[str], *names: str) -> Target:
    urls, found = [f"aws-secretsmanager://{name}" for name in names], []
    for namespace in namespaces:
        # Another namespace's annotation must neither get these passwords nor stop their rotation.
        if allowed := [url for url in urls if is_allowed(url, live.settings.allowed_store_paths, namespace)]:
            clusters = map(Cluster, live.kube.each(CLUSTER, namespace, metadata_only=True))
            found += [Target(namespace, each.name) for each in clusters if each.annotation("users-source") in allowed]
    if len(found) != 1:
        raise GiveUp(f"{len(found)} clusters have {urls[0]} as an allowed users-source, and a rotation needs one")
    return found[0]


def _outdated_keys(snapshot: Snapshot, stored: Obj) -> list[str]:
    """The passwords that a rotation has replaced. With none kept, no edit can be told from them."""
    kept = RotationValues.of(snapshot)
    held = {key: text(stored, key).encode(errors="replace") for key in PASSWORD_KEYS}
    return [key for key, value in held.items() if not (value and key in kept.old) or kept.was_replaced(key, value)]


@dataclass
class _Step:
    live: LiveContext
    target: Target
    arn: str
    version: str
    rotation_token: str
    time_left: Callable[[], float]

    def _read(self, version: str = "") -> tuple[Obj, str]:
        value, read = aws_secrets_manager.read(self.arn, self.live.settings, version)
        if not isinstance(value, dict):
            raise GiveUp("the secret's value is not a JSON object")
        return value, read

    def _pending(self) -> Obj | None:
        """Secrets Manager labels the version before it has a value."""
        try:
            return self._read(self.version)[0]
        except NotInStore:
            return None

    def _own(self, snapshot: Snapshot) -> Rotation | None:
        rotation = rotations_of(snapshot).current
        return rotation if rotation and rotation.version == self.version else None

    def _refuse_if_unfit(self, snapshot: Snapshot) -> None:
        wanted = Rotation(id="", by="aws", requested_at=snapshot.now)
        if reason := rules.why_refused(snapshot, wanted):
            raise GiveUp(f"{self.target} is not rotated: {reason}")

    def create(self) -> None:
        snapshot = look(self.live, self.target)
        self._refuse_if_unfit(snapshot)
        if self._pending() is None:
            url, value = snapshot.asked.users_source, self._read()[0]
            self.live.executor.apply(snapshot, StorePending(url, _REASON, self.version, value, self.rotation_token))

    def _was_promoted(self) -> bool:
        """As by a finishSecret that was cut off before its last write. A person may have copied only some."""
        pending, current = self._pending(), self._read()[0]
        copied = {key for key in PASSWORD_KEYS if pending and pending.get(key) == current.get(key)}
        return bool(copied) and copied.issuperset(_outdated_keys(look(self.live, self.target), current))

    def set(self) -> None:
        if self._pending() is None:
            raise GiveUp("the pending version has no value")
        if self._was_promoted():
            return
        if self._own(snapshot := look(self.live, self.target)) is None and self._is_in_use(snapshot):
            return
        change_record(self.live, self.target, self._request)
        try:
            self._wait(lambda rotation: rotation.written_at)
        except Retry:
            # Or the functions would rotate later, with nobody there to make that version the current one.
            change_record(self.live, self.target, self._withdrawal)
            raise

    def _request(self, snapshot: Snapshot) -> KeepRotations | None:
        record, own = rotations_of(snapshot), self._own(snapshot)
        if own and (own.is_open or own.halts or own.completed_at):
            return None
        if record.open or record.halts:
            raise Retry(f"{self.target} has another rotation, which is {record.phase}")
        self._refuse_if_unfit(snapshot)
        wanted = record.with_request("aws", snapshot.now, version=self.version)
        return keep(snapshot, wanted, "RotationRequested", "Secrets Manager has a pending version")

    def _withdrawal(self, snapshot: Snapshot) -> KeepRotations | None:
        waiting = (own := self._own(snapshot)) and own.is_open and not own.written_at
        return dropped(snapshot, rotations_of(snapshot), "Secrets Manager could wait no longer") if waiting else None

    def test(self) -> None:
        if self._was_promoted():
            return
        if self._own(snapshot := look(self.live, self.target)):
            self._wait(lambda rotation: rotation.completed_at)
            snapshot = look(self.live, self.target)
        else:
            # A schedule that is saved without rotating at once calls this step alone, to try the setup.
            self._refuse_if_unfit(snapshot)
        if not self._is_in_use(snapshot):
            raise GiveUp(f"{self.target} does not run with that version's passwords")

    def _is_in_use(self, snapshot: Snapshot) -> bool:
        return runs_with(snapshot, self._pending() or self._read()[0])

    def finish(self) -> None:
        if (pending := self._pending()) is None:
            raise GiveUp("the pending version has no value")
        self.test()
        for tries_left in reversed(range(_TRIES)):
            try:
                self._promote(pending)
                break
            except Reread:
                if not tries_left:
                    raise
        snapshot = look(self.live, self.target)
        self.live.executor.apply(snapshot, UnlabelPending(snapshot.asked.users_source, _REASON, self.version))

    def _promote(self, pending: Obj) -> None:
        """A password that someone has edited meanwhile stays, and is then delivered like any other edit."""
        if self._was_promoted():
            return
        current, snapshot = StoredValue(*self._read()), look(self.live, self.target)
        merged = current.value | {key: pending[key] for key in _outdated_keys(snapshot, current.value)}
        if merged != current.value:
            url = snapshot.asked.users_source
            self.live.executor.apply(snapshot, PromotePending(url, _REASON, self.version, current, pending, merged))

    def _wait(self, done: Callable[[Rotation], object]) -> None:
        woken = time.monotonic()
        while not ((rotation := self._own(snapshot := look(self.live, self.target))) and done(rotation)):
            if rotation is None or not rotation.is_open:
                why = f"is {rotation.phase}: {rotation.detail}" if rotation else "is gone"
                raise GiveUp(f"the rotation of {self.target} {why}")
            if self.time_left() <= 0:
                state = "has not begun" if rotation.phase == Phase.REQUESTED else "is not proven"
                raise Retry(f"the rotation of {self.target} {state} yet; doctor says what it waits for")
            if time.monotonic() - woken >= _WAKE_EVERY_SECONDS:
                # On Lambda the functions have no timers, and a changed annotation is an event.
                with suppress(Failure):
                    self.live.executor.apply(snapshot, WakeOperator())
                woken = time.monotonic()
            time.sleep(_POLL_SECONDS)
