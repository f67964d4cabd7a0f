"""Reads one JSON object from a secret store. Each store's module has `read(location, settings)`."""

from importlib import import_module

from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.settings import Settings
from psmdb_reconciler.model.stores import store_of
from psmdb_reconciler.psmdb.objects import Obj


def read(url: str, settings: Settings) -> tuple[Obj, str]:
    """The value, and the store's name for this version of it."""
    if (store := store_of(url)) is None:
        raise Unreachable("it names no known store")
    value, version = import_module(f"{__name__}.{store.client}").read(url.partition("://")[2], settings)
    if not isinstance(value, dict):
        raise Unreachable("its value is not a JSON object")
    return value, version
