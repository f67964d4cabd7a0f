"""Generates the reference pages that must follow the code. `make docs` writes them."""

from collections.abc import Callable

from . import annotations, commands, findings, settings

PAGES: dict[str, Callable[[], str]] = {
    "commands.md": commands.page,
    "settings.md": settings.page,
    "annotations.md": annotations.page,
    "findings.md": findings.page,
}
"""By their names under docs/reference/."""
