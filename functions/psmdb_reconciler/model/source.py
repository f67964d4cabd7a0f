"""The objects of one namespace, as checks read them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, POD, Kind
from ..psmdb.objects import MANAGED_BY, OPERATOR, Obj, mapping, name_of, text
from ..psmdb.placeholders import has_placeholder, may_become
from ..psmdb.readers import ClientPod, client_pods
from ..psmdb.references import named_secrets
from ..psmdb.secret import Secret
from ..suppliers import OFFLINE_SUPPLIER_KINDS, OPTIONAL_SUPPLIER_KINDS, SUPPLIER_KINDS, parse_suppliers
from ..suppliers.supplier import Supplier
from .errors import GiveUp
from .secret_index import SecretIndex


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

    def client_pods(self) -> list[ClientPod]:
        """The pods that are not the operator's."""
        return client_pods(pod for pod in self.objects(POD) if text(pod, "metadata", "labels", MANAGED_BY) != OPERATOR)


def with_label(objects: list[Obj], key: str, value: str | None) -> list[Obj]:
    """With no value, any will do."""
    labelled = ((obj, mapping(obj, "metadata", "labels")) for obj in objects)
    return [obj for obj, labels in labelled if key in labels and value in (None, labels[key])]


class _Listing(NamedTuple):
    by_target: dict[str, Supplier]
    refusals: dict[Kind, GiveUp]


class SupplierIndex:
    """The suppliers of one namespace, by the Secret that each writes."""

    def __init__(self, objects: Callable[[Kind], list[Obj]], namespace: str, *, live: bool) -> None:
        self._objects, self._namespace, self._live = objects, namespace, live

    def _list(self, kinds: Iterable[Kind]) -> _Listing:
        found, refusals = [], {}
        for kind in kinds:
            try:
                found += [supplier for obj in self._objects(kind) for supplier in parse_suppliers(kind, obj)]
            except GiveUp as error:
                refusals[kind] = error
        here = (supplier for supplier in found if supplier.writes_in(self._namespace))
        # Where two target one Secret, the one that creates it wins.
        creators_last = sorted(here, key=lambda supplier: supplier.creates)
        return _Listing({supplier.target: supplier for supplier in creators_last}, refusals)

    @cached_property
    def _watched(self) -> _Listing:
        return self._list(SUPPLIER_KINDS)

    @cached_property
    def _others(self) -> _Listing:
        return self._list((*(() if self._live else OFFLINE_SUPPLIER_KINDS), *OPTIONAL_SUPPLIER_KINDS))

    def of(self, secret_name: str) -> Supplier | None:
        """Raises where none was found and a watched kind could not be read."""
        supplier = self._watched.by_target.get(secret_name)
        if supplier is None or not supplier.creates:
            supplier = self._others.by_target.get(secret_name, supplier)
        if supplier is None and self._watched.refusals:
            raise next(iter(self._watched.refusals.values())).with_traceback(None)
        return supplier

    @property
    def unread(self) -> dict[Kind, GiveUp]:
        """The optional kinds that are installed, and that we may not list."""
        return self._others.refusals

    def all(self) -> list[Supplier]:
        return [*self._watched.by_target.values(), *self._others.by_target.values()]

    def perhaps_of(self, secret_name: str) -> list[Supplier]:
        """Those whose target is encrypted or holds a variable, and may turn out to be this Secret."""
        return [supplier for supplier in self._unresolved if may_become(supplier.target, secret_name)]

    @cached_property
    def _unresolved(self) -> list[Supplier]:
        return [supplier for supplier in self.all() if has_placeholder(supplier.target)]
