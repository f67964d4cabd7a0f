"""Merge patches and JSON Patches. Neither changes the object that it is given."""


class PatchFailed(Exception):
    pass


def dig(value, *path):
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def with_value(target, path, value):
    """None removes the field. The path may lead through a list, by an index in text."""
    if isinstance(target, list):
        index = int(path[0])
        return [*target[:index], with_value(target[index], path[1:], value), *target[index + 1 :]]
    result = dict(target)
    if len(path) > 1:
        result[path[0]] = with_value(target[path[0]], path[1:], value)
    elif value is None:
        del result[path[0]]
    else:
        result[path[0]] = value
    return result


def _at_pointer(value, path):
    for part in path:
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = dig(value, part)
    return value


def json_patched(target, operations):
    for operation in operations:
        path = [part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:]]
        parent = _at_pointer(target, path[:-1])
        if not isinstance(parent, dict):
            raise PatchFailed(operation["path"])
        if operation["op"] == "test":
            if parent.get(path[-1]) != operation["value"]:
                raise PatchFailed(operation["path"])
        elif operation["op"] == "remove" and path[-1] not in parent:
            raise PatchFailed(operation["path"])
        else:
            target = with_value(target, path, operation.get("value"))
    return target
