"""Keeps each application's Secret true. It publishes only a login that works."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import ClassVar

from ..model import ownership
from ..model.actions import Action
from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, Finding, blocked, info, pending
from ..model.probes import TryLogin
from ..model.proofs import passed, untried
from ..model.snapshot import Caller, Snapshot
from ..model.writes import Announce, Put, Write
from ..passwords.soundness import why_no_login
from ..psmdb.applications import binding_secret, seed_hosts
from ..psmdb.custom_users import CustomUser, home_of_custom_users, is_applied
from ..psmdb.kinds import SECRET
from ..psmdb.objects import MANAGED_BY, RECONCILER
from ..psmdb.references import Use
from ..psmdb.secret import Secret, encode, revision, text_fault
from ..psmdb.users import Login
from .binding import (
    MOST_REVISIONS,
    OPTIONAL_ENTRIES,
    RECORD_KEY,
    SECRET_TYPE,
    Binding,
    BindingRecord,
    Revision,
    Transport,
    binding_of,
    entries_of,
    record_in,
)
from .pairs import Pair, login_with, pair_named, pairs_of, password_of

CHECK_ID = "binding_outdated"
_FIRST_LOGIN_WITHIN = timedelta(minutes=10)


@dataclass(frozen=True, kw_only=True)
class WriteBinding(Action):
    """Gives the exact version of an application's Secret that was read its next revision."""

    name: str
    base: Secret | None
    pair: Pair
    login: Login = field(repr=False)
    transport: Transport = field(repr=False)
    password_since: datetime
    restarts: str = "none by itself; Reloader restarts the workloads that ask it to"
    may_change_user: ClassVar[bool] = False

    @property
    def ref(self) -> str:
        return f"Secret/{self.name}"

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} for user {self.login.username.decode()}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from ownership.refusals(snapshot, self.name, Use.UNCLAIMED, ["nothing"])
        if self.base and not _is_ours(snapshot, self.base):
            message = f"Secret {self.name} exists and is not this application's, so it was left alone."
            yield blocked(Code.SecretOwnedElsewhere, self.ref, message, "Delete it, or rename the application.")
        if pair_named(snapshot, self.pair.name) != self.pair:
            yield self.deferred("the application's users have changed")
        user = self.pair.user(self.login.username.decode())
        is_current = user is not None and self.login.password == password_of(snapshot, user)
        if not (is_current or self.login == _published_login(self.pair, binding_of(snapshot, self.pair.name))):
            yield self.deferred("that user's password has changed")
        if published_user(snapshot, self.pair) not in (None, user) and not self.may_change_user:
            yield self.deferred("only a rotation publishes the other user")
        if self.transport.certificate and _is_a_members(snapshot, self.transport.certificate.chain):
            yield self.deferred("its certificate would pass for a member's")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        transport = self.transport
        if transport.make_certificate:
            transport = replace(transport, certificate=transport.make_certificate(snapshot.now))
        record = self._next_record(snapshot, transport)
        entries = entries_of(snapshot, self.pair, self.login, transport, record.revisions[-1].number)
        metadata = {"labels": {MANAGED_BY: RECONCILER}, "annotations": {RECORD_KEY: record.to_text()}}
        if self.base:
            body = {"metadata": metadata, "data": dict.fromkeys(OPTIONAL_ENTRIES) | encode(entries)}
        else:
            body = {"metadata": metadata, "data": encode(entries), "type": SECRET_TYPE}
        yield Put(SECRET, self.name, self.base.raw if self.base else None, body)
        yield Announce("BindingWritten", f"{self.describe()}: {self.reason}")

    def _next_record(self, snapshot: Snapshot, transport: Transport) -> BindingRecord:
        binding, certificate = binding_of(snapshot, self.pair.name), transport.certificate
        # A Secret that is made anew must not reuse the numbers that running clients show.
        number = max(int(snapshot.now.timestamp()), binding.latest.number + 1 if binding else 0)
        keeps_login = binding and self.login == _published_login(self.pair, binding)
        latest = Revision(
            number=number,
            user=self.login.username.decode(),
            login=binding.latest.login if binding and keeps_login else number,
            authorities=transport.authorities,
            issuer=certificate.issuer if certificate else None,
            expires=certificate.expires if certificate else None,
        )
        earlier = []
        if binding:
            earlier = [*binding.record.revisions[:-1], binding.latest.model_copy(update={"since": binding.written_at})]
        revisions = (*earlier, latest)[-MOST_REVISIONS:]
        return BindingRecord(cluster=snapshot.cluster.name, password_since=self.password_since, revisions=revisions)


def _is_ours(snapshot: Snapshot, secret: Secret) -> bool:
    """Two clusters' names and their applications' may join to the same name."""
    if record := record_in(secret):
        return record.cluster == snapshot.cluster.name
    return secret.made_by_us and secret.raw.get("type") == SECRET_TYPE


def _is_a_members(snapshot: Snapshot, chain: bytes) -> bool:
    from .trust import is_a_members

    return is_a_members(snapshot, chain)


def _published_login(pair: Pair, binding: Binding | None) -> Login | None:
    user = pair.user(binding.latest.user) if binding else None
    password = binding.secret.data.get("password") if binding else None
    return login_with(user, password) if user and password else None


def published_user(snapshot: Snapshot, pair: Pair) -> CustomUser | None:
    binding = binding_of(snapshot, pair.name)
    return pair.user(binding.latest.user) if binding else None


def _transport(snapshot: Snapshot, pair: Pair) -> Transport | Finding:
    if not snapshot.cluster.tls_enabled:
        return Transport()
    from .trust import transport_for

    return transport_for(snapshot, pair.name)


def binding_write(
    snapshot: Snapshot, pair: Pair, user: CustomUser, reason: str, action: type[WriteBinding] = WriteBinding
) -> WriteBinding | Finding:
    """The write that publishes this user's present password, or why there can be none."""
    if isinstance(transport := _transport(snapshot, pair), Finding):
        return transport
    return _write(snapshot, pair, login_with(user, password_of(snapshot, user)), transport, reason, action)


def _write(
    snapshot: Snapshot, pair: Pair, login: Login, transport: Transport, reason: str, action: type[WriteBinding]
) -> WriteBinding:
    name, binding = binding_secret(snapshot.cluster, pair.name), binding_of(snapshot, pair.name)
    user = pair.user(login.username.decode())
    source = snapshot.secret(user.secret) if user else None
    since = user and source and source.write_of(user.key).at
    if binding and login == _published_login(pair, binding):
        since = binding.record.password_since
    # The brake then counts only writes that nothing but another writer made necessary.
    causes = [snapshot.secret(secret) for secret in snapshot.cluster.tls_secrets]
    version = f"{' '.join(map(revision, (source, *causes)))} {transport.authorities} {transport.look_again_at}"
    return action(
        name=name,
        base=snapshot.secret(name),
        pair=pair,
        login=login,
        transport=transport,
        password_since=since or snapshot.now,
        reason=reason,
        source_version=version,
    )


def binding_outdated(snapshot: Snapshot, last_user: Callable[[Snapshot, str], str | None]) -> Outcomes:
    """`last_user` says whom a rotation published last, for a Secret that has to be made again."""
    for pair in pairs_of(snapshot) if seed_hosts(snapshot.cluster) else ():
        user = published_user(snapshot, pair) or pair.user(last_user(snapshot, pair.name)) or pair.users[0]
        yield from _keep_true(snapshot, pair, user)


def _keep_true(snapshot: Snapshot, pair: Pair, user: CustomUser) -> Outcomes:
    binding, name = binding_of(snapshot, pair.name), binding_secret(snapshot.cluster, pair.name)
    wanted, published = login_with(user, password_of(snapshot, user)), _published_login(pair, binding)
    login = wanted if wanted == published or _works(snapshot, user, wanted) else published
    if login != wanted:
        yield from _awaits_login(snapshot, name, user)
    if login is None:
        return
    if isinstance(transport := _transport(snapshot, pair), Finding):
        yield transport
        return
    if transport.remark:
        yield from (transport.remark, untried("a client certificate is lacking, or soon will be"))
    if transport.look_again_at:
        yield CallAt(transport.look_again_at)
    if reason := _why_write(snapshot, pair, login, transport):
        yield _write(snapshot, pair, login, transport, reason, WriteBinding)
        yield _not_yet_written(snapshot, name, reason)
    elif binding:
        yield passed(binding.secret)._replace(detail=f"{name} has the login of {user.name}")


def _why_write(snapshot: Snapshot, pair: Pair, login: Login, transport: Transport) -> str:
    if (binding := binding_of(snapshot, pair.name)) is None:
        return f"application {pair.name} has no Secret yet"
    if transport.make_certificate:
        return "it needs a new client certificate"
    wanted, held = entries_of(snapshot, pair, login, transport, binding.latest.number), binding.secret.data
    changed = [key for key in dict.fromkeys((*wanted, *OPTIONAL_ENTRIES)) if wanted.get(key) != held.get(key)]
    return f"it needs other values for {', '.join(changed)}" if changed else ""


def _works(snapshot: Snapshot, user: CustomUser, login: Login) -> bool:
    """Where the login cannot be tried, the operator's note that it has set the password will do."""
    secret, home = snapshot.secret(user.secret), home_of_custom_users(snapshot.cluster)
    if secret is None or home is None or text_fault(login.password):
        return False
    may_try = snapshot.tries_logins and snapshot.data_evidence and not user.restricted and not why_no_login(snapshot)
    answer = snapshot.answers.need(TryLogin(home.name, login)) if may_try else None
    return answer if isinstance(answer, bool) else is_applied(snapshot.cluster, user, secret)


def _awaits_login(snapshot: Snapshot, name: str, user: CustomUser) -> Outcomes:
    cluster, secret = snapshot.cluster, snapshot.secret(user.secret)
    message = f"Secret {name} gets the password that Secret {user.secret} has for {user.name} once MongoDB accepts it."
    changed = max(
        filter(None, (secret.written_at if secret else None, cluster.status_written_at)), default=snapshot.now
    )
    if cluster.paused:
        yield from (info(Code.BindingOutdated, f"Secret/{name}", message, "Unpause the cluster."), untried())
    elif cluster.ready and snapshot.now >= changed + _FIRST_LOGIN_WITHIN:
        advice = "The operator has had ten minutes to set it. See the link of the custom users, and the operator's log."
        yield blocked(Code.BindingOutdated, f"Secret/{name}", message, advice)
    else:
        yield pending(Code.BindingOutdated, f"Secret/{name}", message, "Wait until the operator has set it.")
        yield CallAt(changed + _FIRST_LOGIN_WITHIN)


def _not_yet_written(snapshot: Snapshot, name: str, reason: str) -> Finding:
    state = snapshot.recorded.get("secret-wait")
    functions_run = state is not None and state.valid_until is not None and snapshot.now < state.valid_until
    will_be_written = (functions_run or snapshot.caller is Caller.FUNCTION) and not snapshot.settings.read_only
    grade = pending if will_be_written and snapshot.mode != "disabled" else blocked
    message = f"Secret {name} is yet to be written: {reason}."
    return grade(
        Code.BindingOutdated, f"Secret/{name}", message, "secret-wait writes it, or:", snapshot.our_command("fix")
    )
