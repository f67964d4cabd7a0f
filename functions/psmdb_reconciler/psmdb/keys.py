"""The encryption key and the keyfile, as mongod reads them."""

import base64
import re
from contextlib import suppress

import yaml

from .cluster import Cluster, ReplicaSet
from .objects import dig, text

ENCRYPTION_KEY = "encryption-key"
KEYFILE_KEY = "mongodb-key"
_KEY_BYTES = 32
_LONGEST_KEYFILE = 65536


def encrypted_replica_sets(cluster: Cluster) -> list[ReplicaSet]:
    """The replica sets whose data only the key Secret opens."""
    return list(filter(_uses_the_key, cluster.replica_sets))


def uses_vault(replica_set: ReplicaSet) -> bool:
    return dig(replica_set.configuration, "security", "vault") is not None


def _uses_the_key(replica_set: ReplicaSet) -> bool:
    configured = text(replica_set.configuration, "security", "enableEncryption").lower()
    if uses_vault(replica_set):
        return False
    if configured:
        return configured not in ("false", "no", "off", "n")
    return text(replica_set.spec, "storage", "engine") != "inMemory"


def key_bytes(value: bytes) -> bytes | None:
    """None where mongod would refuse the value. mongod reads the first word, which is the key or the key in base64."""
    word = next(iter(value.split()), b"")
    if len(word) == _KEY_BYTES:
        return word
    with suppress(ValueError):
        if len(key := base64.b64decode(word, validate=True)) == _KEY_BYTES:
            return key
    return None


def keyfile_fault(value: bytes) -> str:
    """A keyfile is YAML: one key, or a list of them."""
    try:
        loaded = yaml.load(value[:_LONGEST_KEYFILE], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return "is neither one key nor a YAML list of keys"
    keys = loaded if isinstance(loaded, list) else [loaded]
    for key in keys:
        if not isinstance(key, str):
            return "is neither one key nor a YAML list of keys" if key else "is empty"
        if re.search(r"[^A-Za-z0-9+/=\s]", key, re.ASCII):
            return "holds a character that is not base64"
        if not 6 <= len("".join(key.split())) <= 1024:
            return "is not 6 to 1024 characters long"
    return "" if keys else "is empty"
