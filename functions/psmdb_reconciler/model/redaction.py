"""Passing on another program's message. It may quote a secret value, so only text that we knew beforehand is shown."""

from collections.abc import Iterable, Iterator
from functools import cache

from ..gate.policy import NAME, denial_phrases
from ..psmdb.backups import lease_name
from ..psmdb.references import watched_secrets
from ..psmdb.storage import storages
from ..psmdb.users import CORE_KEYS
from ..suppliers.supplier import Supplier
from .known_phrases import PHRASES
from .snapshot import Snapshot

WITHHELD = "[withheld]"
_MAX_WORDS = 300
_MAX_SHOWN = 600
_PUNCTUATION = "\\\"'():,.;"
_MADE_BY_THE_OPERATOR = ("ca-cert", "ssl", "ssl-internal", "pbm")
_Phrase = tuple[str, ...]


def quote(snapshot: Snapshot, message: str, supplier: Supplier | None = None) -> str:
    """The finding that shows this should carry a command that prints the whole message."""
    return redact(message, _public_names(snapshot, supplier))


def redact(message: str, names: Iterable[str] = ()) -> str:
    """Known phrases and these names stay. Each run of other words becomes one mark."""
    written = message.split(maxsplit=_MAX_WORDS)
    words = _bare(written)
    known = [False] * len(words)
    for phrase in (*_phrases(), *map(_phrase, names)):
        if phrase and phrase[0] in words:
            for start in range(len(words)):
                if words[start : start + len(phrase)] == phrase:
                    known[start : start + len(phrase)] = [True] * len(phrase)
    shown: list[str] = []
    for word, is_known in zip(written, known, strict=True):
        if is_known:
            shown.append(word)
        elif shown[-1:] != [WITHHELD]:
            shown.append(WITHHELD)
    return " ".join(shown)[:_MAX_SHOWN]


def _bare(words: Iterable[str]) -> _Phrase:
    return tuple(word.strip(_PUNCTUATION) for word in words)


def _phrase(wording: str) -> _Phrase:
    return _bare(wording.strip(f"{_PUNCTUATION} ").split())


@cache
def _phrases() -> list[_Phrase]:
    return [_phrase(wording) for wording in (*PHRASES, *denial_phrases(), NAME)]


def _public_names(snapshot: Snapshot, supplier: Supplier | None) -> Iterator[str]:
    """Whoever may read the cluster or the supplier may read these."""
    cluster = snapshot.cluster
    secrets = [*watched_secrets(cluster), *(f"{cluster.name}-{suffix}" for suffix in _MADE_BY_THE_OPERATOR)]
    for name in (cluster.name, *secrets):
        yield from (name, f"{cluster.namespace}/{name}", f'secrets "{name}"', f'Secret "{name}"')
    yield from (cluster.namespace, lease_name(cluster.name), *CORE_KEYS)
    yield from (shard.name for shard in cluster.shards)
    yield from (storage.name for storage in storages(cluster))
    if supplier:
        yield from (supplier.name, supplier.target, *(supplier.declared_keys or ()))
