"""Finds the product's few public parts by name, so that moving a file does not break the simulation."""

import pkgutil
from functools import cache
from importlib import import_module

import psmdb_reconciler

# These act on no live cluster, and are slow to import.
_LEFT_OUT = {"__main__", "sandbox", "demo", "bus", "watch", "run", "serve", "service", "forward", "eks", "vault"}
_SERVERS = {"embedded", "relay", "web"}


@cache
def modules():
    names = (module.name for module in pkgutil.walk_packages(psmdb_reconciler.__path__, "psmdb_reconciler."))
    return [import_module(name) for name in names if (_LEFT_OUT | _SERVERS).isdisjoint(name.split("."))]


@cache
def find(name, in_module=""):
    """The class or function of that name, from the module that defines it."""
    for module in modules():
        value = vars(module).get(name)
        if getattr(value, "__module__", None) == module.__name__ and module.__name__.endswith(in_module):
            return value
    raise LookupError(f"the product defines no {name}")
