"""One file for each function: its checks, in order. A process imports only the functions that it runs."""

from importlib import import_module

from ..model.checks import Function
from ..model.settings import FUNCTION_NAMES


def load_functions(*names: str) -> list[Function]:
    """With no name, all of them."""
    modules = {name: import_module(f"{__name__}.{name.replace('-', '_')}") for name in names or FUNCTION_NAMES}
    return [Function(name, module.CHECKS) for name, module in modules.items()]


def only_checks(*ids: str) -> list[Function]:
    """For a command that needs only these. Each stays in its function, whose state it reads."""
    narrowed = (
        Function(function.name, tuple(check for check in function.checks if check.id in ids))
        for function in load_functions()
    )
    return [function for function in narrowed if function.checks]
