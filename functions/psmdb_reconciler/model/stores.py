"""The stores that `users-source` may name. Each is one line here and one file in clients/stores/."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from .errors import Unreachable

_SEGMENT = r"(?!\.\.?(?:/|$))[\w+=.@:!-]+"


class NotInStore(Unreachable):
    """The store answered that it has no such path or version."""


class Store(NamedTuple):
    scheme: str
    shown_as: str
    location: str
    """What may follow the scheme, as a regular expression."""
    client: str


STORES = (
    Store("aws-secretsmanager", "ID", rf"/?{_SEGMENT}(/{_SEGMENT})*", "aws_secrets_manager"),
    Store("vault", "MOUNT/PATH", rf"{_SEGMENT}(/{_SEGMENT})+", "vault"),
)


def store_of(url: str) -> Store | None:
    return next((store for store in STORES if re.fullmatch(f"{store.scheme}://{store.location}", url, re.ASCII)), None)


def is_allowed(url: str, patterns: Iterable[str], namespace: str) -> bool:
    return any(fnmatchcase(url, pattern.replace("{namespace}", namespace)) for pattern in patterns)
