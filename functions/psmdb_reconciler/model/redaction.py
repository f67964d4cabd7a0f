"""Passing on another program's message, which may quote a secret value in any encoding."""

import base64
import binascii
import html
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from psmdb_reconciler.model.errors import GiveUp
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.psmdb.users import SYSTEM_USERS, TWIN

REDACTED = "[redacted]"
WITHHELD = "(its message is withheld, since it may quote a secret value)"
_MAX_READ = 2000
_MAX_SHOWN = 400
_DECODINGS_DEEP = 3
# This much of a value gives it away, as when a message was cut short. A shorter one must show whole.
_FRAGMENT = 12
# A shorter value counts only as a word of its own, since it is part of many.
_SHORT = 6
_PUBLIC_VALUES = {user.default_name.encode() for user in SYSTEM_USERS}
_VALUE = r"""(?:(\\*["']).*?(?<!\\)\2(?=[\s,;)\]}]|$)|\S+)"""
# A value that was never delivered is unknown to us, so whatever is shaped like one goes too.
_SHAPES = [
    (re.compile(pattern, re.DOTALL), replacement)
    for pattern, replacement in (
        (r"-----BEGIN.*?(-----END[ A-Z]*-----|$)", REDACTED),
        (r"""\{\s*\\*["'].*(\}|$)|\bmap\[.*(\]|$)|\[\d+( \d+){3,}\]?""", REDACTED),
        (r"(?<=://)\S+(?=@)", REDACTED),
        (
            r"""(?i)((?:password|passwd|pwd|(?:api|access|private)_?key|token(?=\S*=))\\*["']?\s*=\s*)""" + _VALUE,
            r"\1" + REDACTED,
        ),
        (
            r"""((?:_PASSWORD|_TOKEN|_KEY|(?i:password|pwd)(?=\\*["']?:\s*\\*["']))\\*["']?:\s*)""" + _VALUE,
            r"\1" + REDACTED,
        ),
    )
]
_RUN = re.compile(rb"[-\w+/]{4,}")
_ESCAPE = re.compile(rb"\\(?:u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"f": b"\f", b"a": b"\a", b"v": b"\v"}


def quote(snapshot: Snapshot, message: str) -> str:
    """The message, without the values of any Secret of this cluster."""
    try:
        secrets = [secret for name in watched_secrets(snapshot.cluster) if (secret := snapshot.secret(name))]
    except GiveUp:
        return WITHHELD
    entries = (entry for secret in secrets for entry in secret.data.items())
    return redact(message, (value for key, value in entries if not key.endswith((".crt", TWIN))))


def redact(message: str, values: Iterable[bytes]) -> str:
    known = {stripped for value in values if (stripped := value.strip())} - _PUBLIC_VALUES
    if len(message) > _MAX_READ:
        message = message[:_MAX_READ].rpartition(" ")[0]
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= _SHORT:
            message = message.replace(value.decode(errors="replace"), REDACTED)
    for shape, replacement in _SHAPES:
        message = shape.sub(replacement, message)
    message = re.sub(r"[A-Za-z0-9+/]{16,}={0,2}", lambda run: REDACTED if _looks_encoded(run[0]) else run[0], message)
    if _reveals(message, known):
        words = re.split(r"(\s+)", message)
        if any(re.search(rb"\s", value) and _reveals(message, [value]) for value in known):
            # It may span words, and blanking one of them would leave the others.
            return WITHHELD
        message = "".join(REDACTED if _reveals(word, known) else word for word in words)
    return WITHHELD if _reveals(message, known) else message[:_MAX_SHOWN]


def _looks_encoded(run: str) -> bool:
    """Base64 or a random password, and not a long identifier such as PerconaServerMongoDB or a path."""
    changes = len(re.findall(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])", run))
    return run.endswith("=") or changes * 5 > len(run)


def _reveals(text: str, values: Iterable[bytes]) -> bool:
    readings = newest = {text.encode(errors="replace")}
    for _ in range(_DECODINGS_DEEP):
        newest = {decoded for reading in newest for decoded in _decodings(reading)} - readings
        readings = readings | newest
    everything = b"\0".join(readings)
    fragments = {everything[at : at + _FRAGMENT] for at in range(len(everything))}
    for value in values:
        if len(value) < _SHORT:
            if re.search(rb"(?<![A-Za-z0-9])%s(?![A-Za-z0-9])" % re.escape(value), everything):
                return True
        elif value in everything or any(
            value[at : at + _FRAGMENT] in fragments for at in range(min(len(value), _MAX_READ * 2) - _FRAGMENT + 1)
        ):
            return True
    return False


def _decodings(text: bytes) -> Iterator[bytes]:
    yield unquote_to_bytes(text)
    yield unquote_to_bytes(text.replace(b"+", b" "))
    yield html.unescape(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    yield text.replace(b"''", b"'").replace(b"'\\''", b"'")
    with suppress(ValueError):
        # Through UTF-16, which joins the pairs in which JSON writes the rarer characters.
        unescaped = _ESCAPE.sub(_unescape, text)
        yield unescaped
        yield unescaped.decode(errors="surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16").encode()
    runs = _RUN.findall(text)
    # A run may begin with the end of another word, so each alignment is tried.
    for skipped in range(4):
        yield b"\0".join(_from_base64(run[skipped:]) for run in runs)
    for skipped in range(2):
        digits = (run[skipped:] for run in re.findall(rb"[0-9a-fA-F]{8,}", text))
        yield b"\0".join(binascii.unhexlify(run[: len(run) // 2 * 2]) for run in digits)


def _from_base64(run: bytes) -> bytes:
    return base64.urlsafe_b64decode(run[: -1 if len(run) % 4 == 1 else None] + b"==")


def _unescape(escape: re.Match[bytes]) -> bytes:
    if code_point := escape[1] or escape[2]:
        return chr(int(code_point, 16)).encode(errors="surrogatepass")
    return bytes([int(escape[3], 16)]) if escape[3] else _LETTERS.get(escape[4], escape[4])
