"""The Secrets, ConfigMaps and fields that a pod refers to, read as they stand now."""

import base64
import re

from psmdb_reconciler.psmdb.kinds import SECRET, Kind
from psmdb_reconciler.psmdb.objects import dig

CONFIG_MAP = Kind("ConfigMap", "configmaps")


class NotYet(Exception):
    """Something that a container needs is absent, so it waits."""


def data_of(kube, kind, namespace, name, optional=False):
    obj = kube.get(kind, namespace, name)
    if obj is None and not optional:
        raise NotYet(f"{kind.name} {name} not found")
    decode = base64.b64decode if kind == SECRET else str.encode
    return {key: decode(value) for key, value in ((obj or {}).get("data") or {}).items()}


def field_of(obj, selector):
    return dig(obj, *selector["fieldPath"].split("."))


def expand(words, variables):
    """$(NAME) becomes its value, if it has one, and $$ becomes $."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", words)


def _value_from(kube, pod, source):
    if "fieldRef" in source:
        return field_of(pod, source["fieldRef"])
    ((field, selector),) = source.items()
    kind = {"secretKeyRef": SECRET, "configMapKeyRef": CONFIG_MAP}[field]
    data = data_of(kube, kind, pod["metadata"]["namespace"], selector["name"], selector.get("optional"))
    if selector["key"] in data:
        return data[selector["key"]].decode()
    if not selector.get("optional"):
        raise NotYet(f"{kind.name} {selector['name']} has no key {selector['key']}")
    return None


def variables_of(kube, pod, container):
    variables = {}
    for entry in container.get("envFrom", ()):
        kind, source = (SECRET, entry["secretRef"]) if "secretRef" in entry else (CONFIG_MAP, entry["configMapRef"])
        data = data_of(kube, kind, pod["metadata"]["namespace"], source["name"], source.get("optional"))
        variables |= {entry.get("prefix", "") + key: value.decode() for key, value in data.items()}
    for entry in container.get("env", ()):
        if "valueFrom" not in entry:
            variables[entry["name"]] = expand(entry.get("value", ""), variables)
        elif (value := _value_from(kube, pod, entry["valueFrom"])) is not None:
            variables[entry["name"]] = value
    return variables
