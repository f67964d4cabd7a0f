"""The temporary directory that holds the renderers' copies, within the limits of disk and of files."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from . import limits
from .failures import Failed


class Scratch:
    """Its methods raise Failed."""

    def __init__(self, top: Path) -> None:
        self._top = self._current = top
        self._kept_bytes = self._bytes = self._copies = 0

    @property
    def room(self) -> int:
        """In bytes."""
        return limits.MOST_DISK - self._kept_bytes - self._bytes

    @contextmanager
    def for_one_job(self) -> Iterator[None]:
        """Whatever is made meanwhile is deleted at the end."""
        before = self._current, self._bytes, self._copies
        with TemporaryDirectory(dir=self._top) as directory:
            self._current = Path(directory)
            try:
                yield
            finally:
                self._current, self._bytes, self._copies = before

    def _count(self, size: int) -> None:
        self._bytes += size
        self._copies += 1
        if self.room < 0:
            raise Failed(f"it needs more than the limit of {limits.MOST_DISK // limits.MIB} MiB of disk")
        if self._copies > limits.MOST_COPIES:
            raise Failed(f"it needs more than the limit of {limits.MOST_COPIES:,} files")

    def directory(self, parent: Path | None = None) -> Path:
        """It has a random name, so that no path from the input leads to it."""
        self._count(0)
        return Path(mkdtemp(dir=parent or self._current))

    def write(self, path: Path, content: str) -> None:
        self._count(len(content))
        path.write_text(content, encoding="utf-8", errors="replace")

    def copy(self, source: Path, target: Path) -> None:
        """Raises OSError too."""
        self._count(source.stat().st_size)
        shutil.copyfile(source, target)

    def copy_tree(self, source: Path, target: Path, takes: Callable[[Path], bool]) -> None:
        """A link is copied as what it leads to, which is how Helm reads it. Raises OSError too."""
        waiting = [(source, target, frozenset[str]())]
        while waiting:
            source, target, above = waiting.pop()
            if (real := os.path.realpath(source)) in above:
                raise Failed("a link in the chart leads back to a directory that holds it")
            self._count(0)
            target.mkdir()
            for path in filter(takes, source.iterdir()):
                if os.path.isdir(path):
                    waiting.append((path, target / path.name, above | {real}))
                elif os.path.isfile(path):
                    self.copy(path, target / path.name)

    def keep(self, path: Path) -> Path:
        """Moves a file to where it outlasts the job."""
        self._kept_bytes += path.stat().st_size
        return path.rename(Path(mkdtemp(dir=self._top), path.name))
