"""Signs of a cluster in what cannot be parsed or rendered, so that it is not passed over in silence.

A sign is the shape of an object or of a release. A name alone is none, since checks, rules and labels have it too.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import Obj, mapping, name_of, text
from .charts import PSMDB_DB, names_the_chart
from .documents import Document, strings_in

_EVEREST_GROUP, _EVEREST_KIND = "everest.percona.com", "DatabaseCluster"
# These say how a cluster would be made, once another object asks for one.
_DEFINITIONS = ("Composition", "ResourceGraphDefinition", "ComponentDefinition")
_LABELS = ("metadata", "labels", "matchLabels", "selector", "annotations", "commonLabels", "podLabels")
_BESIDE_A_CHART = re.compile(r"repo|version|values|namespace|release|sourceRef|targetRevision|name$", re.IGNORECASE)

# A key and its value, in YAML, JSON, HCL or a program. Pulumi's Go wraps each value in a call.
_VALUE = r"""["']?[ \t]{0,40}[:=][ \t]{0,40}(?:[\w.]{1,40}\()?["']?"""
_END = r"""(?![-\w./])"""
_KIND = re.compile(rf"\bkind{_VALUE}{CLUSTER.name}{_END}", re.IGNORECASE)
_ENGINE = re.compile(rf"\btype{_VALUE}psmdb{_END}")
_CHART = re.compile(rf"\bchart(?:_?name|_ref)?{_VALUE}(?:[^\s\"']{{0,300}}/)?{PSMDB_DB}{_END}", re.IGNORECASE)
_CHART_ADDRESS = re.compile(rf"(?:oci://[^\s\"']{{1,300}}|\bpath{_VALUE}charts)/{PSMDB_DB}{_END}")
_NAME = re.compile(rf"\bname{_VALUE}{PSMDB_DB}{_END}")
_CONSTRUCTOR = re.compile(rf"(?:\.|New){CLUSTER.name}\(")
_REST_OF_AN_OBJECT = re.compile(r"[^{}]{0,300}\b(?:metadata|spec)\W{1,4}\{")
_KEY = re.compile(r"[ \t]*+(?P<dash>-[ \t]++)?(?P<key>[\"']?\w*+)")
_NO_PART_OF_THE_SHAPE = ("#", "//", "{{", "{%", "%{")
_MOST_LINES_AROUND = 200


def mentions_a_cluster(content: str) -> bool:
    """For text that cannot be parsed."""
    if "psmdb" not in content and CLUSTER.name not in content:
        return False
    is_everests = _EVEREST_GROUP in content and _EVEREST_KIND in content
    if is_everests and any(_uncommented(content.split("\n"), _ENGINE)):
        return True
    lines = content.split("\n")
    return _has_a_cluster_object(lines) or _has_a_release(lines)


def _uncommented(lines: list[str], pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
    for number, line in enumerate(lines):
        if not line.lstrip().startswith(("#", "//")):
            yield from ((number, found) for found in pattern.finditer(line))


def _has_a_cluster_object(lines: list[str]) -> bool:
    """A reference to a cluster has its kind and its name, and only the cluster itself has a spec."""
    kinds = list(_uncommented(lines, _KIND))
    if any(found.start() == 0 and ":" in found[0] for _, found in kinds):
        return True
    if any(_REST_OF_AN_OBJECT.match(found.string, found.end()) for _, found in kinds):
        return True
    if any(_keys_beside(lines, number) & {"spec", "otherfields"} for number in {number for number, _ in kinds}):
        return True
    return any(_uncommented(lines, _CONSTRUCTOR))


def _has_a_release(lines: list[str]) -> bool:
    if any(_uncommented(lines, _CHART)) or any(_uncommented(lines, _CHART_ADDRESS)):
        return True
    named = {number for number, _ in _uncommented(lines, _NAME)}
    return any(_keys_beside(lines, number) & {"repo", "repository"} for number in named)


def _entry(line: str) -> tuple[int, bool, str]:
    """The column of a line's key, whether the line begins an item of a list, and the key."""
    found = _KEY.match(line)
    return (found.start("key"), bool(found["dash"]), found["key"].strip("\"'").lower()) if found else (0, False, "")


def _keys_beside(lines: list[str], number: int) -> set[str]:
    """The other keys of the mapping that this line is in, going by indentation."""
    column, begins_an_item, own = _entry(lines[number])
    keys = set[str]()
    above = () if begins_an_item else reversed(lines[max(number - _MOST_LINES_AROUND, 0) : number])
    for upward, neighbours in ((True, above), (False, lines[number + 1 : number + _MOST_LINES_AROUND])):
        for at, begins_an_item, key in map(_entry, _shaping(neighbours)):
            is_beside = at == column
            if at < column or (is_beside and (key == own or (begins_an_item and not upward))):
                break
            if is_beside:
                keys.add(key)
            if is_beside and begins_an_item:
                break
    return keys


def _shaping(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if (start := line.lstrip()) and not start.startswith(_NO_PART_OF_THE_SHAPE))


def mappings_in(value: Any) -> Iterator[Obj]:
    """At any depth, but not among labels."""
    if isinstance(value, dict):
        yield value
        for key, child in value.items():
            yield from () if key in _LABELS else mappings_in(child)
    elif isinstance(value, list):
        for child in value:
            yield from mappings_in(child)


def names_psmdb_db(document: Document) -> bool:
    """As the release of a tool such as helmfile, Fleet or Crossplane does."""
    if document.is_from_a_dump or document.is_a("ConfigMap") or document.is_a("Secret"):
        return False
    return not is_a_flux_source(document) and any(map(_is_a_release, mappings_in(document.obj)))


def is_a_flux_source(document: Document) -> bool:
    """It only fetches a chart, which a HelmRelease may then deploy."""
    return text(document.obj, "apiVersion").startswith("source.toolkit.fluxcd.io/")


def _is_a_release(entry: Obj) -> bool:
    if names_the_chart(text(entry, "chart", "name")):
        return True
    chart = text(entry, "chart") or text(entry, "chartName")
    return names_the_chart(chart) and ("/" in chart or any(map(_BESIDE_A_CHART.match, entry)))


def is_everests(document: Document) -> bool:
    is_a_database = document.is_a(_EVEREST_KIND, _EVEREST_GROUP) and not document.is_from_a_dump
    return is_a_database and text(document.spec, "engine", "type") == "psmdb"


def is_a_definition(document: Document) -> bool:
    return document.kind in _DEFINITIONS


def embeds_a_cluster(document: Document) -> bool:
    """As a ResourceSet does, or a release of a chart that passes manifests through."""
    if document.is_from_a_dump:
        return False
    inner = (entry for entry in mappings_in(document.obj) if entry is not document.obj)
    if any(entry.get("kind") == CLUSTER.name and _is_whole(entry, document) for entry in inner):
        return True
    texts = [content for field in ("values", "resourcesTemplate") for content in strings_in(document.spec, field)]
    return any(_has_a_cluster_object(content.split("\n")) for content in texts if CLUSTER.name in content)


def _is_whole(cluster: Obj, holder: Document) -> bool:
    """A patch, a policy's pattern or a test's expectation has only some of these."""
    return "replsets" in mapping(cluster, "spec") and bool(name_of(cluster) or is_a_definition(holder))
