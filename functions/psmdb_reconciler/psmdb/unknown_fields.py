"""Fields of a spec that we do not know, and that by their names add members or name Secrets.

Any other new field is taken to be harmless, since each release of the operator brings some.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .cluster import Cluster
from .objects import Obj, items, mapping

# Paths have no list indexes, and the config servers go by "replsets" too.
_KNOWN = re.compile(
    r"""imagePullSecrets
    | secrets\.(users|ssl|sslInternal|sslPBM|keyFile|encryptionKey|vault|ldapSecret|sse)
    | users\.passwordSecretRef
    | vault\.(tlsSecret|syncUsers\.tokenSecret)
    | backup\.storages\.(s3|minio|azure|gcs|oss)\.credentialsSecret
    | backup\.storages\.(oci|oss)\.serverSideEncryption\.secretName
    | backup\.storages\.oci\.credentials\.secretName
    | (replsets(\.(hidden|nonvoting|arbiter))?|sharding\.mongos|logcollector)\.(env|envFrom|sidecars|sidecarVolumes)
    | replsets(\.(hidden|nonvoting|arbiter))?\.(volumeSpec|sidecarPVCs)""",
    re.VERBOSE,
)
_KNOWN_GROUPS = ("replsets.hidden", "replsets.nonvoting", "replsets.arbiter", "replsets.search")
# The keys of these are the user's own words.
_FREE_FORM = re.compile(r"(?i).*(annotations|labels|selector|tags|horizons|overrides)")
_NAMES_A_SECRET = re.compile(r"(?i)[a-z0-9]*secret(s|names?|refs?|keyref)?")
_OF_MEMBERS = ("instances", "replicas", "rsConfig", "volumeSpec")
_DEEPEST = 12


class UnknownField(NamedTuple):
    name: str
    adds_members: bool
    """Otherwise the field names a Secret."""


def unknown_fields(cluster: Cluster) -> list[UnknownField]:
    return list(_within(cluster.spec, "spec", "", set()))


def _within(block: Obj, name: str, path: str, walked: set[int]) -> Iterator[UnknownField]:
    # With YAML's aliases a few lines can hold one block a billion times.
    if id(block) in walked or path.count(".") > _DEEPEST:
        return
    walked.add(id(block))
    for key, value in block.items():
        field, field_path = f"{name}.{key}", _path_of(path, str(key))
        if not _takes_effect(value) or _KNOWN.fullmatch(field_path):
            continue
        if _adds_members(field_path, value):
            yield UnknownField(field, adds_members=True)
        elif _names_a_secret(field_path, value):
            yield UnknownField(field, adds_members=False)
        elif field_path == "backup.storages":
            for storage, settings in mapping(value).items():
                yield from _within(mapping(settings), f"{field}.{storage}", field_path, walked)
        elif isinstance(value, list):
            for index, entry in enumerate(items(value)):
                yield from _within(entry, f"{field}[{index}]", field_path, walked)
        elif isinstance(value, dict) and not _FREE_FORM.fullmatch(str(key)):
            yield from _within(value, field, field_path, walked)


def _path_of(parent: str, key: str) -> str:
    path = f"{parent}.{key}" if parent else key
    return "replsets" if path == "sharding.configsvrReplSet" else path


def _takes_effect(value: object) -> bool:
    settings = mapping(value)
    return bool(value) and settings.get("enabled") is not False and settings.get("optional") is not True


def _adds_members(path: str, value: object) -> bool:
    parent, _, key = path.rpartition(".")
    if not path.startswith("replsets.") or path.startswith("replsets.search."):
        return False
    # Hidden members, non-voting members and arbiters are each declared in this way.
    is_a_group = parent == "replsets" and {"enabled", "size"} <= mapping(value).keys()
    return key in _OF_MEMBERS or (is_a_group and path not in _KNOWN_GROUPS)


def _names_a_secret(path: str, value: object) -> bool:
    parent, _, key = path.rpartition(".")
    if path == "secrets" or not isinstance(value, str | dict | list):
        return False
    return parent == "secrets" or _NAMES_A_SECRET.fullmatch(key) is not None
