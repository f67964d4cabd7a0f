"""Signs of a cluster in what cannot be parsed or rendered, so that it is not passed over in silence."""

import re

from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import dig, name_of, text
from . import helm
from .documents import Document, keyed_strings, strings_in

_CLUSTER_IN_TEXT = re.compile(
    rf"^[^#\n]*kind\W*[:=]\W*{CLUSTER.name}\b|^[^#\n]*(chart|name|path|url)\w*\W*[:=][^#\n]*\b{helm.PSMDB_DB}[\"',]*\s*(#.*)?$",
    re.MULTILINE | re.IGNORECASE,
)


def without_owners(content: str) -> str:
    return re.sub(r"ownerReferences(.*\n){1,7}", "", content)


def mentions_a_cluster(content: str) -> bool:
    """For text that cannot be parsed."""
    if "psmdb" not in content and CLUSTER.name not in content:
        return False
    if re.search(rf"^kind\W+{CLUSTER.name}\b", content, re.MULTILINE):
        return True
    content = without_owners(content)
    # A namespace, say, may have the chart's name.
    if not re.search("chart|helm|percona", content, re.IGNORECASE):
        return False
    # A definition or a rule about the kind is no cluster.
    lines = (match[0] for match in _CLUSTER_IN_TEXT.finditer(content))
    return any(CLUSTER.name not in line or f"{CLUSTER.group}/" in content for line in lines)


def names_psmdb_db(document: Document) -> bool:
    """As helmfile, Fleet and an ApplicationSet do."""
    if document.is_from_a_dump or text(document.obj, "apiVersion").startswith("source.toolkit.fluxcd.io/"):
        return False
    charts = [value for key, value in keyed_strings(document.obj) if key in ("chart", "chartName")]
    charts.append(text(document.spec, "forProvider", "chart", "name"))
    return any(map(helm.names_the_chart, charts))


def embeds_a_cluster(document: Document) -> bool:
    """As a ResourceSet does, or a release of a chart that passes manifests through."""
    if document.is_from_a_dump:
        return False
    if any(map(_has_cluster_object, document.obj.values())):
        return True
    texts = strings_in(document.spec, "values") + strings_in(document.spec, "resourcesTemplate")
    return any(re.search(rf"^\s*kind\W+{CLUSTER.name}\b", content, re.MULTILINE) for content in texts)


def _has_cluster_object(value: object) -> bool:
    if isinstance(value, dict):
        is_cluster = value.get("kind") == CLUSTER.name and dig(value, "spec", "replsets") and name_of(value)
        return bool(is_cluster) or any(map(_has_cluster_object, value.values()))
    return isinstance(value, list) and any(map(_has_cluster_object, value))
