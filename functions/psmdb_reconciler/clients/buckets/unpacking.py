"""An object's bytes before the agent compressed them, and the BSON documents in them, a piece at a time."""

import gzip
import io
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import bson
import lz4.frame
from bson.errors import BSONError

from ...psmdb.objects import Obj
from . import s2
from .objects import PIECE

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = {"gzip": ".gz", "pgzip": ".gz", "lz4": ".lz4", "snappy": ".snappy", "s2": ".s2", "zstd": ".zst", "none": ""}
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".lz4": lz4.frame.open, ".zst": zstd.open, "": lambda stream: stream}
_LENGTH = struct.Struct("<i")
# An oplog entry may be a little larger than the largest document.
_LARGEST_DOCUMENT = 17 << 20
_LENIENT: Any = bson.CodecOptions(
    unicode_decode_error_handler="replace", datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
)


class Corrupt(Exception):
    """The object was downloaded, and is not what the agent wrote."""


def unpacked(stream: io.BufferedReader, suffix: str) -> Iterator[bytes]:
    """Each compression but "none" has a checksum of its own, which is verified on the way."""
    try:
        if suffix in _OPENERS:
            yield from iter(partial(_OPENERS[suffix](stream).read, PIECE), b"")
        else:
            yield from s2.blocks(stream)
    except (EOFError, OSError, RuntimeError, ValueError, zlib.error, zstd.ZstdError):
        raise Corrupt from None


def documents(pieces: Iterable[bytes], containing: bytes = b"") -> Iterator[Obj]:
    """Every document's length is checked, and only those that have these bytes are decoded."""
    held = b""
    for piece in pieces:
        held, start = held + piece, 0
        while start + _LENGTH.size <= len(held):
            (length,) = _LENGTH.unpack_from(held, start)
            if not 5 <= length <= _LARGEST_DOCUMENT:
                raise Corrupt
            if (end := start + length) > len(held):
                break
            if held.find(containing, start, end) >= 0:
                yield _decoded(held[start:end])
            start = end
        held = held[start:]
    if held:
        raise Corrupt


def _decoded(document: bytes) -> Obj:
    try:
        return dict(bson.decode(document, _LENIENT))
    except (BSONError, RecursionError):
        raise Corrupt from None
