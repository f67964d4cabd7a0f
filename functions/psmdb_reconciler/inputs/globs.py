"""Patterns for paths, as Go's libraries read them. No link to a directory is followed, and no pattern is slow."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice, product, takewhile
from pathlib import Path

from .files import Repository, walk

_MOST_CHOICES = 1000


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def _choices(pattern: str) -> Iterator[str]:
    """{a,b} stands for either."""
    pieces = re.split(r"\{([^{}]*)\}", pattern.replace("[^", "[!"))
    options = (piece.split(",") if number % 2 else [piece] for number, piece in enumerate(pieces))
    return map("".join, islice(product(*options), _MOST_CHOICES))


def matches_across_directories(path: str, pattern: str) -> bool:
    """A * also stands for a slash."""
    return any(fnmatchcase(path, choice) for choice in _choices(pattern))


def matches(path: str, pattern: str) -> bool:
    """A * stays within one name, and ** stands for any number of directories."""
    return any(_matches_names(path.split("/"), choice.split("/")) for choice in _choices(pattern))


def _matches_names(names: list[str], steps: list[str]) -> bool:
    taken = {0}
    for step in steps:
        if step == "**":
            taken = set(range(min(taken), len(names) + 1))
        else:
            taken = {count + 1 for count in taken if count < len(names) and fnmatchcase(names[count], step)}
        if not taken:
            return False
    return len(names) in taken


def files_matching(repository: Repository, directory: Path, pattern: str) -> list[Path]:
    """In lexical order, with a directory's own files before those below it."""
    steps = pattern.split("/")
    fixed = list(takewhile(lambda step: not is_glob(step) and "{" not in step, steps[:-1]))
    start, rest = directory.joinpath(*fixed), "/".join(steps[len(fixed) :])
    if not repository.holds(start):
        return []
    return [
        path
        for path in walk(start, recursive="/" in rest or "**" in rest)
        if matches(str(path.relative_to(start)), rest)
    ]
