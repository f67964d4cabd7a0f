"""Encrypts and decrypts with age (https://age-encryption.org/v1), by its native X25519 keys."""

import codecs
from collections.abc import Iterable
from typing import Any

import pyrage

from ..model.errors import GiveUp

_HEADERS = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----")


def is_recipient(value: str) -> bool:
    try:
        pyrage.x25519.Recipient.from_str(value)
    except pyrage.RecipientError:
        return False
    return True


def encrypt(content: bytes, recipients: Iterable[str]) -> bytes:
    return bytes(pyrage.encrypt(content, [pyrage.x25519.Recipient.from_str(recipient) for recipient in recipients]))


def identities_in(content: bytes) -> list[Any]:
    """A file as age-keygen writes it. No error quotes a line of it."""
    if content.startswith(_HEADERS):
        raise GiveUp("it is encrypted itself; decrypt it with age first")
    try:
        lines = [line.strip() for line in content.decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise GiveUp("it is not UTF-8 text") from None
    keys = [line for line in lines if line and not line.startswith("#")]
    if any(key.startswith("age1") for key in keys):
        raise GiveUp("it holds a recipient, which is the public key; the identity begins with AGE-SECRET-KEY-1")
    try:
        identities = [pyrage.x25519.Identity.from_str(key) for key in keys]
    except pyrage.IdentityError:
        identities = []
    if not identities:
        raise GiveUp("it must hold only whole keys that begin with AGE-SECRET-KEY-1, as age-keygen writes them")
    return identities


def decrypt(content: bytes, identities: list[Any]) -> bytes:
    # An editor may have saved an armored file.
    content = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if not content.startswith(_HEADERS):
        raise GiveUp("it is not a file that age encrypted")
    try:
        return bytes(pyrage.decrypt(content, identities))
    except (pyrage.DecryptError, OSError) as error:
        if "No matching keys" in str(error):
            raise GiveUp("it was not sealed to this identity") from None
        raise GiveUp("it is cut or changed") from None
