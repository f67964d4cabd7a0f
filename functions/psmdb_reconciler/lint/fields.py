"""A field of the spec with its path, and the findings about one. No finding quotes a value."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..model.findings import Code, Finding, blocked, warning, yaml_patch
from ..model.snapshot import Snapshot
from ..psmdb.cluster import MEMBER_INFIXES
from ..psmdb.objects import dig


@dataclass(frozen=True)
class Field:
    """A field with a placeholder is neither on nor off, has no text and no number, and is not absent."""

    path: str
    value: Any = field(repr=False)
    snapshot: Snapshot = field(repr=False)

    def __getitem__(self, keys: str) -> "Field":
        return replace(self, path=f"{self.path}.{keys}".lstrip("."), value=dig(self.value, *keys.split(".")))

    def __str__(self) -> str:
        return self.path

    @property
    def entries(self) -> list["Field"]:
        """Those of a list or of a mapping."""
        if isinstance(self.value, dict):
            return [replace(self, path=f"{self.path}.{key}", value=value) for key, value in self.value.items()]
        values = self.value if isinstance(self.value, list) else []
        return [replace(self, path=f"{self.path}[{index}]", value=value) for index, value in enumerate(values)]

    @property
    def is_unresolved(self) -> bool:
        return self.snapshot.unresolved(self.value)

    @property
    def is_absent(self) -> bool:
        return self.value is None

    @property
    def is_empty(self) -> bool:
        return self.value in (None, "", [])

    @property
    def is_on(self) -> bool:
        return self.value is True

    @property
    def is_off(self) -> bool:
        return self.value is None or self.value is False

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) and not self.is_unresolved else ""

    @property
    def number(self) -> int | None:
        return self.value if type(self.value) is int else None

    def is_none_of(self, *choices: str) -> bool:
        return self.text not in ("", *choices)

    def refused(self, message: str, advice: str, patch: str = "") -> Finding:
        return blocked(Code.SettingRefused, self.snapshot.cluster.ref, message, advice, patch=patch).at(self.path)

    def ignored(self, message: str, advice: str) -> Finding:
        return warning(Code.SettingIgnored, self.snapshot.cluster.ref, message, advice).at(self.path)

    def refused_as_unsafe(self, why: str, remedy: str, flag: str) -> Iterator[Finding]:
        """Nothing, where the spec has that one of the unsafeFlags."""
        spec = spec_of(self.snapshot)
        if spec[f"unsafeFlags.{flag}"].is_off and spec["allowUnsafeConfigurations"].is_off:
            patch = yaml_patch(self.snapshot.cluster.ref, {"spec": {"unsafeFlags": {flag: True}}})
            yield self.refused(f"The operator refuses {self}: {why}.", f"{remedy}, or allow it:", patch)


Rule = Callable[[Field], Iterator[Finding]]
"""It is given the whole spec."""


def spec_of(snapshot: Snapshot) -> Field:
    return Field("", snapshot.cluster.spec, snapshot)


def replica_sets(spec: Field) -> list[Field]:
    """With the config servers."""
    config_servers = [spec["sharding.configsvrReplSet"]] if spec["sharding.enabled"].is_on else []
    declared = spec["replsets"].entries if isinstance(spec["replsets"].value, list) else []
    return [replica_set for replica_set in (*declared, *config_servers) if isinstance(replica_set.value, dict)]


def is_config_servers(replica_set: Field) -> bool:
    return replica_set.path.startswith("sharding.")


def extra_members(replica_set: Field) -> dict[str, Field]:
    """The groups that the operator runs, by their keys. It never gives the config servers an arbiter."""
    keys = [key for key in MEMBER_INFIXES if key != "arbiter" or not is_config_servers(replica_set)]
    return {key: replica_set[key] for key in keys if replica_set[key]["enabled"].is_on}


def groups_with_data(replica_set: Field) -> list[Field]:
    """The replica set's own members, and each further group but the arbiter."""
    return [replica_set, *(group for key, group in extra_members(replica_set).items() if key != "arbiter")]


def routers(spec: Field) -> list[Field]:
    mongos = spec["sharding.mongos"]
    return [mongos] if spec["sharding.enabled"].is_on and isinstance(mongos.value, dict) else []


def groups_of_pods(spec: Field) -> Iterator[Field]:
    """Each gets a StatefulSet."""
    for replica_set in replica_sets(spec):
        yield from (replica_set, *extra_members(replica_set).values())
    yield from routers(spec)
