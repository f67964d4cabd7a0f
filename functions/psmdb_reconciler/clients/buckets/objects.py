"""A bucket's objects, with the library's errors turned into reasons that quote nothing of the server's."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from obstore.exceptions import BaseError

from ...model.errors import Unreachable
from ...psmdb.buckets import Bucket
from .connection import open_store
from .relay import Allowance

Progress = Callable[[int, int], None]
"""Is told the bytes read so far, and those that are to be read."""
PIECE = 1 << 20
_PART = re.compile(r"(.*)\.pbmpart\.(\d{1,6})", re.DOTALL)
_STATUS = re.compile(r"status code: (\d{3})")
_MOST_OBJECTS = 1_000_000
_ABSENT = "psmdb-reconciler-expects-nothing-here"


class Stored(NamedTuple):
    """One of the agent's objects. It splits a very large one into parts."""

    paths: tuple[str, ...]
    size: int


@contextmanager
def _translated(allowance: Allowance | None) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        raise Unreachable(_reason(str(error), allowance)) from None


def _reason(said: str, allowance: Allowance | None) -> str:
    if allowance and allowance.is_spent:
        return "it would take more time or more bytes than a probe may"
    if status := _STATUS.search(said):
        return f"the storage refused the key ({status[1]})" if status[1] in ("401", "403") else _answered(status[1])
    if "InvalidCertificate" in said or "invalid peer certificate" in said:
        return "the storage's certificate could not be verified"
    if "No CA certificates were loaded" in said:
        return "this machine or image has no CA certificates, without which no storage can be asked"
    return "the storage gave no usable answer"


def _answered(status: str) -> str:
    return "the storage has no such bucket or object (404)" if status == "404" else f"the storage answered {status}"


class _Download(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._held = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._held:
            self._held = memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._held))
        buffer[:count], self._held = self._held[:count], self._held[count:]
        return count


class Objects:
    def __init__(self, store: Any, allowance: Allowance | None, progress: Progress) -> None:
        self._store, self._allowance, self._progress = store, allowance, progress
        self._read = self._expected = 0

    def expect(self, size: int) -> None:
        self._expected += size

    def under(self, folder: str) -> dict[str, Stored]:
        """Every object at any depth, by its path."""
        parts: dict[str, list[tuple[int, str, int]]] = defaultdict(list)
        with _translated(self._allowance):
            for page in self._store.list(folder, chunk_size=1000):
                self._check_time()
                for entry in page:
                    part = _PART.fullmatch(path := entry["path"])
                    parts[part[1] if part else path].append((int(part[2]) if part else 0, path, entry["size"]))
                if len(parts) > _MOST_OBJECTS:
                    raise Unreachable("it has more than a million objects")
        return {path: _joined(sorted(found)) for path, found in parts.items()}

    def children(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of the folders and of the objects that are directly in this one."""
        with _translated(self._allowance):
            listing = self._store.list_with_delimiter(folder or None)
        paths = listing["common_prefixes"], [entry["path"] for entry in listing["objects"]]
        folders, objects = (sorted(path.rstrip("/").rpartition("/")[2] for path in some) for some in paths)
        return folders, objects

    def small(self, path: str, most: int) -> bytes | None:
        """None for an object that does not exist."""
        with _translated(self._allowance):
            try:
                result = self._store.get(path)
            except FileNotFoundError:
                return None
            if result.meta["size"] > most:
                raise Unreachable(f"an object that describes a backup is larger than {most >> 20} MiB")
            return bytes(result.bytes())

    def check_server(self) -> None:
        """The library reads a proxy's error page as an empty listing, or as an object. A storage says what it lacks."""
        self.children(_ABSENT)
        if self.small(_ABSENT, PIECE) is not None:
            raise Unreachable("the server gives a page for any name, so it is not the storage")

    def tail(self, stored: Stored, size: int) -> bytes:
        with _translated(self._allowance):
            path = stored.paths[-1]
            end = stored.size if len(stored.paths) == 1 else self._store.head(path)["size"]
            return bytes(self._store.get_range(path, start=max(end - size, 0), end=end))

    def open(self, stored: Stored) -> io.BufferedReader:
        return io.BufferedReader(_Download(self._pieces(stored.paths)), PIECE)

    def _pieces(self, paths: Sequence[str]) -> Iterator[bytes]:
        for path in paths:
            with _translated(self._allowance):
                for piece in self._store.get(path).stream(min_chunk_size=PIECE):
                    self._check_time()
                    self._read += len(piece)
                    self._progress(self._read, max(self._expected, self._read))
                    yield piece

    def put(self, path: str, content: bytes) -> None:
        with _translated(self._allowance):
            self._store.put(path, content, use_multipart=False)

    def _check_time(self) -> None:
        if self._allowance and self._allowance.is_spent:
            raise TimeoutError


def _joined(parts: list[tuple[int, str, int]]) -> Stored:
    return Stored(tuple(path for _, path, _ in parts), sum(size for _, _, size in parts))


@contextmanager
def objects_in(bucket: Bucket, allowance: Allowance | None, progress: Progress) -> Iterator[Objects]:
    with _translated(allowance), open_store(bucket, allowance) as store:
        yield Objects(store, allowance, progress)
