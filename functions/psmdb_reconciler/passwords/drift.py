"""How the users Secret and the internal Secret differ, and the repairs that change no login."""

from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, blocked, pending, warning
from ..model.probes import TryLogin
from ..model.proofs import Verdict, passed, untried
from ..model.snapshot import Caller, Snapshot
from ..psmdb.pmm import key_that_aborts_rotations, pmm_entries
from ..psmdb.secret import Data, Secret, differing
from ..psmdb.users import Login, blocked_rename, changed_mongodb_keys, duplicate_usernames, internal_data
from . import logins
from .entries import without_escaped
from .guards import displaced_from_copies, may_have_database
from .saving import internal_write
from .soundness import PATIENCE, why_no_login


def passwords_differ(snapshot: Snapshot) -> Outcomes:
    if (internal := snapshot.internal) is None:
        return
    if (users := snapshot.users) is None:
        yield untried()
        return
    if users.uninspected:
        yield untried()
    if not (changed := changed_mongodb_keys(users.readable, internal.data)):
        yield passed(users, internal)
    elif _has_no_database(snapshot):
        yield from _stale(snapshot, users, internal, changed=changed)
    else:
        yield from _rotation(snapshot, users, internal, changed=changed)


def other_keys_differ(snapshot: Snapshot) -> Outcomes:
    if (internal := snapshot.internal) is None:
        return
    cluster, supplied = snapshot.cluster, snapshot.users.readable if snapshot.users else {}
    operator_copies = cluster.ready and not cluster.unmanaged
    if changed_mongodb_keys(supplied, internal.data) and (operator_copies or _has_no_database(snapshot)):
        return  # The whole Secret is about to be replaced.
    # Where the operator copies PMM keys itself, it also restarts the sidecar, as we cannot.
    late_pmm = {} if operator_copies else differing(pmm_entries(supplied), internal.data)
    wanted = internal_data(without_escaped(internal.readable) | late_pmm, snapshot.versions)
    if not (data := differing(wanted, internal.data)):
        return
    message = f"{internal.name} has missing or outdated {', '.join(sorted(data))}."
    if doubtful := _unproven_copies(snapshot, internal, data):
        advice = (
            "An escaped copy may hold the password that MongoDB accepts, and stays until the other is seen to work:"
        )
        command: str = snapshot.our_command("fix", "--login")
        if cluster.paused:
            advice, command = f"{advice.removesuffix(':')}. Resume the cluster.", ""
        yield warning(Code.InternalSecretDrift, internal.ref, message, advice, command)
        data = {key: value for key, value in data.items() if key not in doubtful}
    else:
        yield warning(Code.InternalSecretDrift, internal.ref, message, command=snapshot.our_command("fix"))
    if data and snapshot.repairs_unasked and not internal.immutable:
        restarts = "pods roll if they gain the PMM sidecar; one that already runs needs a restart by you"
        reason, undo = "these keys change no login", "none needed: the operator would write the same"
        yield internal_write(snapshot, data, reason=reason, undo=undo, restarts=restarts if late_pmm else "none")


def _unproven_copies(snapshot: Snapshot, internal: Secret, data: Data) -> list[str]:
    """The escaped keys that must stay, since nothing shows that MongoDB accepts the login beside them."""
    displaced = displaced_from_copies(snapshot, internal.readable, data)
    if not (displaced and snapshot.source.live and may_have_database(snapshot)):
        return []
    unproven = (user for user in displaced if not _works(snapshot, user.login(internal.data)))
    return [key for user in unproven for key in user.escaped_keys if key in internal.data]


def _works(snapshot: Snapshot, login: Login | None) -> bool:
    if login is None or not snapshot.tries_logins or why_no_login(snapshot):
        return False
    # A function tries failed logins again only when their recheck is due, and not at each event.
    proof = snapshot.recorded_proof(logins.CHECK_ID) if snapshot.caller is Caller.FUNCTION else None
    if proof and proof.verdict != Verdict.PASSED:
        return False
    return all(snapshot.answers.need(TryLogin(name, login)) is True for name in snapshot.cluster.replica_set_names)


def _has_no_database(snapshot: Snapshot) -> bool:
    return snapshot.source.live and not snapshot.data_evidence


def _stale(snapshot: Snapshot, users: Secret, internal: Secret, *, changed: list[str]) -> Outcomes:
    message = f"No database exists yet, but {internal.name} differs from {users.name} in {', '.join(changed)}."
    advice = ""
    command: str = snapshot.our_command("fix")
    if snapshot.unusable_because(users.data):
        advice, command = f"Correct Secret {users.name} first.", ""
    elif internal.immutable:
        command = snapshot.kubectl("delete secret", internal.name)
    elif snapshot.repairs_unasked:
        data = differing(internal_data(without_escaped(users.data), snapshot.versions), internal.data)
        undo = "none needed: no StatefulSet or volume uses the old values"
        yield internal_write(snapshot, data, reason="no database exists yet", undo=undo)
    yield blocked(Code.StaleInternalSecret, internal.ref, message, advice, command)


def _rotation(snapshot: Snapshot, users: Secret, internal: Secret, *, changed: list[str]) -> Outcomes:
    message = f"{users.name} differs from {internal.name} in {', '.join(changed)}."
    # Two users of one name are a fault of the Secret itself, which recover would refuse.
    user = None if duplicate_usernames(users.data) else blocked_rename(users.data, internal.data)
    if user and not snapshot.cluster.unmanaged:
        message = f"{user.user_key} in Secret {users.name} is the name that another system user has in MongoDB."
        advice = "Put the names back, if you did not mean this. Either way, then set every login to match the Secret:"
        command = snapshot.our_command("recover")
        yield blocked(Code.UsernameTaken, users.ref, message, advice, command).at_keys(user.user_key)
        return
    obstacle = _rotation_obstacle(snapshot, users, internal)
    began = max(filter(None, (users.written_at, snapshot.cluster.state_changed_at)), default=snapshot.now)
    if users.written_at:
        # An operator that fails at each try keeps changing its state, which must not renew the wait for ever.
        began = min(began, users.written_at + PATIENCE)
    if not obstacle and snapshot.now - began < PATIENCE:
        yield pending(Code.RotationPending, users.ref, f"{message} The operator is about to rotate.", "Wait.")
        yield CallAt(min(began, snapshot.now) + PATIENCE)
        return
    obstacle = obstacle or "The cluster is ready, yet the operator has not rotated in five minutes; read its log."
    advice = f"Never copy passwords into {internal.name}. See which ones work:"
    command = snapshot.our_command("doctor", "--login")
    if snapshot.cluster.unmanaged:
        advice, command = "Once the main site has rotated to these values:", snapshot.our_command("fix", "--login")
    yield blocked(Code.RotationStalled, users.ref, f"{message} {obstacle}", advice, command).at_keys(*changed)


def _rotation_obstacle(snapshot: Snapshot, users: Secret, internal: Secret) -> str:
    cluster = snapshot.cluster
    if cluster.unmanaged:
        return "The operator never rotates an unmanaged cluster."
    if not cluster.ready:
        return f"The operator rotates only when the cluster is ready, and its state is {cluster.state or 'not set'}."
    if internal.immutable:
        return f"The operator cannot record the change, because {internal.name} is immutable."
    if reasons := snapshot.unusable_because(users.data):
        return f"The rotation cannot succeed: {reasons[0]}."
    if cluster.enabled("pmm") and (empty := key_that_aborts_rotations(users.data)):
        return f"The operator aborts every rotation while {empty} is empty."
    return ""
