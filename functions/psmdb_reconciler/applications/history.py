"""When each password and CA that a pod reads came to have its value.

Kubernetes has one time for all the keys that one program wrote to a Secret. To tell which of them changed, a digest of
each is kept. A password's digest may stand only in a Secret, so the history has one of its own.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from pydantic import ValidationError

from ..model import ownership
from ..model.actions import Action
from ..model.findings import Code, Finding, warning
from ..model.proofs import Record, Time
from ..model.snapshot import Caller, Snapshot
from ..model.writes import Put, Write
from ..psmdb.custom_users import CustomUser, is_applied
from ..psmdb.kinds import CLUSTER, SECRET
from ..psmdb.objects import MANAGED_BY, RECONCILER, created_at
from ..psmdb.references import Use
from ..psmdb.secret import Secret, encode, revision
from ..psmdb.users import SystemUser
from .credentials import Credential, Part, of_custom_user, readers_of
from .pairs import pairs_of

CHECK_ID = "holders_not_noted"
_ENTRY = "history"
_MOST_PERIODS = 6
# These keep the Secret far below its limit. What is left out is judged by Kubernetes' own times.
_MOST_CREDENTIALS, _MOST_CONFIRMATIONS = 200, 3000


class Period(Record):
    since: Time
    values: tuple[str, ...]
    """The password's digest, or the fingerprint of each CA."""
    replaced: Literal[True] | None = None
    """On the first: the value before it is known to have been another."""


class History(Record):
    v: Literal[1] = 1
    uid: str
    periods: dict[str, tuple[Period, ...]] = {}  # noqa: RUF012
    confirmed: dict[str, Time] = {}  # noqa: RUF012
    """By a pod's uid and a credential: the servers have shown that the pod has read what was there at that time."""


def history_of(snapshot: Snapshot) -> History:
    return snapshot.once(_history)


def _history(snapshot: Snapshot) -> History:
    empty, secret = History(uid=snapshot.cluster.uid), snapshot.secret(snapshot.cluster.holders_secret)
    try:
        stored = History.model_validate_json(secret.data.get(_ENTRY, b"")) if secret else empty
    except ValidationError:
        return empty
    return stored if stored.uid == empty.uid else empty


def periods_of(snapshot: Snapshot, credential: Credential) -> tuple[Period, ...]:
    """Oldest first, and the last is the present value. Empty where the Secret has none."""
    secret = snapshot.secret(credential.secret)
    if secret is None or not (values := _values(snapshot, secret, credential)):
        return ()
    since = _unchanged_since(snapshot, secret, credential)
    if not (known := history_of(snapshot).periods.get(credential.id, ())):
        return (Period(since=since, values=values, replaced=_was_replaced(snapshot, credential) or None),)
    if known[-1].values == values:
        return known
    periods = (*known, Period(since=max(since, known[-1].since), values=values))
    if len(periods) > _MOST_PERIODS:
        return periods[1].model_copy(update={"replaced": True}), *periods[2:]
    return periods


def _values(snapshot: Snapshot, secret: Secret, credential: Credential) -> tuple[str, ...]:
    if credential.part is Part.CA:
        from .trust import authorities_in

        return tuple(sorted(authorities_in(secret)))
    password = secret.data.get(credential.key)
    return (hashlib.sha256(snapshot.cluster.uid.encode() + password).hexdigest()[:16],) if password else ()


def _unchanged_since(snapshot: Snapshot, secret: Secret, credential: Credential) -> datetime:
    """The operator writes to a custom user's Secret whenever it sets a password, so its time is a second bound."""
    times = [secret.write_of(credential.key).at or snapshot.now]
    if isinstance(credential.user, CustomUser) and is_applied(snapshot.cluster, credential.user, secret):
        times += filter(None, [secret.written_by_operator_at])
    return min(times)


def _was_replaced(snapshot: Snapshot, credential: Credential) -> bool:
    """With no history, a write shows a change only if it can have been about nothing else."""
    cluster = snapshot.cluster
    if isinstance(credential.user, SystemUser) and credential.secret == cluster.internal_secret:
        # It follows the users Secret.
        credential = credential._replace(secret=cluster.users_secret)
    secret = snapshot.secret(credential.secret)
    if secret is None or credential.part is Part.CA:
        return False
    written, made = secret.write_of(credential.key).at, created_at(secret.raw)
    if not (written and made and written > made + timedelta(seconds=1)):
        return False
    if written > _unchanged_since(snapshot, secret, credential):
        return False
    managers, keys = secret.written_with(credential.key)
    return keys == {credential.key} or managers == {RECONCILER}


@dataclass(frozen=True)
class WriteHistory(Action):
    name: str
    base: Secret | None
    history: History = field(repr=False)
    logged_as = ""

    @property
    def ref(self) -> str:
        return f"Secret/{self.name}"

    def describe(self) -> str:
        return f"note in {self.ref} what the applications hold"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from ownership.claim_refusals(snapshot, self.name, Use.UNCLAIMED)
        if self.base and not self.base.made_by_us:
            message = f"Secret {self.name} is not ours, so changes to passwords and CAs are not noted."
            yield warning(Code.SecretOwnedElsewhere, self.ref, message, "Delete it.")

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        cluster = snapshot.cluster
        owner = {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "name": cluster.name, "uid": cluster.uid}
        metadata = {"labels": {MANAGED_BY: RECONCILER}, "ownerReferences": [owner]}
        body = {"metadata": metadata, "data": encode({_ENTRY: self.history.to_text().encode()})}
        yield Put(SECRET, self.name, self.base.raw if self.base else None, body)


def may_note(snapshot: Snapshot) -> bool:
    return snapshot.caller in (Caller.FUNCTION, Caller.ROTATE) and not snapshot.settings.read_only


def note_changes(snapshot: Snapshot) -> Iterator[WriteHistory]:
    return noting(snapshot, {})


def noting(snapshot: Snapshot, confirmed: dict[str, datetime]) -> Iterator[WriteHistory]:
    """The write, where there is anything new."""
    readers = readers_of(snapshot) if may_note(snapshot) else []
    if not (readers or (may_note(snapshot) and snapshot.asked.applications)):
        return
    before = history_of(snapshot)
    # Whether an application's earlier login still works is read from the passwords of its users.
    paired = {of_custom_user(user) for pair in pairs_of(snapshot) for user in pair.users}
    credentials = sorted({reader.credential for reader in readers} | paired, key=lambda credential: credential.id)
    periods = {}
    for credential in [credential for credential in credentials if not credential.application][:_MOST_CREDENTIALS]:
        # A Secret that is gone for a moment keeps its past.
        if known := periods_of(snapshot, credential) or before.periods.get(credential.id):
            periods[credential.id] = known
    pods = {reader.pod.uid for reader in readers}
    present = [entry for entry in sorted((before.confirmed | confirmed).items()) if entry[0].split()[0] in pods]
    after = History(uid=before.uid, periods=periods, confirmed=dict(present[:_MOST_CONFIRMATIONS]))
    # What has only left is dropped with the next write.
    if not (after.periods.items() <= before.periods.items() and after.confirmed.items() <= before.confirmed.items()):
        name = snapshot.cluster.holders_secret
        base = snapshot.secret(name)
        version = revision(base) if base else " ".join(revision(snapshot.secret(one.secret)) for one in credentials)
        yield WriteHistory(name, base, after, reason="a password, a CA or a holder has changed", source_version=version)
