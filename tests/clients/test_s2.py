"""Each element of the S2 format, put together by hand. tests/pods reads what the real agent writes."""

import io
import random

import pytest

from psmdb_reconciler.clients.buckets.s2 import blocks
from tests.support.archives import s2_frame

ABC = b"\x08abc"
ELEMENTS = {
    "a literal": (ABC, b"abc"),
    "a long literal": (b"\xf4\x2b\x01" + b"x" * 300, b"x" * 300),
    "a short copy that overlaps itself": (ABC + b"\x05\x03", b"abcabcab"),
    "a copy with two bytes of offset": (ABC + b"\x06\x03\x00", b"abcab"),
    "a copy with four": (ABC + b"\x07\x02\x00\x00\x00", b"abcbc"),
    "a repeat of the last offset": (ABC + b"\x02\x03\x00" + b"\x01\x00", b"abcabcab"),
    "a repeat with a byte of length": (ABC + b"\x02\x01\x00" + b"\x15\x00\x02", b"abc" + b"c" * 11),
    "with two": (ABC + b"\x02\x01\x00" + b"\x19\x00\x01\x00", b"abc" + b"c" * 262),
    "with three": (ABC + b"\x02\x01\x00" + b"\x1d\x00\x01\x00\x00", b"abc" + b"c" * 65542),
}


def stream_of(elements, plain):
    size, prefix = len(plain), b""
    while size >= 0x80:
        size, prefix = size >> 7, prefix + bytes([size & 0x7F | 0x80])
    return b"\xff\x06\x00\x00S2sTwO" + s2_frame(prefix + bytes([size]) + elements, plain) + b"\xfe\x01\x00\x00\x00"


@pytest.mark.parametrize("case", ELEMENTS)
def test_an_element(case):
    assert list(blocks(io.BytesIO(stream_of(*ELEMENTS[case])))) == [ELEMENTS[case][1]]


def test_a_changed_stream_is_refused_or_reads_the_same():
    chance, refused = random.Random(2), 0
    for elements, plain in list(ELEMENTS.values()) * 100:
        stream = bytearray(stream_of(elements, plain))
        stream[chance.randrange(11, len(stream) - 5)] ^= 1 << chance.randrange(8)
        try:
            assert list(blocks(io.BytesIO(stream))) == [plain]
        except ValueError:
            refused += 1
    assert refused > 850
