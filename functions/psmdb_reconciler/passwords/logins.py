"""Tries the logins on every replica set, and records what works when the operator is locked out."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from ..model.checks import CallAt, Outcomes, Probe
from ..model.errors import GiveUp, Unreachable
from ..model.findings import Code, Finding, Status, awaited, blocked, pending, unknown
from ..model.operator_state import operator_cannot_log_in
from ..model.probes import TryLogin, Unanswered
from ..model.proofs import Result, Verdict, basis_of, untried
from ..model.snapshot import Caller, Snapshot
from ..psmdb.custom_users import MOST_CUSTOM_USERS, CustomUser, custom_users, home_of_custom_users, is_applied
from ..psmdb.objects import text
from ..psmdb.secret import Secret
from ..psmdb.users import SEARCH, Login, SystemUser, all_logins, changed_mongodb_keys, internal_data
from .guards import crossed_logins, everywhere, rejecting
from .saving import internal_write
from .soundness import PATIENCE, why_no_login

CHECK_ID = "login_rejected"
_FIRST_START = timedelta(minutes=10)
_SEARCH_USER_MADE_WITHIN = timedelta(minutes=1)

_Logins = dict[SystemUser, Login]
_Rejected = dict[SystemUser, list[str]]
"""The replica sets that reject each user's recorded login."""


def restore_running(snapshot: Snapshot) -> Outcomes:
    has_users = snapshot.internal and not snapshot.cluster.paused and snapshot.data_evidence
    if has_users and (restore := snapshot.running_restore):
        advice = "See RestoreStuck." if any(one.is_stranded for one in snapshot.restores) else "Wait."
        yield pending(Code.RestoreRunning, restore, f"{restore} has not finished.", advice)


def login_rejected(snapshot: Snapshot) -> Outcomes:
    cluster, internal = snapshot.cluster, snapshot.internal
    if not snapshot.data_evidence:
        yield Result(Verdict.UNUSED, "no database exists yet")
    elif reason := why_no_login(snapshot):
        yield untried(f"logins were not tried: {reason}")
    elif internal is None:
        yield untried("logins were not tried: there is no internal Secret")
        if cluster.ready or snapshot.stateful_sets:
            message = f"Logins were not tried: Secret {cluster.internal_secret} does not exist."
            command = snapshot.our_command("recover", "--dry-run")
            yield unknown(Code.LoginUnverified, cluster.ref, message, command=command)
    else:
        basis = _basis(snapshot, internal)
        proves = f"{all_logins(_users_to_try(snapshot, internal))} work on every replica set"
        # While the Secrets differ, the operator or recover may set a password at any moment, and leave no trace.
        changing = bool(snapshot.users and changed_mongodb_keys(snapshot.users.readable, internal.data))
        always = changing and snapshot.caller is Caller.DOCTOR
        yield Probe(basis, lambda: _try_all(snapshot, internal), proves, poll=not cluster.ready, always=always)


def last_restore(snapshot: Snapshot) -> str:
    """A restore replaces the users, so no earlier proof holds after it."""
    with suppress(GiveUp):
        return max((text(restore.obj, "metadata", "creationTimestamp") for restore in snapshot.restores), default="-")
    return "?"


def unverified(snapshot: Snapshot, replica_set: str, reason: Unreachable) -> Finding:
    message = f"Logins on replica set {replica_set} were not tried: {reason}."
    advice = (
        "See that its pods run. From outside Kubernetes you need the right to port-forward to them, "
        f"or a member's address in --host {replica_set}=HOST:PORT."
    )
    return unknown(Code.LoginUnverified, snapshot.cluster.ref, message, advice)


def _basis(snapshot: Snapshot, internal: Secret) -> str:
    cluster = snapshot.cluster
    # The users Secret counts, because a password from it may have been set before it was reverted or deleted.
    basis = [basis_of(internal, snapshot.users), last_restore(snapshot), *cluster.replica_set_names]
    if cluster.unmanaged or not cluster.ready:
        # The mode, and which replica sets are still starting, then settle whether there is a repair.
        basis += [snapshot.mode, *_still_starting(snapshot)]
    if operator_cannot_log_in(cluster):
        # In a cluster that was not ready anyway, the lock-out would otherwise go unseen until the next sweep.
        basis.append("refused")
    if SEARCH in _users_to_try(snapshot, internal):
        basis.append("search?" if _search_user_due(snapshot, internal) else "search")
    return " ".join(basis)[:1000]


def _still_starting(snapshot: Snapshot) -> list[str]:
    """The replica sets of a new cluster on which the operator has yet to make the users."""
    cluster, recorded = snapshot.cluster, snapshot.recorded.get("internal-sync")
    new = cluster.state == "initializing" and cluster.created_at and snapshot.now - cluster.created_at < _FIRST_START
    if not new or (recorded and recorded.status == Status.BLOCKED):
        return []
    return [name for name in cluster.replica_set_names if not cluster.has_initialized(name)]


def _users_to_try(snapshot: Snapshot, internal: Secret) -> tuple[SystemUser, ...]:
    """The search user's keys never reach an unmanaged site's internal Secret by themselves."""
    return snapshot.system_users_in(snapshot.users if snapshot.cluster.unmanaged and snapshot.users else internal)


def _search_user_due(snapshot: Snapshot, internal: Secret) -> datetime | None:
    """The operator records the search user's keys first, and makes the user afterwards."""
    due = internal.written_at and internal.written_at + _SEARCH_USER_MADE_WITHIN
    return due if due and snapshot.now < due and not snapshot.cluster.unmanaged else None


def _try_all(snapshot: Snapshot, internal: Secret) -> Outcomes:
    recorded = {user: user.login(internal.data) for user in _users_to_try(snapshot, internal)}
    _need_answers(snapshot, recorded.values())
    rejected = {user: places for user, login in recorded.items() if (places := rejecting(snapshot, login))}
    if list(rejected) == [SEARCH] and (due := _search_user_due(snapshot, internal)):
        message = "The operator has not yet made the search user."
        yield from (pending(Code.LoginUnverified, snapshot.cluster.ref, message, "Wait."), CallAt(due))
        return
    working = _working_successors(snapshot, internal, rejected)
    # Where the users Secret opens what the internal one does not, the users were made long ago.
    starting = [] if working else _still_starting(snapshot)
    for name in snapshot.cluster.replica_set_names:
        yield from _not_proven(snapshot, name, recorded.values(), is_starting=name in starting)
    if any(name not in starting for places in rejected.values() for name in places):
        yield from _rejection(snapshot, internal, rejected, working=working)


def _need_answers(snapshot: Snapshot, logins: Iterable[Login | None]) -> None:
    requests = (TryLogin(name, login) for login in logins if login for name in snapshot.cluster.replica_set_names)
    if unasked := [request for request in requests if snapshot.answers.get(request) is None]:
        raise Unanswered(*unasked)


def _working_successors(snapshot: Snapshot, internal: Secret, rejected: _Rejected) -> _Logins:
    """The users Secret's logins that every replica set accepts, in place of recorded ones that none does."""
    if (users := snapshot.users) is None:
        return {}
    # A value that still works somewhere is not overwritten, so its successor need not be tried.
    locked_out = [user for user, places in rejected.items() if places == snapshot.cluster.replica_set_names]
    supplied = {user: login for user in locked_out if (login := user.login(users.data))}
    _need_answers(snapshot, supplied.values())
    working = {user: login for user, login in supplied.items() if everywhere(snapshot, login, accepted=True)}
    # The write's guard looks at these answers too.
    after = {**internal.data, **_entries(working)}
    replaced = filter(None, (user.login(internal.data) for user in working))
    _need_answers(snapshot, [login for old in replaced for login in crossed_logins(snapshot, old, after)])
    return working


def _not_proven(snapshot: Snapshot, replica_set: str, logins: Iterable[Login | None], *, is_starting: bool) -> Outcomes:
    answers = [snapshot.answers.get(TryLogin(replica_set, login)) for login in logins if login]
    if is_starting and any(answer is not True for answer in answers):
        message = f"The operator has not yet made the users on replica set {replica_set}."
        yield pending(Code.LoginUnverified, snapshot.cluster.ref, message, "Wait.")
    elif reason := next((answer for answer in answers if isinstance(answer, Unreachable)), None):
        yield unverified(snapshot, replica_set, reason)


def _entries(logins: _Logins) -> dict[str, bytes]:
    return {key: value for user, login in logins.items() for key, value in user.entries(login).items()}


def _rejection(snapshot: Snapshot, internal: Secret, rejected: _Rejected, *, working: _Logins) -> Outcomes:
    places = ", ".join(sorted({name for names in rejected.values() for name in names}))
    who = ", ".join(user.prefix for user in rejected)
    message = f"MongoDB ({places}) rejects what {internal.name} holds for {who}."
    write = internal_write(
        snapshot,
        internal_data(_entries(working), snapshot.versions),
        reason="every replica set accepts these, and none accepts the ones they replace",
        restarts="none by itself; restart backup-agent and pmm-client, which read passwords only at start",
        undo="none needed: MongoDB accepts none of the replaced values",
    )
    command = snapshot.our_command("recover")
    # A guard that cannot read the restores must not hide the rejection.
    with suppress(GiveUp):
        if working and not internal.immutable and snapshot.refusal(write) is None:
            message += f" Values in {snapshot.cluster.users_secret} work."
            command = snapshot.our_command("fix", "--login")
            if snapshot.repairs_unasked:
                yield write
    yield blocked(Code.LoginRejected, internal.ref, message, command=command)


def custom_login_rejected(snapshot: Snapshot) -> Outcomes:
    """The operator never asks MongoDB whether those of `spec.users` still work."""
    cluster, internal = snapshot.cluster, snapshot.internal
    home = home_of_custom_users(cluster)
    reason = why_no_login(snapshot) if cluster.ready else "the operator sets them only when the cluster is ready"
    if reason or home is None or cluster.unmanaged:
        yield untried(f"logins were not tried: {reason or 'the cluster is unmanaged'}")
        return
    # The operator skips a custom user who has a system user's name.
    reserved = {internal.data.get(user.user_key) for user in snapshot.system_users if internal}
    users = [user for user in custom_users(cluster) if user.name.encode(errors="replace") not in reserved]
    secrets = {user: snapshot.secret(user.secret) for user in users[:MOST_CUSTOM_USERS] if not user.restricted}
    read = {secret.name: secret for secret in secrets.values() if secret}
    basis = f"{cluster.generation} {last_restore(snapshot)} {basis_of(*read.values())}"
    yield Probe(basis, lambda: _try_custom(snapshot, home.name, secrets, total=len(users)), "every login works")


def _try_custom(
    snapshot: Snapshot, replica_set: str, secrets: dict[CustomUser, Secret | None], *, total: int
) -> Outcomes:
    logins = ((user, secret, user.login(secret)) for user, secret in secrets.items() if secret)
    tried = [(user, secret, TryLogin(replica_set, login)) for user, secret, login in logins if login]
    for user, secret, request in tried:
        answer = snapshot.answers.get(request)
        if answer is None:
            yield request
        elif isinstance(answer, Unreachable):
            yield unverified(snapshot, replica_set, answer)
        elif not answer:
            yield from _custom_rejection(snapshot, user, secret)
    if len(tried) < total or not tried:
        yield untried(f"{len(tried)} of {total} logins were tried")


def _custom_rejection(snapshot: Snapshot, user: CustomUser, secret: Secret) -> Outcomes:
    cluster = snapshot.cluster
    message = f"MongoDB rejects the password in Secret {secret.name} for custom user {user.name} of {user.database}."
    changed = max(filter(None, (secret.written_at, cluster.status_written_at)), default=snapshot.now)
    if is_applied(cluster, user, secret):
        advice = "Remove this user's percona.com/ annotation from that Secret, so that the operator sets it again; or:"
        yield blocked(Code.LoginRejected, secret.ref, message, advice, snapshot.our_command("recover"))
    elif snapshot.now - changed < PATIENCE:
        yield awaited(Code.LoginRejected, secret.ref, f"{message} The operator has yet to set it.", "Wait.")
        yield CallAt(min(changed, snapshot.now) + PATIENCE)
    else:
        yield blocked(Code.LoginRejected, secret.ref, f"{message} The operator has not set it.", "Read its log.")
