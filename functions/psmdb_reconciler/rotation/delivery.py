"""Fills the users Secret from the store that `users-source` names."""

from ..model import ownership
from ..model.actions import WriteSecret
from ..model.annotations import ROTATION
from ..model.checks import CallAt, Outcomes, Probe
from ..model.errors import Forbidden, Unreachable
from ..model.findings import Code, blocked, pending, unknown, warning
from ..model.probes import ReadStore, StoredValue, TryLogin
from ..model.proofs import basis_of, untried
from ..model.settings import setting_name
from ..model.snapshot import Snapshot
from ..model.stores import NotInStore
from ..psmdb.kinds import BACKUP, RESTORE
from ..psmdb.objects import MANAGED_BY, RECONCILER
from ..psmdb.references import Use
from ..psmdb.secret import Data, data_of, differing
from ..psmdb.users import USER_ADMIN, logins_in
from . import phases
from .actions import drop, keep, take
from .phases import Phase
from .record import PROOF_PATIENCE, Rotations, delivery_needs_rotation, has_rotations, returned_passwords, rotations_of
from .values import may_read, reads_store, usable_values, values_of

_MOST_REVERTS = 3


def deliver_from_store(snapshot: Snapshot) -> Outcomes:
    cluster, url = snapshot.cluster, snapshot.asked.users_source
    # doctor does not know the allowance. It reads no store, and wants only the basis.
    if reads_store(snapshot) and not may_read(snapshot):
        message = f"{url} is not among the store paths allowed for namespace {cluster.namespace}, so it was not read."
        yield blocked(Code.StoreNotAllowed, cluster.ref, message, f"See {setting_name('--allow-store-path')}.")
    elif obstacle := next(ownership.refusals(snapshot, cluster.users_secret, Use.USERS, ["the store's values"]), None):
        yield obstacle
    else:
        kept = [snapshot.secret(cluster.rotation_secret)] if cluster.annotation(ROTATION) else []
        basis = f"{url} {basis_of(snapshot.users, *kept)}"
        yield Probe(basis, lambda: _read(snapshot, url), "the Secret has its values", poll=True)


def backups_unreadable(snapshot: Snapshot) -> Outcomes:
    for kind, what in ((BACKUP, "backup"), (RESTORE, "restore")):
        try:
            snapshot.source.objects(kind)
        except Forbidden as error:
            message = f"No new passwords can be written while a running {what} would go unseen: {error}."
            yield warning(
                Code.ReadFailed, snapshot.cluster.ref, message, "Grant that access; see docs/reference/security.md."
            )


def _read(snapshot: Snapshot, url: str) -> Outcomes:
    if isinstance(answer := snapshot.answers.need(ReadStore(url)), Unreachable):
        ref = f"Secret/{snapshot.cluster.users_secret}"
        advice = "Put the ten MONGODB_* keys at that path, as a JSON object, or correct psmdb-reconciler/users-source."
        if not isinstance(answer, NotInStore):
            advice = "Check that the store is up, and that we may read it. The next sweep tries again."
        yield unknown(Code.StoreUnavailable, ref, f"{url} could not be read: {answer}.", advice)
    else:
        yield from _fill(snapshot, url, answer)


def _fill(snapshot: Snapshot, url: str, answer: StoredValue) -> Outcomes:
    name, users = snapshot.cluster.users_secret, snapshot.users
    values, faults = usable_values(snapshot, answer)
    changes = differing(values, data_of(users))
    if faults:
        message = f"In {url}, {'; '.join(faults)}."
        yield blocked(Code.StoreValueInvalid, f"Secret/{name}", message, "Correct it in the store.")
    elif steps := has_rotations(snapshot) and list(_by_rotation(snapshot, url, values, changes)):
        yield from steps
    elif changes:
        labels = {} if users else {MANAGED_BY: RECONCILER}
        changes |= _deleted_logins(snapshot, changes)
        reason = f"from {url}"
        yield WriteSecret(
            Use.USERS, name, users, changes, reason=reason, labels=labels, asked=True, source_version=answer.version
        )


def _deleted_logins(snapshot: Snapshot, changes: Data) -> Data:
    """They first return as MongoDB has them, so that a change in the store is then delivered like any other."""
    recorded = logins_in(snapshot.internal.data) if snapshot.internal else {}
    as_recorded = {key: recorded[key] for key, value in changes.items() if recorded.get(key, value) != value}
    if not (as_recorded and delivery_needs_rotation(snapshot) and snapshot.data_evidence):
        return {}
    # Where the internal Secret is the wrong one, the store's values are the way back in.
    login = USER_ADMIN.login(recorded) if snapshot.tries_logins else None
    answers = (snapshot.answers.need(TryLogin(rs.name, login)) for rs in snapshot.cluster.replica_sets if login)
    return {} if any(answer is False for answer in answers) else as_recorded


def _by_rotation(snapshot: Snapshot, url: str, values: Data, changes: Data) -> Outcomes:
    """Yields nothing where the changes can simply be written."""
    record, users = rotations_of(snapshot), snapshot.users
    if users is None:
        return
    replaces = snapshot.data_evidence and any(key in users.data for key in logins_in(changes))
    if record.store_behind:
        yield from _until_caught_up(snapshot, record, changes)
    elif not replaces:
        if record.open and record.open.by == "store" and record.phase == Phase.REQUESTED:
            yield drop(snapshot, record, "the store has the passwords that the cluster has")
    elif delivery_needs_rotation(snapshot):
        yield untried("its new passwords are not delivered yet")
        if not (record.open or record.halts or record.turn or _is_fought_over(snapshot, values)):
            yield take(snapshot, record, phases.REQUEST, f"{url} has changed", by="store")


def _until_caught_up(snapshot: Snapshot, record: Rotations, changes: Data) -> Outcomes:
    kept = values_of(snapshot)
    if any(kept.was_replaced(key, changes[key]) for key in kept.changes if key in changes):
        yield from _behind(snapshot, snapshot.asked.users_source)
    else:
        yield keep(snapshot, record.but(store_behind=None), "the store has caught up")


def _is_fought_over(snapshot: Snapshot, values: Data) -> bool:
    """Whether something has taken back the delivery of these very values again and again."""
    record = rotations_of(snapshot)
    if not returned_passwords(snapshot):
        return False
    if not record.reverted_at:
        # It is counted first.
        return True
    return (record.reverts or 0) >= _MOST_REVERTS and values_of(snapshot).changes.items() <= values.items()


def _behind(snapshot: Snapshot, url: str) -> Outcomes:
    """Delivering the current version would take back the rotation that Secrets Manager is about to finish."""
    rotation, ref = rotations_of(snapshot).current, snapshot.cluster.ref
    message = f"The cluster was given the pending version of {url}, and the current one has the old passwords."
    if rotation and rotation.written_at and snapshot.now < rotation.written_at + PROOF_PATIENCE:
        yield from (pending(Code.StoreBehind, ref, message, "Wait."), CallAt(rotation.written_at + PROOF_PATIENCE))
    else:
        advice = "Move AWSCURRENT to the version that is labelled AWSPENDING; see docs/reference/rotation.md."
        yield blocked(Code.StoreBehind, ref, message, advice)
