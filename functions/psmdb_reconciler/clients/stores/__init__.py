"""One JSON object in a secret store. Each store's module has `read` and `write`."""

from importlib import import_module
from types import ModuleType

from ...model.errors import Unreachable
from ...model.settings import Settings
from ...model.stores import store_of
from ...psmdb.objects import Obj


def _client(url: str) -> tuple[ModuleType, str]:
    if (store := store_of(url)) is None:
        raise Unreachable("it names no known store")
    return import_module(f"{__name__}.{store.client}"), url.partition("://")[2]


def read(url: str, settings: Settings, version: str = "") -> tuple[Obj, str]:
    """The value, and the store's name for this version of the value."""
    client, location = _client(url)
    value, version = client.read(location, settings, version)
    if not isinstance(value, dict):
        raise Unreachable("its value is not a JSON object")
    return value, version


def write(url: str, settings: Settings, value: Obj, replaces: str) -> None:
    """Raises Reread unless `replaces` is still the current version."""
    client, location = _client(url)
    client.write(location, settings, value, replaces)
