"""What we know of any controller that delivers Secrets. Each one's own file overrides what applies to it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import ClassVar, NamedTuple

from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj, conditions_of, failed_condition, mapping, name_of, text
from ..psmdb.placeholders import has_placeholder
from ..psmdb.secret import Secret


class Takeover(NamedTuple):
    """How to let a supplier overwrite a Secret that it did not make."""

    advice: str
    secret_annotation: str = ""


ONLY_IF_ABSENT = Takeover(
    "Gate the namespace, and once the cluster is ready delete the Secret. The operator rotates to what then arrives."
)


class Supplier:
    """One object's request to its controller for one Secret."""

    kind: ClassVar[Kind]
    target_field: ClassVar[tuple[str, ...]] = ()
    """The path of the Secret's name in `entry`. Empty where the Secret is named after the object."""
    namespace_field: ClassVar[tuple[str, ...]] = ()
    """The path of the Secret's namespace in `entry`. Empty where that is always the object's own."""
    key_fields: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """The paths of the maps in `entry` that have the Secret's keys as theirs."""
    conditions: ClassVar[tuple[str, ...]] = ("Ready",)
    """The condition types that say whether the Secret was delivered."""
    refreshable: ClassVar[bool] = False
    precondition: ClassVar[str] = ""
    """What else must be so before the controller delivers."""

    def __init__(self, obj: Obj, entry: Obj | None = None) -> None:
        self.obj = obj
        self.spec = mapping(obj, "spec")
        self.entry = self.spec if entry is None else entry
        self.name = name_of(obj)
        self.ref = f"{self.kind.name}/{self.name}"

    @staticmethod
    def entries(spec: Obj) -> list[Obj]:
        """The part of the spec for each Secret, where the object may ask for several."""
        return [spec]

    @property
    def target(self) -> str:
        """The Secret's name, or "" where the controller writes none."""
        return text(self.entry, *self.target_field) if self.target_field else self.name

    def writes_in(self, namespace: str) -> bool:
        where = text(self.entry, *self.namespace_field) or text(self.obj, "metadata", "namespace")
        return where in ("", namespace) or has_placeholder(where)

    def keeps_other_keys(self, secret: Secret | None) -> bool:
        """Whether keys that the controller does not deliver stay in the Secret."""
        return not self.creates

    @property
    def creates(self) -> bool:
        """False where the controller only merges into a Secret that exists."""
        return True

    @property
    def declared_keys(self) -> frozenset[str] | None:
        """None where only the store knows which keys will come."""
        keys = frozenset(key for field in self.key_fields for key in mapping(self.entry, *field))
        return keys if self.key_fields else None

    @property
    def error(self) -> str:
        """The controller's own words, which may quote a value: show them only through `quote`."""
        return failed_condition(self.obj, *self.conditions)

    @property
    def delivered(self) -> bool:
        return any(condition.get("status") == "True" for condition in conditions_of(self.obj, *self.conditions))

    @property
    def takeover(self) -> Takeover | None:
        """None where the controller overwrites a Secret that it did not make."""
        return None

    def spec_adding(self, keys: Sequence[str]) -> Obj:
        """What to add to the spec to have these keys delivered too, with placeholders for values."""
        return {}

    def reads(self, changed: Callable[[str, str], bool]) -> bool:
        """Whether the spec reads a changed key. `changed` takes the key, and the name of its SecretStore if any."""
        return False

    def refresh_annotations(self, token: str, now: datetime) -> dict[str, str]:
        """The annotations that have the controller read its store now. Empty where it must not, or would not."""
        return {}


class Controller(NamedTuple):
    name: str
    suppliers: tuple[type[Supplier], ...] = ()
    """Empty where no object of the namespace is read to learn what the controller will write."""
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    """These two are its marks on a Secret, each as KEY or KEY=VALUE."""

    def has_marked(self, secret: Secret) -> bool:
        for held, marks in ((secret.labels, self.labels), (secret.annotations, self.annotations)):
            for key, _, value in (mark.partition("=") for mark in marks):
                if key in held and value in ("", held[key]):
                    return True
        return False
