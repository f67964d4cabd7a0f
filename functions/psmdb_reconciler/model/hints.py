"""What an event boils down to: where to look. It is never trusted for anything more."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..psmdb.kinds import BACKUP, CERTIFICATE, CLUSTER, RESTORE, SECRET, STATEFUL_SET
from ..suppliers import SUPPLIER_KINDS

WATCHED_KINDS = (CLUSTER, SECRET, STATEFUL_SET, BACKUP, RESTORE, CERTIFICATE, *SUPPLIER_KINDS)
_CLUSTERS_PER_SWEEP = 25


@dataclass(frozen=True)
class ObjectChanged:
    api_version: str
    kind: str
    namespace: str
    name: str
    clusters: tuple[str, ...] = ()
    """The clusters concerned, where the sender knows them."""


@dataclass(frozen=True)
class Sweep:
    namespace: str = ""
    clusters: tuple[str, ...] = ()


@dataclass(frozen=True)
class StoreChanged:
    provider: str
    notification: str
    keys: tuple[str, ...] = ()
    """Names in the store. Empty where the sender does not say."""

    def may_name(self, key: str) -> bool:
        """Errs towards yes: a needless refresh costs one read, a missed one up to an hour."""
        return not self.keys or any(_spellings(key) & _spellings(changed) for changed in self.keys)

    def may_end_with(self, key: str) -> bool:
        """For a key whose store may put a prefix before it."""
        endings = tuple(_spellings(key))
        changed = (spelling for name in self.keys for spelling in _spellings(name))
        return self.may_name(key) or any(spelling.endswith(endings) for spelling in changed)


def _spellings(key: str) -> set[str]:
    # An ARN may end in six random characters, and External Secrets puts a type before an Azure name.
    name = key.rpartition(":secret:")[2]
    names = {name, re.sub(r"^(secret|cert|key)/", "", name), name.partition("/secrets/")[2] or name}
    if name != key:
        names.add(re.sub(r"-\w{6}$", "", name))
    # Azure ignores case, and Doppler's name transformers change the separators.
    return {re.sub(r"[-_/]", "", spelling).lower() for spelling in names}


def sweeps_of(clusters: Mapping[str, Sequence[str]]) -> list[Sweep]:
    """A fleet in parts small enough for any function's time limit."""
    return [
        Sweep(namespace, tuple(sorted(names)[start : start + _CLUSTERS_PER_SWEEP]))
        for namespace, names in clusters.items()
        for start in range(0, len(names), _CLUSTERS_PER_SWEEP)
    ]


Hint = ObjectChanged | Sweep | StoreChanged
