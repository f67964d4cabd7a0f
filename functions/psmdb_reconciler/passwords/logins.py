"""Tries the system users on every replica set, and records what works when the operator is locked out."""

from contextlib import suppress
from datetime import datetime, timedelta

from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.checks import CallAt, Outcomes, Probe
from psmdb_reconciler.model.errors import GiveUp, Unreachable
from psmdb_reconciler.model.findings import Code, Finding, Status, blocked, pending, unknown
from psmdb_reconciler.model.probes import TryLogin
from psmdb_reconciler.model.proofs import Result, Verdict, basis_of, untried
from psmdb_reconciler.model.snapshot import Caller, Snapshot
from psmdb_reconciler.passwords.guards import crossed_logins
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.secret import Secret, revision
from psmdb_reconciler.psmdb.users import SEARCH, Login, SystemUser, all_logins, changed_mongodb_keys, internal_data

CHECK_ID = "login_rejected"
_FIRST_START = timedelta(minutes=10)
_SEARCH_USER_MADE_WITHIN = timedelta(minutes=1)


def restore_running(snapshot: Snapshot) -> Outcomes:
    has_users = snapshot.internal and not snapshot.cluster.paused and snapshot.data_evidence
    if has_users and (restore := snapshot.running_restore):
        yield pending(Code.RestoreRunning, restore, f"{restore} has not finished.", "Wait.")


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
            yield unknown(
                Code.LoginUnverified, cluster.ref, message, command=snapshot.our_command("recover", "--dry-run")
            )
    else:
        # The users Secret counts, because a password from it may have been set before it was reverted or deleted.
        basis = [basis_of(internal, snapshot.users), last_restore(snapshot)]
        basis += cluster.replica_set_names
        if cluster.unmanaged or not cluster.ready:
            # The mode, and which replica sets are still starting, then settle whether there is a repair.
            basis += [snapshot.mode, *_still_starting(snapshot)]
        if SEARCH in _users_to_try(snapshot, internal):
            basis.append("search?" if _search_user_due(snapshot, internal) else "search")
        proves = f"{all_logins(_users_to_try(snapshot, internal))} work on every replica set"
        # While the Secrets differ, the operator or recover may set a password at any moment, and leave no trace.
        changing = bool(snapshot.users and changed_mongodb_keys(snapshot.users.readable, internal.data))
        yield Probe(
            " ".join(basis)[:1000],
            lambda: _try_all(snapshot, internal),
            proves,
            poll=not cluster.ready,
            always=changing and snapshot.caller is Caller.DOCTOR,
        )


def _still_starting(snapshot: Snapshot) -> list[str]:
    """The replica sets of a new cluster on which the operator has yet to make the users."""
    cluster, recorded = snapshot.cluster, snapshot.recorded.get("internal-sync")
    new = cluster.state == "initializing" and cluster.created_at and snapshot.now - cluster.created_at < _FIRST_START
    if not new or (recorded and recorded.status == Status.BLOCKED):
        return []
    return [each.name for each in cluster.replica_sets if not cluster.has_initialized(each.name)]


def _users_to_try(snapshot: Snapshot, internal: Secret) -> tuple[SystemUser, ...]:
    """The search user's keys never reach an unmanaged site's internal Secret by themselves."""
    return snapshot.system_users_in(snapshot.users if snapshot.cluster.unmanaged and snapshot.users else internal)


def _search_user_due(snapshot: Snapshot, internal: Secret) -> datetime | None:
    """The operator records the search user's keys first, and makes the user afterwards."""
    due = internal.written_at and internal.written_at + _SEARCH_USER_MADE_WITHIN
    return due if due and snapshot.now < due and not snapshot.cluster.unmanaged else None


def why_no_login(snapshot: Snapshot) -> str:
    if snapshot.cluster.paused or not snapshot.cluster.replica_sets:
        return "the cluster is paused" if snapshot.cluster.paused else "the cluster has no replica set"
    # Trying a login harms no restore, so one that cannot be ruled out does not stop it.
    with suppress(GiveUp):
        if snapshot.running_restore:
            return "a restore is running"
    return ""


def last_restore(snapshot: Snapshot) -> str:
    """A restore replaces the users, so no earlier proof holds after it."""
    with suppress(GiveUp):
        return max((text(each.obj, "metadata", "creationTimestamp") for each in snapshot.restores), default="-")
    return "?"


def unverified(snapshot: Snapshot, replica_set: str, reason: Unreachable) -> Finding:
    message = f"Logins on replica set {replica_set} were not tried: {reason}."
    advice = (
        "See that its pods run. From outside Kubernetes you need the right to port-forward to them, "
        f"or a member's address in --host {replica_set}=HOST:PORT."
    )
    return unknown(Code.LoginUnverified, snapshot.cluster.ref, message, advice)


def _try_all(snapshot: Snapshot, internal: Secret) -> Outcomes:
    users, answer = snapshot.users, snapshot.answers.get
    names = snapshot.cluster.replica_set_names

    def unasked(logins: list[Login | None]) -> list[TryLogin]:
        requests = (TryLogin(name, login) for login in logins if login for name in names)
        return [request for request in requests if answer(request) is None]

    def places(login: Login | None, *, accepted: bool) -> list[str]:
        return [name for name in names if (answer(TryLogin(name, login)) if login else False) is accepted]

    recorded = {user: user.login(internal.data) for user in _users_to_try(snapshot, internal)}
    if requests := unasked(list(recorded.values())):
        yield from requests
        return
    rejected = {user: where for user, login in recorded.items() if (where := places(login, accepted=False))}
    if list(rejected) == [SEARCH] and (due := _search_user_due(snapshot, internal)):
        message = "The operator has not yet made the search user."
        yield from (pending(Code.LoginUnverified, snapshot.cluster.ref, message, "Wait."), CallAt(due))
        return
    # A value that still works somewhere is not overwritten, so its successor need not be tried.
    supplied = {user: user.login(users.data) for user in rejected if users and rejected[user] == names}
    if requests := unasked(list(supplied.values())):
        yield from requests
        return
    working = {user: login for user, login in supplied.items() if login and places(login, accepted=True) == names}
    after = {**internal.data, **_entries(working)}
    replaced = filter(None, (recorded[user] for user in working))
    if requests := unasked([login for old in replaced for login in crossed_logins(snapshot, old, after)]):
        yield from requests
        return
    # Where the users Secret opens what the internal one does not, the users were made long ago.
    starting = [] if working else _still_starting(snapshot)
    for name in names:
        answers = [answer(TryLogin(name, login)) for login in recorded.values() if login]
        if name in starting and any(each is not True for each in answers):
            message = f"The operator has not yet made the users on replica set {name}."
            yield pending(Code.LoginUnverified, snapshot.cluster.ref, message, "Wait.")
        elif reason := next((each for each in answers if isinstance(each, Unreachable)), None):
            yield unverified(snapshot, name, reason)
    if any(name not in starting for where in rejected.values() for name in where):
        yield from _rejection(snapshot, internal, rejected, working)


def _entries(logins: dict[SystemUser, Login]) -> dict[str, bytes]:
    return {key: value for user, login in logins.items() for key, value in user.entries(login).items()}


def _rejection(
    snapshot: Snapshot, internal: Secret, rejected: dict[SystemUser, list[str]], working: dict[SystemUser, Login]
) -> Outcomes:
    places = ", ".join(sorted({name for names in rejected.values() for name in names}))
    message = f"MongoDB ({places}) rejects what {internal.name} holds for {', '.join(u.prefix for u in rejected)}."
    write = WriteSecret(
        Use.INTERNAL,
        internal.name,
        internal,
        internal_data(_entries(working), snapshot.versions),
        reason="every replica set accepts these, and none accepts the ones they replace",
        restarts="none by itself; restart backup-agent and pmm-client, which read passwords only at start",
        undo="none needed: the replaced values open nothing",
        source_version=revision(snapshot.users),
    )
    command = snapshot.our_command("recover", "--dry-run")
    # A guard that cannot read the restores must not hide the rejection.
    with suppress(GiveUp):
        if working and not internal.immutable and snapshot.refusal(write) is None:
            message += f" Values in {snapshot.cluster.users_secret} work."
            command = snapshot.our_command("fix", "--login")
            if snapshot.repairs_unasked:
                yield write
    yield blocked(Code.LoginRejected, internal.ref, message, command=command)
