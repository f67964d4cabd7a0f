"""What a text may say once its escapes and encodings are undone."""

import base64
import binascii
import html
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote_to_bytes

_DEPTH = 3
_ESCAPE = re.compile(rb"\\(?:u([0-9a-fA-F]{4})|U(000[0-9a-fA-F]{5})|x([0-9a-fA-F]{2})|([0-3][0-7]{2})|(.))", re.DOTALL)
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"f": b"\f", b"a": b"\a", b"v": b"\v"}


def readings_of(text: str) -> set[bytes]:
    readings = newest = {text.encode(errors="replace")}
    for _ in range(_DEPTH):
        newest = {decoded for reading in newest for decoded in _decodings(reading)} - readings
        readings = readings | newest
    return readings


def _decodings(text: bytes) -> Iterator[bytes]:
    yield unquote_to_bytes(text)
    yield unquote_to_bytes(text.replace(b"+", b" "))
    yield text.replace(b"'\\''", b"'").replace(b"''", b"'")
    yield (unescaped := _ESCAPE.sub(_unescape, text))
    with suppress(ValueError):
        # Through UTF-16, which joins the pairs in which JSON writes the rarer characters.
        yield unescaped.decode(errors="surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16").encode()
    with suppress(ValueError):
        yield html.unescape(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    # A run may begin with the end of another word, so each alignment is tried.
    runs, digits = re.findall(rb"[-\w+/]{4,}", text), re.findall(rb"[0-9a-fA-F]{8,}", text)
    for skipped in range(4):
        yield b"\0".join(_from_base64(run[skipped:]) for run in runs)
    for skipped in range(2):
        yield b"\0".join(binascii.unhexlify(run[skipped:][: (len(run) - skipped) // 2 * 2]) for run in digits)


def _from_base64(run: bytes) -> bytes:
    return base64.urlsafe_b64decode(run[: -1 if len(run) % 4 == 1 else None] + b"==")


def _unescape(escape: re.Match[bytes]) -> bytes:
    if code_point := escape[1] or escape[2]:
        return chr(int(code_point, 16)).encode(errors="surrogatepass")
    if escape[3] or escape[4]:
        return bytes([int(escape[3], 16) if escape[3] else int(escape[4], 8)])
    return _LETTERS.get(escape[5], escape[5])
