"""Secrets Manager's four rotation steps. They only ask and wait; rotation/secrets_manager.py decides."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..clients.stores.aws_secrets_manager import CURRENT, PENDING, call
from ..model.errors import Failure, GiveUp, Retry
from ..model.snapshot import Caller, Snapshot
from ..model.stores import is_allowed
from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import Obj, mapping, text
from ..rotation.phases import Phase
from ..rotation.record import Rotation
from ..rotation.secrets_manager import PendingVersion, check_may_rotate
from .live import LiveContext, Session, Target

_WAKE_EVERY_SECONDS = 15


def rotate_step(live: LiveContext, namespaces: Sequence[str], event: Obj, seconds: float) -> None:
    """Raises where the step has not succeeded. Secrets Manager then tries the whole rotation again."""
    steps = {"createSecret": _create, "setSecret": _set, "testSecret": _test, "finishSecret": _finish}
    secret_id, version = text(event, "SecretId"), text(event, "ClientRequestToken")
    if text(event, "Step") not in steps or not (secret_id and version):
        raise GiveUp(f"the event needs a SecretId, a ClientRequestToken and a Step: {', '.join(steps)}")
    described = call("describe_secret", SecretId=secret_id)
    stages = mapping(described, "VersionIdsToStages").get(version, ())
    if not described.get("RotationEnabled") or not {CURRENT, PENDING} & set(stages):
        raise GiveUp(f"the secret is not set up for rotation, or that version is not {PENDING}")
    if CURRENT not in stages:
        session = Session(live, _cluster_of(live, namespaces, described["Name"], described["ARN"]), Caller.ROTATE)
        steps[event["Step"]](session, PendingVersion(version, text(event, "RotationToken")), seconds)


def _cluster_of(live: LiveContext, namespaces: Sequence[str], *names: str) -> Target:
    urls, found = [f"aws-secretsmanager://{name}" for name in names], []
    for namespace in namespaces:
        # Another namespace's annotation must neither get these passwords nor stop their rotation.
        if allowed := [url for url in urls if is_allowed(url, live.settings.allowed_store_paths, namespace)]:
            clusters = map(Cluster, live.kube.each(CLUSTER, namespace, metadata_only=True))
            readers = (cluster for cluster in clusters if cluster.annotation("users-source") in allowed)
            found += [Target(namespace, cluster.name) for cluster in readers]
    if len(found) != 1:
        raise GiveUp(f"{len(found)} clusters have {urls[0]} as an allowed users-source, and a rotation needs one")
    return found[0]


def _create(session: Session, pending: PendingVersion, seconds: float) -> None:
    session.make(pending.store)


def _set(session: Session, pending: PendingVersion, seconds: float) -> None:
    if not session.ask(pending.needs_rotation):
        return
    session.make(pending.request)
    try:
        _wait(session, pending, lambda rotation: rotation.written_at, seconds)
    except Retry:
        # Or the functions would rotate later, with nobody there to make that version the current one.
        session.make(pending.withdraw)
        raise


def _test(session: Session, pending: PendingVersion, seconds: float) -> None:
    if session.ask(pending.was_promoted):
        return
    if session.ask(pending.rotation):
        _wait(session, pending, lambda rotation: rotation.completed_at, seconds)
    else:
        # A schedule that is saved without rotating at once calls this step alone, to try the setup.
        session.ask(check_may_rotate)
    if not session.ask(pending.is_in_use):
        raise GiveUp(f"{session.target} does not run with that version's passwords")


def _finish(session: Session, pending: PendingVersion, seconds: float) -> None:
    _test(session, pending, seconds)
    session.make(pending.promote)
    session.make(pending.end)


def _wait(session: Session, pending: PendingVersion, has_reached: Callable[[Rotation], object], seconds: float) -> None:
    woken = time.monotonic()

    def is_done(snapshot: Snapshot, rotation: Rotation | None) -> bool:
        nonlocal woken
        if rotation and has_reached(rotation):
            return True
        if rotation is None or not rotation.is_open:
            why = f"is {rotation.phase}: {rotation.detail}" if rotation else "is gone"
            raise GiveUp(f"the rotation of {session.target} {why}")
        if time.monotonic() - woken >= _WAKE_EVERY_SECONDS:
            # On Lambda the functions have no timers, and a changed annotation is an event.
            with suppress(Failure):
                session.wake_operator()
            woken = time.monotonic()
        return False

    if not session.asking(pending.rotation).until(is_done, seconds):
        rotation = session.ask(pending.rotation)
        state = "has not begun" if rotation and rotation.phase == Phase.REQUESTED else "is not proven"
        raise Retry(f"the rotation of {session.target} {state} yet; doctor says what it waits for")
