"""The functions by name. Each is imported only by the process that runs it."""

from importlib import import_module
from typing import TYPE_CHECKING

from psmdb_reconciler.model.settings import FUNCTION_NAMES

if TYPE_CHECKING:
    from psmdb_reconciler.model.decision import Function


def load_functions(*names: str) -> "list[Function]":
    modules = (f"{__name__}.{name.replace('-', '_')}" for name in names or FUNCTION_NAMES)
    return [import_module(module).FUNCTION for module in modules]
