"""Every write that anything may ask for. Only the executor makes one, and only if no guard refuses it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import ClassVar

from psmdb_reconciler.model.state import State
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.custom_users import CustomUser
from psmdb_reconciler.psmdb.objects import CERTIFICATE, Obj, name_of
from psmdb_reconciler.psmdb.pods import Container
from psmdb_reconciler.psmdb.secret import Data, Secret
from psmdb_reconciler.psmdb.storage import RESYNC
from psmdb_reconciler.psmdb.users import Login, SystemUser
from psmdb_reconciler.suppliers.supplier import Supplier


class Effect(Enum):
    """What a write does beyond changing an object. Guards attach to these; see effects.py."""

    RESTARTS_MEMBERS = auto()
    RESTARTS_BACKUP_AGENT = auto()
    CHANGES_LOGIN = auto()
    REMOVES_TRUST = auto()
    DROPS_KEY = auto()


class Recipe(ABC):
    """Random values that are yet to be made, so that deciding needs no random source."""

    @property
    @abstractmethod
    def keys(self) -> tuple[str, ...]: ...

    @abstractmethod
    def make(self, now: datetime) -> Data: ...


@dataclass(frozen=True)
class WriteSecret:
    """Creates a Secret, or merges keys into the exact version that was read. It never deletes a key."""

    use: Use
    name: str
    base: Secret | None
    data: Data = field(repr=False)
    reason: str
    restarts: str = "none"
    undo: str = ""
    recipe: Recipe | None = None
    type: str = "Opaque"
    labels: Obj = field(default_factory=dict)
    annotations: Obj = field(default_factory=dict)
    immutable: bool = False
    owners: tuple[Obj, ...] = ()
    """Owner references, in place of any that the Secret has."""
    asked: bool = False
    """Whether an annotation or a person asked for this very write."""
    source_version: str = ""
    """Of what the values come from. The same write from the same version should not be needed twice."""
    kept_in: str = ""
    """The recovery Secret that holds the values which this write replaces."""
    stage: str = ""
    """Of a change of issuer, which has guards of its own."""
    disowns: bool = False
    """Whether it removes the owner references."""
    released: tuple[Obj, ...] = ()
    """Certificates that must stop writing this Secret first. With a pass between, the operator would restore them."""

    @property
    def ref(self) -> str:
        return f"Secret/{self.name}"

    @property
    def keys(self) -> list[str]:
        return sorted({*self.data, *(self.recipe.keys if self.recipe else ())})

    def values(self, now: datetime) -> Data:
        return {**self.data, **(self.recipe.make(now) if self.recipe else {})}

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} ({', '.join(self.keys) or 'annotations'})"


@dataclass(frozen=True)
class WriteCertificate:
    """Creates a cert-manager Certificate, or merges into the exact version that was read."""

    obj: Obj
    base: Obj | None
    reason: str
    restarts: str = "none"
    undo: str = ""
    use: Use = Use.TLS
    stage: str = ""
    source_version = ""

    @property
    def name(self) -> str:
        return name_of(self.obj)

    @property
    def ref(self) -> str:
        return f"{CERTIFICATE.name}/{self.name}"

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} ({', '.join(sorted(self.obj['spec']))})"


@dataclass(frozen=True)
class DeleteSecret:
    """Deletes the exact version that was read. Only a change of issuer does, at its end."""

    base: Secret
    reason: str
    restarts: str
    undo = "none needed: the same certificate is in the ssl Secret"
    source_version = ""
    stage = "finish"

    @property
    def ref(self) -> str:
        return self.base.ref

    def describe(self) -> str:
        return f"delete {self.ref}"


@dataclass(frozen=True)
class WriteBundle:
    """Creates the ConfigMap of CAs for clients, or merges into the exact version that was read."""

    name: str
    base: Obj | None
    bundle: str = field(repr=False)
    labels: Obj
    source_version: str
    reason = "publish-ca asks for it"
    restarts = "none"
    undo = "none needed"

    @property
    def ref(self) -> str:
        return f"ConfigMap/{self.name}"

    @property
    def body(self) -> Obj:
        return {"metadata": {"labels": self.labels}, "data": {"ca.crt": self.bundle}}

    def describe(self) -> str:
        return f"{'update' if self.base else 'create'} {self.ref} (ca.crt)"


@dataclass(frozen=True)
class MintPmmToken:
    """Has PMM make a token for this write, and takes it back if the write fails."""

    write: WriteSecret
    host: str
    admin: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class SetLogin:
    """Sets a system user's password in MongoDB."""

    replica_set: str
    user: SystemUser
    target: Login
    acting: Login | None
    """None stands for the member certificate."""
    authority: str
    kept_in: str
    """The recovery Secret that holds the new login."""
    grants_roles: bool = False
    """For a name that another system user had, with that user's roles."""

    def describe(self) -> str:
        what = "login and the roles" if self.grants_roles else "login"
        return f"On {self.replica_set}, set the {what} of {self.user.prefix}, as {self.authority}"


@dataclass(frozen=True)
class SetCustomPassword:
    """Sets the password of a user of spec.users to the one in its Secret."""

    replica_set: str
    user: CustomUser
    target: Login
    acting: Login | None
    authority: str

    def describe(self) -> str:
        user = f"custom user {self.user.name} of {self.user.database}"
        return f"On {self.replica_set}, set the password of {user}, as {self.authority}"


@dataclass(frozen=True)
class SetLogins:
    """A recovery's changes after a restore, in order. There is no time for a pass between each two."""

    ref: str
    source_version: str
    changes: tuple[SetCustomPassword | SetLogin, ...]
    reason = "after-restore asks for it"
    restarts = "none"
    undo = "none"

    def describe(self) -> str:
        return f"set the logins that {self.ref} replaced"


@dataclass(frozen=True)
class Nudge(ABC):
    """Has another program read a Secret again. It takes a while to show, and may have to be repeated."""

    rests_on: tuple[tuple[str, str], ...]
    """The name and revision of each such Secret."""
    reason: str
    pause: ClassVar[timedelta] = timedelta(seconds=15)
    tries: ClassVar[int] = 3
    restarts = "none"
    undo = "none needed"

    @property
    def ref(self) -> str:
        return f"Secret/{self.rests_on[0][0]}"

    @property
    def source_version(self) -> str:
        return " ".join(seen for _, seen in self.rests_on)

    @abstractmethod
    def describe(self) -> str: ...


class ReloadStorage(Nudge):
    # A pass of the operator that is under way writes the old hash back.
    pause, tries = timedelta(seconds=8), 8

    def describe(self) -> str:
        return "clear status.backupConfigHash, so that the operator configures the backup agents again"


class ResyncBackups(Nudge):
    def describe(self) -> str:
        return f"annotate the cluster {RESYNC}"


@dataclass(frozen=True)
class RestartSidecars(Nudge):
    containers: tuple[Container, ...]
    pause = timedelta(seconds=60)
    restarts = "those containers alone; mongod and mongos go on"

    def describe(self) -> str:
        return f"restart {', '.join(sorted(each.ref for each in self.containers))}"


@dataclass(frozen=True)
class RotationWrite(ABC):
    """See rotation_actions.py."""

    ref: str
    reason: str
    source_version: str
    restarts = "none"
    undo = "none needed"

    @property
    @abstractmethod
    def effects(self) -> tuple[Effect, ...]: ...

    @abstractmethod
    def describe(self) -> str: ...


@dataclass(frozen=True)
class RefreshSupplier:
    supplier: Supplier
    annotations: Mapping[str, str]
    provider: str


@dataclass(frozen=True)
class WriteStates:
    states: Mapping[str, State]
    announcements: tuple[tuple[str, str, str], ...] = ()
    """The type, reason and message of an Event for each status that changes."""


class ForgetStates:
    pass


class WakeOperator:
    pass


# What a check may ask for.
ObjectWrite = WriteSecret | WriteCertificate | DeleteSecret | WriteBundle
Repair = ObjectWrite | SetLogins | Nudge | RotationWrite
SetPassword = SetLogin | SetCustomPassword
Action = Repair | MintPmmToken | SetPassword | RefreshSupplier | WriteStates | ForgetStates | WakeOperator
