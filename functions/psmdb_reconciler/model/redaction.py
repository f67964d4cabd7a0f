"""Passing on another program's message, which may quote a secret value in any encoding."""

import base64
import json
import re
from collections.abc import Collection, Iterable

from psmdb_reconciler.model.decodings import readings_of
from psmdb_reconciler.model.errors import GiveUp
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.references import watched_secrets
from psmdb_reconciler.psmdb.users import ESCAPED_SUFFIX, SEARCH, SYSTEM_USERS
from psmdb_reconciler.suppliers.supplier import Supplier

REDACTED = "[redacted]"
WITHHELD = "(its message is withheld, since it may quote a secret value)"
_MAX_READ = 2000
_MAX_SHOWN = 400
# The start of a value, or this much from anywhere in it, gives it away, as when a message was cut short.
_START, _FRAGMENT = 8, 12
# A longer value is a file, of which a message may share a host name or a path.
_LONGEST_PASSWORD = 200
# A shorter value counts only as a word of its own, since it is part of many.
_SHORT = 6
_PUBLIC_VALUES = {user.default_name.encode() for user in (*SYSTEM_USERS, SEARCH)}
_NAMES = r"password|passwd|pwd|token(?!:\s)|_token|_key|apikey|(?:\bsig|signature|credential)(?==)"
_NAMED = rf"""(?i)((?:{_NAMES})\\*["']?\s*(?:=|:(?!\s[a-z]+\s[a-z]))\s*)"""
_SHAPES = [
    (re.compile(pattern, re.DOTALL), replacement)
    for pattern, replacement in (
        (r"-----BEGIN.*?(-----END[ A-Z]*-----|$)", REDACTED),
        (r"""\{\s*\\*["'].*(\}|$)|\bmap\[.*(\]|$)""", REDACTED),
        (r"\b(?:(?:0x)?[0-9a-fA-F]{1,3}(?:, ?| )){4,}(?:0x)?[0-9a-fA-F]{1,3}\b", REDACTED),
        (r"(?<=://)\S+(?=@)", REDACTED),
        (_NAMED + r"""(?:(\\*["']).*?(?<!\\)\2(?=[\s,;)\]}]|$)|\S+)""", r"\1" + REDACTED),
    )
]
_RUN = re.compile(r"[A-Za-z0-9+/]{16,}=*|[A-Za-z0-9+/]{8,}==+")
_QUOTED = re.compile(r"""(?<!\w)(["'`])(.+?)(?<!\\)\1(?!\w)""", re.DOTALL)
_WORD = re.compile(r"[^\s\x00-\x1f]+")
_PLAIN = re.compile(r"([A-Z]+|[A-Z]?[a-z]+)([A-Z][a-z]{2,}|[A-Z]{2,4}$)*('[a-z]{1,2})?|[A-Z]+(_[A-Z]+)+|.{0,3}")


def quote(snapshot: Snapshot, message: str, supplier: Supplier | None = None, *, outdated: bool = False) -> str:
    """The message, without the values of any Secret of this cluster. An outdated one may quote their former values."""
    try:
        secrets = [secret for name in watched_secrets(snapshot.cluster) if (secret := snapshot.secret(name))]
    except GiveUp:
        return WITHHELD
    entries = (entry for secret in secrets for entry in secret.data.items())
    values = [value for key, value in entries if not key.endswith((".crt", ESCAPED_SUFFIX))]
    public = supplier and json.dumps([supplier.spec, supplier.ref, snapshot.cluster.namespace], ensure_ascii=False)
    return redact(message, values, public or ("" if outdated else None))


def redact(message: str, values: Iterable[bytes], public: str | None = None) -> str:
    """With `public`, the message may hold values that we have never seen: only plain words, and these, stay."""
    known = {stripped for value in values if len(stripped := value.strip()) > 1} - _PUBLIC_VALUES
    if len(message) > _MAX_READ:
        message = message[:_MAX_READ].rpartition(" ")[0]
    for value in sorted(known, key=len, reverse=True):
        if len(value) >= _SHORT:
            message = message.replace(value.decode(errors="replace"), REDACTED)
    if _reveals(message, known):
        # A value with a space spans words, and blanking one of them would leave the others.
        if _reveals(message, [value for value in known if re.search(rb"\s", value)]):
            return WITHHELD
        message = re.sub(r"\S+", lambda word: REDACTED if _reveals(word[0], known) else word[0], message)
    for shape, replacement in _SHAPES:
        message = shape.sub(replacement, message)
    message = _RUN.sub(lambda run: REDACTED if _looks_encoded(run[0]) else run[0], message)
    if public is not None:
        message = _only_plain_words(message, public)
    return WITHHELD if _reveals(message, known) else message[:_MAX_SHOWN]


def _looks_encoded(run: str) -> bool:
    """Base64 or a random password, and not a long identifier such as PerconaServerMongoDB or a path."""
    changes = len(re.findall(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])", run))
    return run.endswith("=") or changes * 5 > len(run) or re.fullmatch("[A-Z2-7]+", run) is not None


def _only_plain_words(message: str, public: str) -> str:
    def word(match: re.Match[str]) -> str:
        core = match[0].strip("\"'`()[]{}<>.,:;!?")
        return match[0] if _PLAIN.fullmatch(core) or core in public else match[0].replace(core, REDACTED)

    message = _QUOTED.sub(lambda quoted: quoted[0] if quoted[2] in public else REDACTED, message)
    return _WORD.sub(word, message)


def _reveals(text: str, values: Collection[bytes]) -> bool:
    if not values:
        return False
    literal, everything = text.encode(errors="replace"), b"\0".join(readings_of(text)).lower()
    fragments = {everything[at : at + _FRAGMENT] for at in range(len(everything))}
    for value in values:
        if len(value) < _SHORT:
            spellings = b"|".join(map(re.escape, (value, base64.b64encode(value).rstrip(b"="))))
            if re.search(rb"(?<![A-Za-z0-9])(%s)(?![A-Za-z0-9])" % spellings, literal):
                return True
        elif (value := value.lower()) in everything:
            return True
        elif len(value) <= _LONGEST_PASSWORD and b"\n" not in value:
            parts = (value[at : at + _FRAGMENT] for at in range(len(value) - _FRAGMENT + 1))
            if value[:_START] in everything or not fragments.isdisjoint(parts):
                return True
    return False
