"""The bounds of a repository, whose files may come from a stranger's pull request."""

import os
from functools import cache
from pathlib import Path

from psmdb_reconciler.inputs.documents import BadInput

_GIT = ".git"


class Repository:
    """The files under one directory, without Git's own and without what a link brings in from elsewhere."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._prefix = os.path.join(top, "")
        self._real_directory = cache(os.path.realpath)

    @property
    def has_git(self) -> bool:
        return (self.top / _GIT).exists()

    def is_above(self, path: Path) -> bool:
        return os.path.join(path, "").startswith(self._prefix)

    def holds(self, path: Path) -> bool:
        """Judges by where the path really leads, however it is spelt. The path need not exist."""
        parent, name = os.path.split(path)
        try:
            if name == os.pardir or os.path.islink(path):
                real = os.path.realpath(path)
            else:
                real = os.path.join(self._real_directory(parent), name)
        except ValueError:
            return False
        real = os.path.join(real, "")
        # macOS opens .GIT as .git.
        return real.startswith(self._prefix) and _GIT not in real.removeprefix(self._prefix).casefold().split(os.sep)

    def has_file(self, path: Path) -> bool:
        return self.holds(path) and os.path.isfile(path)


def repository_of(directory: Path) -> Repository:
    """Without Git, the working directory stands for the repository's top, or else the directory itself."""
    for above in (directory, *directory.parents):
        if (above / _GIT).exists():
            return Repository(above)
    return Repository(Path.cwd() if directory.is_relative_to(Path.cwd()) else directory)


def named_path(name: str | Path) -> Path:
    """A path from the command line. A pull request may have put a link in its place."""
    path = Path(os.path.abspath(name))
    for above in path.parents:
        if (above / _GIT).exists() and not Repository(above.resolve()).holds(path):
            raise BadInput(f"{name}: it leads out of the repository; name its target if you mean that")
    return path
