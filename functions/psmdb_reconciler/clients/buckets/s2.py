"""Reads S2, the agent's default for oplog chunks, and Snappy, of which it is a superset. No Python library reads S2.

The format is described at https://github.com/klauspost/compress/tree/master/s2.
"""

import io
from collections.abc import Iterator

from fastcrc import crc32

_MAGIC = (b"S2sTwO", b"sNaPpY")
_COMPRESSED, _PLAIN, _FIRST_SKIPPABLE, _IDENTIFIER = 0x00, 0x01, 0x80, 0xFF
_LARGEST_BLOCK = 4 << 20
# By a repeat's length code: the bytes that follow, and what is added to their value.
_LONG_REPEATS = {5: (1, 4), 6: (2, 1 << 8), 7: (3, 1 << 16)}


def blocks(stream: io.BufferedIOBase) -> Iterator[bytes]:
    """Raises ValueError for a stream that is cut, or that fails its checksums."""
    is_identified = False
    while header := stream.read(4):
        kind, length = header[0], int.from_bytes(header[1:], "little")
        body = stream.read(length)
        if len(header) < 4 or len(body) < length:
            raise ValueError("cut")
        if kind == _IDENTIFIER and body in _MAGIC:
            is_identified = True
        elif kind in (_COMPRESSED, _PLAIN) and is_identified:
            block = _decoded(body[4:]) if kind == _COMPRESSED else body[4:]
            if _masked_checksum(block) != int.from_bytes(body[:4], "little"):
                raise ValueError("wrong checksum")
            yield block
        elif not (is_identified and _FIRST_SKIPPABLE <= kind < _IDENTIFIER):
            raise ValueError("unknown chunk")


def _masked_checksum(block: bytes) -> int:
    value = crc32.iscsi(block)
    return ((value >> 15 | value << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _decoded(source: bytes) -> bytes:
    try:
        size, position = _leading_number(source)
        return _expanded(source, position, min(size, _LARGEST_BLOCK))
    except IndexError:
        raise ValueError("cut block") from None


def _leading_number(source: bytes) -> tuple[int, int]:
    number = 0
    for position in range(5):
        number |= (source[position] & 0x7F) << 7 * position
        if source[position] < 0x80:
            break
    return number, position + 1


def _expanded(source: bytes, position: int, size: int) -> bytes:
    """Each element is either literal bytes, or a copy of what lies `offset` bytes back."""
    output, offset, end = bytearray(), 0, len(source)
    while position < end:
        tag = source[position]
        kind, code = tag & 3, tag >> 2
        position += 1
        if kind == 0:
            if code >= 60:
                width = code - 59
                code = int.from_bytes(source[position : position + width], "little")
                position += width
            output += source[position : position + code + 1]
            position += code + 1
            continue
        if kind == 1:
            length, given = code & 7, (tag & 0xE0) << 3 | source[position]
            position += 1
            if given:
                offset = given
            elif length in _LONG_REPEATS:
                width, base = _LONG_REPEATS[length]
                length = base + int.from_bytes(source[position : position + width], "little")
                position += width
            length += 4
        else:
            width = 2 if kind == 2 else 4
            length, offset = code + 1, int.from_bytes(source[position : position + width], "little")
            position += width
        start = len(output) - offset
        if not offset or start < 0 or len(output) + length > size:
            raise ValueError("impossible copy")
        if offset >= length:
            output += output[start : start + length]
        else:
            output += (output[start:] * (length // offset + 1))[:length]
    if len(output) != size:
        raise ValueError("wrong size")
    return bytes(output)
