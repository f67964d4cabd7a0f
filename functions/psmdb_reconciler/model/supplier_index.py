"""The suppliers of one namespace, by the Secret that each writes."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from psmdb_reconciler.model.errors import GiveUp
from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.psmdb.objects import Obj
from psmdb_reconciler.psmdb.placeholders import has_placeholder, may_become
from psmdb_reconciler.suppliers import OFFLINE_SUPPLIER_KINDS, OPTIONAL_SUPPLIER_KINDS, SUPPLIER_KINDS, parse_suppliers
from psmdb_reconciler.suppliers.supplier import Supplier


class _Listing(NamedTuple):
    by_target: dict[str, Supplier]
    refusals: dict[Kind, GiveUp]


class SupplierIndex:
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
