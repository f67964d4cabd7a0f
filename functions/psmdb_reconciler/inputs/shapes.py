"""Which objects are ours, and whether they are well formed."""

import re
import unicodedata
from collections.abc import Collection

from psmdb_reconciler.inputs.manifests import KINDS
from psmdb_reconciler.model.errors import BadInput
from psmdb_reconciler.psmdb.kinds import CLUSTER, SECRET, Kind
from psmdb_reconciler.psmdb.objects import Obj, dig, is_name, mapping, name_of, text

_KINDS = {(kind.group, kind.name): kind for kind in KINDS}
_SPELLINGS = {(kind.group, kind.name.lower()): kind.name for kind in KINDS}
VARIABLE = re.compile(r"\$[{(A-Za-z_]|\{[{%]|<[%\w]|%[({]|__[A-Z]")
_MAPPINGS = {
    SECRET: ("data", "stringData"),
    CLUSTER: ("spec", "spec.secrets", "spec.pmm", "spec.tls", "metadata.annotations"),
}


def kind_of(place: object, obj: Obj, more_kinds: Collection[Kind]) -> Kind | None:
    api_version, name = text(obj, "apiVersion"), text(obj, "kind")
    group = api_version.rpartition("/")[0]
    more = (kind for kind in more_kinds if (kind.group, kind.name) == (group, name))
    kind = _KINDS.get((group, name)) or next(more, None)
    if (name == CLUSTER.name and kind is None) or (name == SECRET.name and not api_version):
        raise BadInput(f"{place}: the {name} has a missing or wrong apiVersion")
    # Other kinds are passed over, so a slip in one of ours would hide the object.
    letters = re.sub(r"[^a-z]", "", unicodedata.normalize("NFKC", name).lower())
    if kind is None and (spelling := _SPELLINGS.get((group, letters))):
        raise BadInput(f"{place}: the kind must be spelled {spelling}")
    return kind


def check_shape(place: object, kind: Kind, obj: Obj) -> None:
    if kind not in _MAPPINGS:
        return
    if not is_name(name_of(obj)) and not (kind == SECRET and dig(obj, "metadata", "generateName")):
        raise BadInput(f"{place}: the {kind.name} has no valid metadata.name")
    if (namespace := dig(obj, "metadata", "namespace")) and not is_name(namespace):
        raise BadInput(f"{place}: the {kind.name} has an invalid metadata.namespace")
    for path in _MAPPINGS[kind]:
        if not isinstance(dig(obj, *path.split(".")), dict | None):
            raise BadInput(f"{place}: {path} of {kind.name} {name_of(obj)} is not a mapping")
    if kind == SECRET and not all(_is_secret_key(key) for path in _MAPPINGS[kind] for key in mapping(obj, path)):
        # The key is not quoted: a missing space after a colon makes a value part of its key.
        raise BadInput(f"{place}: Secret {name_of(obj)} has a key with a character other than A-Z a-z 0-9 - _ .")


def _is_secret_key(key: str) -> bool:
    return re.fullmatch(r"[-.\w]{1,253}", key, re.ASCII) is not None
