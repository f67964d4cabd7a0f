"""The objects of one namespace, as checks read them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from psmdb_reconciler.model.secret_index import SecretIndex
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.kinds import CLUSTER, Kind
from psmdb_reconciler.psmdb.objects import Obj, mapping, name_of
from psmdb_reconciler.psmdb.references import named_secrets
from psmdb_reconciler.psmdb.secret import Secret


class Source(ABC):
    """The narrow reads are taken from whole listings here. A source that has a cheaper way replaces them."""

    namespace: str
    live: bool
    complete: bool
    """Whether an object that is not here is really absent."""

    @abstractmethod
    def secret(self, name: str) -> Secret | None: ...

    @abstractmethod
    def objects(self, kind: Kind) -> list[Obj]: ...

    @abstractmethod
    def get(self, kind: Kind, name: str) -> Obj | None: ...

    @cached_property
    def clusters(self) -> dict[str, Cluster]:
        return {name_of(obj): Cluster(obj) for obj in self.objects(CLUSTER)}

    def cluster(self, name: str) -> Cluster | None:
        return self.clusters.get(name)

    @cached_property
    def index(self) -> SecretIndex:
        return SecretIndex((name, named_secrets(cluster)) for name, cluster in self.clusters.items())

    def naming(self, secret_name: str) -> Sequence[str]:
        """Every cluster that names this Secret, and perhaps others."""
        return self.index.naming(secret_name)

    def labelled(self, kind: Kind, key: str, value: str | None = None) -> list[Obj]:
        return with_label(self.objects(kind), key, value)


def with_label(objects: list[Obj], key: str, value: str | None) -> list[Obj]:
    """With no value, any will do."""
    labelled = ((obj, mapping(obj, "metadata", "labels")) for obj in objects)
    return [obj for obj, labels in labelled if key in labels and value in (None, labels[key])]
