"""What a check or a command may ask for, and the effects that has. Only the executor makes an action.

Effects are worked out from the write itself, so no check can forget to state one.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import ClassVar

from ..psmdb.cluster import Cluster
from ..psmdb.custom_users import custom_users
from ..psmdb.keys import ENCRYPTION_KEY, KEYFILE_KEY
from ..psmdb.kinds import SECRET
from ..psmdb.objects import Obj
from ..psmdb.pmm import selected_keys
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, data_of, encode, revision
from ..psmdb.users import BACKUP, logins_in
from ..psmdb.versions import Feature
from .findings import Code, Finding, pending
from .snapshot import Snapshot
from .state import state_keys
from .writes import Announce, Delete, Put, Wake, Write, annotate

_PEM_BODY = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]*)-----END")


class Effect(Enum):
    """What a write does beyond changing an object. Guards attach to these."""

    DROPS_KEY = auto()
    REMOVES_TRUST = auto()
    RESTARTS_MEMBERS = auto()
    RESTARTS_BACKUP_AGENT = auto()
    CHANGES_LOGIN = auto()


class Recipe(ABC):
    """Random values that are yet to be made, so that deciding needs no random source."""

    keys: tuple[str, ...]

    @abstractmethod
    def make(self, now: datetime) -> Data: ...


@dataclass(frozen=True, kw_only=True)
class Action(ABC):
    """It meets its own guards, those of the Secret's use, and those of its effects; see engine/guards.py."""

    reason: str = ""
    restarts: str = "none"
    undo: str = "none needed"
    source_version: str = ""
    """Of what the values come from. The same write from the same version should not be needed twice."""
    asked_by: str = field(default="", compare=False)
    """The id of the check, which the engine fills in."""

    is_guarded: ClassVar[bool] = True
    """Only a write that can harm nothing, whatever has changed since the decision, goes without live reads."""
    logged_as: ClassVar[str] = "repaired"

    @property
    @abstractmethod
    def ref(self) -> str: ...

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def writes(self, snapshot: Snapshot) -> "Iterable[Write | Action]":
        """An action among them meets its guards again, on newer reads."""

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        return ()

    def effects(self, snapshot: Snapshot) -> Iterable[Effect]:
        return ()

    def not_before(self, snapshot: Snapshot) -> datetime | None:
        """A few seconds ahead at most. The executor waits until then, and only then asks the guards."""
        return None

    @property
    def identity(self) -> tuple[object, ...]:
        """The same for one step in two passes. It holds no value and no wording."""
        return self.asked_by, type(self).__name__, self.ref

    def held_back(self, message: str, advice: str = "Wait.") -> Finding:
        return pending(Code.WriteDeferred, self.ref, message, advice)

    def deferred(self, reason: str, advice: str = "Wait.") -> Finding:
        return self.held_back(f"Not yet done, since {reason}: {self.describe()}.", advice)

    def risks_a_member(self, risk: str) -> Finding:
        reason = f"it would restart mongod, which may not start again while {risk}"
        return self.deferred(reason, "Mend that first; its own finding says how.")

    def announced(self) -> Announce:
        return Announce("Repaired", f"{self.describe()}: {self.reason}")


@dataclass(frozen=True)
class WriteSecret(Action):
    """Creates a Secret, or merges keys into the exact version that was read. It never deletes a key."""

    use: Use
    name: str
    base: Secret | None
    data: Data = field(default_factory=dict, repr=False)
    _: KW_ONLY
    undo: str = ""
    recipe: Recipe | None = None
    type: str = "Opaque"
    labels: Obj = field(default_factory=dict)
    annotations: Obj = field(default_factory=dict)
    immutable: bool = False
    owners: tuple[Obj, ...] | None = None
    """Owner references, in place of any that the Secret has."""
    asked: bool = False
    """Whether an annotation or a person asked for this very write."""
    kept_in: str = ""
    """The recovery Secret that holds the values which this write replaces."""

    @property
    def ref(self) -> str:
        return f"Secret/{self.name}"

    @property
    def keys(self) -> list[str]:
        return sorted({*self.data, *(self.recipe.keys if self.recipe else ())})

    @property
    def changed_keys(self) -> set[str]:
        before = data_of(self.base)
        return {key for key in self.keys if key not in self.data or self.data[key] != before.get(key)}

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, self.base is None, self.keys

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} ({', '.join(self.keys) or 'annotations'})"

    def effects(self, snapshot: Snapshot) -> Iterable[Effect]:
        return effects_of_writing(snapshot, self)

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        marks = {"labels": self.labels, "annotations": self.annotations}
        metadata: Obj = {key: value for key, value in marks.items() if value}
        if self.owners is not None:
            metadata["ownerReferences"] = list(self.owners) or None
        values = {**self.data, **(self.recipe.make(snapshot.now) if self.recipe else {})}
        body: Obj = {"metadata": metadata, "data": encode(values)}
        if self.base is None:
            body |= {"type": self.type, "immutable": self.immutable or None}
        return Put(SECRET, self.name, self.base.raw if self.base else None, body), self.announced()


@dataclass(frozen=True)
class DeleteSecret(Action):
    """Deletes the exact version that was read. Only a change of issuer does, at its end."""

    base: Secret
    use: ClassVar[Use] = Use.TLS

    @property
    def ref(self) -> str:
        return self.base.ref

    def describe(self) -> str:
        return f"delete {self.ref}"

    def effects(self, snapshot: Snapshot) -> Iterable[Effect]:
        return effects_of_deleting(snapshot, self.base)

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        return Delete(SECRET, self.base.name, self.base.version), self.announced()


@dataclass(frozen=True)
class Nudge(Action):
    """Has another program read a Secret again. It takes a while to show, and may have to be repeated."""

    rests_on: tuple[tuple[str, str], ...]
    """The name and revision of each such Secret."""
    kind: ClassVar[str]
    """The brake counts those of one kind together, whichever check asks."""
    pause: ClassVar[timedelta] = timedelta(seconds=15)
    tries: ClassVar[int] = 3

    @abstractmethod
    def is_granted(self, snapshot: Snapshot) -> bool:
        """Whether the functions may do it, with no person there."""

    @property
    def ref(self) -> str:
        return f"Secret/{self.rests_on[0][0]}"

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        if not (snapshot.caller.repairs or self.is_granted(snapshot)):
            yield self.deferred("nobody asked for it")
        if any(revision(snapshot.secret(name)) != seen for name, seen in self.rests_on):
            yield self.deferred("a Secret has changed")


@dataclass(frozen=True)
class Bookkeeping(Action):
    """A write to our own annotations on the cluster."""

    cluster: Cluster
    is_guarded = False
    logged_as = ""

    @property
    def ref(self) -> str:
        return self.cluster.ref


class WakeOperator(Bookkeeping):
    def describe(self) -> str:
        return "wake the operator"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        yield Wake(self.cluster.namespace, self.cluster.name, self.cluster.uid)


def effects_of_writing(snapshot: Snapshot, write: WriteSecret) -> Iterator[Effect]:
    cluster, changed = snapshot.cluster, write.changed_keys
    before = data_of(write.base)
    if write.name in cluster.tls_secrets and changed:
        # The operator hashes these Secrets into the pod template.
        yield Effect.RESTARTS_MEMBERS
        if "ca.crt" in changed and _certificates(before) - _certificates(write.data):
            yield Effect.REMOVES_TRUST
    if write.name in (cluster.users_secret, cluster.internal_secret) and _changes_pmm_sidecar(snapshot, write):
        yield Effect.RESTARTS_MEMBERS
    if write.name == cluster.users_secret:
        yield from _of_new_passwords(snapshot, write)
    if any(user.secret == write.name and user.key in changed for user in custom_users(cluster)):
        yield Effect.CHANGES_LOGIN
    if any(before.get(key) for key in changed if holds_a_key(key)):
        yield Effect.DROPS_KEY


def effects_of_deleting(snapshot: Snapshot, secret: Secret) -> Iterator[Effect]:
    if secret.name in snapshot.cluster.tls_secrets:
        yield Effect.RESTARTS_MEMBERS
        yield Effect.REMOVES_TRUST
    if any(value for key, value in secret.data.items() if holds_a_key(key)):
        yield Effect.DROPS_KEY


def _of_new_passwords(snapshot: Snapshot, write: WriteSecret) -> Iterator[Effect]:
    """The operator gives MongoDB whatever differs from the internal Secret."""
    recorded = data_of(snapshot.internal)
    replaced = logins_in(recorded).keys() & write.changed_keys
    differing = {key for key in replaced if write.data.get(key) != recorded[key]}
    if differing:
        yield Effect.CHANGES_LOGIN
    if snapshot.cluster.ready and not differing.isdisjoint(BACKUP.keys):
        yield Effect.RESTARTS_BACKUP_AGENT


def _changes_pmm_sidecar(snapshot: Snapshot, write: WriteSecret) -> bool:
    """The kind of credential in the internal Secret decides whether pods have the sidecar, and its variables."""
    # The operator makes an absent internal Secret anew, from the users Secret.
    source = snapshot.internal or snapshot.users
    if not snapshot.cluster.enabled("pmm") or source is None:
        return False
    recorded, pmm3 = source.data, snapshot.versions.has(Feature.PMM3)
    after = selected_keys({**recorded, **write.data}, pmm3_supported=pmm3)
    return after != selected_keys(recorded, pmm3_supported=pmm3)


def holds_a_key(entry_name: str) -> bool:
    """Whether a Secret's entry is an encryption key, one that we keep beside it, or a keyfile."""
    return entry_name.startswith(ENCRYPTION_KEY) or entry_name == KEYFILE_KEY


def _certificates(data: Data) -> set[bytes]:
    """Compared as text, so that only the tls function has to load cryptography."""
    return {b"".join(body.split()) for body in _PEM_BODY.findall(data.get("ca.crt", b""))}


class ForgetStates(Bookkeeping):
    def describe(self) -> str:
        return "remove the states"

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        yield annotate(self.cluster, dict.fromkeys(state_keys(self.cluster)))
        yield Announce("StatesForgotten", "the state annotations were removed")
