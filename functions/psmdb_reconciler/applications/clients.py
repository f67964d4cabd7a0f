"""Asks the servers who is connected and whose logins fail, and settles what pods alone leave in doubt."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from ..model.checks import Outcomes, Probe
from ..model.connections import Account, Client
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, Severity, blocked, listed, warning
from ..model.probes import TryLogin
from ..model.proofs import Result, Verdict, basis_of, untried
from ..model.snapshot import Caller, Snapshot
from ..passwords.logins import last_restore
from ..psmdb.custom_users import MOST_CUSTOM_USERS, CustomUser, custom_users, home_of_custom_users
from ..psmdb.objects import timestamp
from ..psmdb.readers import ClientPod
from ..psmdb.users import DATABASE_ADMIN, SystemUser
from . import history, stale
from .binding import binding_of
from .credentials import Credential, Part, account_of, name_of_user, of_custom_user, of_system_user, readers_of
from .holdings import Standing
from .pairs import login_with, pair_named, pairs_of, password_of
from .publishing import published_user
from .sightings import Sightings, confirmed_by, in_force_since, sightings_of
from .workloads import restart_of

CHECK_ID = "client_failing"
_PROVES = "no client fails to log in; other namespaces show only by their connections"
# A client that we cannot see fails only when it next connects, so the servers are asked at each sweep for a while.
_WATCHED_AFTER_A_CHANGE = timedelta(hours=1)
_DOUBTED_AFTER_A_CHANGE = timedelta(days=1)


def may_have_clients(snapshot: Snapshot) -> bool:
    """The servers of a cluster with no sign of an application are asked only for a person."""
    if not (snapshot.source.live and snapshot.data_evidence):
        return False
    if custom_users(snapshot.cluster) or (snapshot.caller is Caller.DOCTOR and snapshot.tries_logins):
        return True
    return bool(readers_of(snapshot))


def any_in_doubt(snapshot: Snapshot) -> bool:
    return any(one.standing is Standing.IN_DOUBT for one in stale.judged_by_pods(snapshot))


def client_failing(snapshot: Snapshot) -> Outcomes:
    if any_in_doubt(snapshot) and not snapshot.tries_logins:
        yield from _doubts(snapshot, stale.judged_by_pods(snapshot))
        yield untried("the servers were not asked")
        return
    names = {credential.secret for credential in _of_applications(snapshot)}
    names |= {reader.credential.secret for reader in readers_of(snapshot)}
    secrets = list(filter(None, map(snapshot.secret, sorted(names))))
    doubts = sorted(
        one.reader.pod.uid for one in stale.judged_by_pods(snapshot) if one.standing is not Standing.CURRENT
    )
    rests_on = snapshot.cluster.generation, last_restore(snapshot), basis_of(*secrets), doubts
    lately = any(snapshot.now - secret.written_at < _WATCHED_AFTER_A_CHANGE for secret in secrets if secret.written_at)
    basis = hashlib.sha256(ascii(rests_on).encode()).hexdigest()[:12]
    yield Probe(basis, lambda: _ask(snapshot), _PROVES, poll=lately)


def _of_applications(snapshot: Snapshot) -> list[Credential]:
    """The operator and its sidecars log in as the other system users, and fail for a moment in each rotation."""
    customs = map(of_custom_user, custom_users(snapshot.cluster)[:MOST_CUSTOM_USERS])
    return [of_system_user(DATABASE_ADMIN, snapshot.cluster.internal_secret), *customs]


def _ask(snapshot: Snapshot) -> Outcomes:
    sightings = sightings_of(snapshot)
    judged = stale.judged_readers(snapshot, confirmed_by(snapshot, sightings))
    if isinstance(sightings, Unreachable):
        yield from _doubts(snapshot, judged)
        yield Result(Verdict.UNREACHED, f"the servers were not asked: {sightings}")
        return
    surely_stale = {one.reader.pod.workload for one in judged if one.standing is Standing.STALE}
    seen = [*_rejected_logins(snapshot), *_failures(snapshot, sightings), *_old_revisions(snapshot, sightings)]
    doubts = _doubts(snapshot, judged, all_answered=not sightings.unseen and snapshot.cluster.ready)
    found = [*seen, *doubts, *_connected_since_before(snapshot, sightings)]
    # One finding for each workload, which is the surest. The check of pods has named those that it is sure of.
    surest = sorted(found, key=lambda finding: finding.severity != Severity.ERROR)
    named = {(finding.code, finding.object): finding for finding in reversed(surest)}
    yield from (finding for finding in reversed(named.values()) if finding.object not in surely_stale)
    yield from history.noting(snapshot, sightings.new_confirmations())
    yield _summary(snapshot, sightings)


def _doubts(snapshot: Snapshot, judged: list[stale.Judged], *, all_answered: bool = False) -> Iterator[Finding]:
    surely_stale = {one.reader.pod.workload for one in judged if one.standing is Standing.STALE}
    presumed, doubted = [], []
    for reader, standing, started_without_ca in judged:
        if standing is not Standing.IN_DOUBT or reader.pod.workload in surely_stale:
            continue
        # An application's Secret has each CA ahead of time, so only a pod that no server sees is taken to lack it.
        if started_without_ca and (all_answered or not reader.credential.application):
            presumed.append(reader)
        else:
            doubted.append(reader)
    yield from stale.findings_on(snapshot, presumed, is_sure=True)
    yield from stale.findings_on(snapshot, doubted, is_sure=False)


def _rejected_logins(snapshot: Snapshot) -> Iterator[Finding]:
    home = home_of_custom_users(snapshot.cluster)
    for pair in pairs_of(snapshot):
        user, binding = published_user(snapshot, pair), binding_of(snapshot, pair.name)
        if not (home and user and binding) or user.restricted:
            continue
        password = binding.secret.data.get("password", b"")
        if snapshot.answers.need(TryLogin(home.name, login_with(user, password))) is False:
            message = f"MongoDB rejects the login of {user.name} that Secret {binding.secret.name} has."
            command = snapshot.our_command("recover" if password == password_of(snapshot, user) else "fix")
            yield blocked(Code.LoginRejected, binding.secret.ref, message, command=command)


def _names_of(snapshot: Snapshot, users: Iterable[SystemUser | CustomUser | None]) -> dict[Account | None, str]:
    """The name of any other account is the client's own text."""
    return {account_of(snapshot, user): name_of_user(user) for user in users if user}


def _users_held_by(snapshot: Snapshot, pod: ClientPod | None) -> Iterator[SystemUser | CustomUser | None]:
    for reader in readers_of(snapshot):
        if reader.pod == pod and reader.credential.part is Part.PASSWORD:
            pair = pair_named(snapshot, reader.credential.application)
            yield from pair.users if pair else [reader.credential.user]


def _failures(snapshot: Snapshot, sightings: Sightings) -> Iterator[Finding]:
    """Anyone can fail to log in, so only the failure of a pod that reads that password is an error."""
    known = _names_of(snapshot, (credential.user for credential in _of_applications(snapshot)))
    # Until the operator has set a password, even a client that has it fails.
    in_force: dict[Account | None, datetime | None] = {
        account_of(snapshot, credential.user): in_force_since(snapshot, credential)
        for credential in _of_applications(snapshot)
        if credential.user
    }
    for client, at, _ in sightings.failing():
        pod = sightings.pod_of(client)
        held = _names_of(snapshot, _users_held_by(snapshot, pod))
        counts_from = in_force.get(client.account, at)
        if counts_from is None or at < counts_from or (pod and pod.terminating):
            continue
        name = (known | held).get(client.account)
        if name and not _rejects_the_present_login(snapshot, client.account):
            what = f"failed to log in as {name} at {timestamp(at)}, and has not logged in since"
            yield _on_client(snapshot, sightings, client, what, is_sure=client.account in held)


def _rejects_the_present_login(snapshot: Snapshot, account: Account | None) -> bool:
    """As after a restore. That is LoginRejected, and no fault of the client's."""
    home = home_of_custom_users(snapshot.cluster)
    for credential in _of_applications(snapshot):
        user, secret = credential.user, snapshot.secret(credential.secret)
        if not (home and user and secret and account_of(snapshot, user) == account):
            continue
        if isinstance(user, SystemUser):
            login = user.login(secret.data)
        else:
            login = None if user.restricted else user.login(secret)
        return login is not None and snapshot.answers.need(TryLogin(home.name, login)) is False
    return False


def _old_revisions(snapshot: Snapshot, sightings: Sightings) -> Iterator[Finding]:
    for pair in pairs_of(snapshot):
        if (binding := binding_of(snapshot, pair.name)) is None:
            continue
        revisions = {revision.number: revision for revision in binding.record.revisions[:-1]}
        for client in sorted(sightings.connected, key=lambda client: (client.address, client.name)):
            revision, pod = revisions.get(binding.revision_named_by(client.name) or -1), sightings.pod_of(client)
            for part in Part if revision and not (pod and pod.terminating) else ():
                if stale.still_works(snapshot, binding, pair.name, part, revision) is False:
                    what = f"is connected with an earlier Secret {binding.secret.name}, whose {part} no longer works"
                    yield _on_client(snapshot, sightings, client, what, is_sure=True, code=stale.code_for(part))


def _connected_since_before(snapshot: Snapshot, sightings: Sightings) -> Iterator[Finding]:
    """A connection outlives the password with which it was made. These clients read no Secret here."""
    holders = {reader.pod.address for reader in readers_of(snapshot)}
    others = sorted(client for client in sightings.connected if client.account and client.address not in holders)
    for credential in _of_applications(snapshot) if others else ():
        for account, name in _names_of(snapshot, [credential.user]).items():
            clients = [client for client in others if client.account == account]
            for client in _not_seen_since_a_change(snapshot, sightings, credential, clients):
                what = f"is connected as {name}, and was not seen to log in since that password changed"
                yield _on_client(snapshot, sightings, client, what, is_sure=False)


def _not_seen_since_a_change(
    snapshot: Snapshot, sightings: Sightings, credential: Credential, clients: list[Client]
) -> Iterator[Client]:
    periods = history.periods_of(snapshot, credential) if clients else ()
    has_changed = len(periods) > 1 or any(period.replaced for period in periods)
    if not has_changed or snapshot.now - periods[-1].since > _DOUBTED_AFTER_A_CHANGE:
        return
    logged_in = sightings.logged_in_since(in_force_since(snapshot, credential) or snapshot.now)
    for client in clients:
        pod = sightings.pod_of(client)
        is_newer = pod and pod.created_at and pod.created_at > periods[-1].since
        if client not in logged_in and not is_newer:
            yield client


def _on_client(
    snapshot: Snapshot,
    sightings: Sightings,
    client: Client,
    what: str,
    *,
    is_sure: bool,
    code: Code = Code.ConsumerStale,
) -> Finding:
    pod, title = sightings.pod_of(client), sightings.title_of(client)
    advice, command = "Give it the present value. It is no pod of this namespace, or its address is hidden.", ""
    if pod and any(reader.pod == pod for reader in readers_of(snapshot)):
        advice, command = restart_of(snapshot, pod)
    elif pod:
        advice = "It reads none of this cluster's Secrets. Give it the present value where it has its copy."
    message = f"{title[0].upper()}{title[1:]} {what}."
    return (blocked if is_sure else warning)(code, sightings.ref_of(client), message, advice, command)


def _summary(snapshot: Snapshot, sightings: Sightings) -> Result:
    if sightings.unseen:
        return Result(Verdict.UNREACHED, f"not asked: {listed(sightings.unseen, most=3)}")
    names = _names_of(snapshot, (credential.user for credential in _of_applications(snapshot)))
    clients = (client for client in sightings.connected if client.account in names)
    connected = {f"{sightings.title_of(client)} as {names[client.account]}" for client in clients}
    if connected:
        return Result(Verdict.PASSED, f"connected: {listed(sorted(connected))}; {_PROVES}")
    if readers_of(snapshot):
        return Result(Verdict.PASSED, f"none is connected; {_PROVES}")
    return Result(Verdict.UNUSED, "none is connected, and no pod here reads its Secrets; other namespaces are not seen")
