"""Who wrote each field of an object, and when, as metadata.managedFields tells it."""

from typing import NamedTuple

from tests.simulation.world.patches import dig, merged, with_value

_MAP = object()
_TRACKED_METADATA = ("labels", "annotations", "ownerReferences")


class Manager(NamedTuple):
    name: str
    operation: str = "Update"
    subresource: str = ""


class Owned(NamedTuple):
    paths: frozenset
    time: str


def _fields(value, path, found):
    for key, inner in value.items():
        if isinstance(inner, dict):
            found[(*path, key)] = _MAP
            _fields(inner, (*path, key), found)
        else:
            found[(*path, key)] = inner
    return found


def fields_of(obj):
    """Each path with its value. A list counts as one value."""
    body = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "metadata")}
    metadata = {key: value for key, value in obj.get("metadata", {}).items() if key in _TRACKED_METADATA}
    return _fields(metadata, ("metadata",), _fields(body, (), {}))


def _leaves(obj):
    return frozenset(path for path, value in fields_of(obj).items() if value is not _MAP)


def after_write(owners, manager, before, after, now, applied=None):
    """Whoever changes a value becomes its only manager. An apply also shares the values that it repeats."""
    old, new = fields_of(before), fields_of(after)
    changed = {path for path, value in new.items() if path not in old or old[path] != value}
    taken = changed | (old.keys() - new.keys())
    result = {other: Owned(owned.paths - taken, owned.time) for other, owned in owners.items()}
    own = result.get(manager, Owned(frozenset(), now))
    if applied is not None:
        result[manager] = Owned(_leaves(applied), now if taken else own.time)
    elif changed:
        result[manager] = Owned(own.paths | changed, now)
    return {other: owned for other, owned in result.items() if owned.paths}


def applied_over(current, manifest, owners, manager):
    """A forced server-side apply. It removes what this manager alone had, and no longer names."""
    others = {path for other, owned in owners.items() if other != manager for path in owned.paths}
    dropped = owners[manager].paths - _leaves(manifest) - others if manager in owners else ()
    for path in dropped:
        if not isinstance(dig(current, *path), dict | None):
            current = with_value(current, path, None)
    return merged(current, manifest)


def rendered(owners, api_version):
    entries = []
    for manager, owned in owners.items():
        tree = {}
        for path in sorted(owned.paths, key=lambda path: (-len(path), path)):
            node = tree
            for part in path:
                node = node.setdefault(f"f:{part}", {})
            if node:
                node["."] = {}
        entry = {"manager": manager.name, "operation": manager.operation, "apiVersion": api_version, "time": owned.time}
        if manager.subresource:
            entry["subresource"] = manager.subresource
        entries.append(entry | {"fieldsType": "FieldsV1", "fieldsV1": tree})
    return entries
