"""Signs of a cluster in what cannot be parsed or rendered, so that it is not passed over in silence."""

import re

from psmdb_reconciler.inputs import helm
from psmdb_reconciler.inputs.documents import Document, mappings_in, strings_in
from psmdb_reconciler.psmdb.kinds import CLUSTER
from psmdb_reconciler.psmdb.objects import dig, name_of, text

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
    # A definition or a rule about the kind is no cluster.
    content = without_owners(content)
    lines = [match[0] for match in _CLUSTER_IN_TEXT.finditer(content)]
    # A namespace, say, may have the chart's name.
    lines = lines if re.search("chart|helm|percona", content, re.IGNORECASE) else []
    return any(CLUSTER.name not in line or f"{CLUSTER.group}/" in content for line in lines)


def names_psmdb_db(document: Document) -> bool:
    """As helmfile, Fleet and an ApplicationSet do."""
    pairs = (*strings_in(document.obj), ("chart", text(document.spec, "forProvider", "chart", "name")))
    named = any(key in ("chart", "chartName") and helm.names_the_chart(value) for key, value in pairs)
    is_source = text(document.obj, "apiVersion").startswith("source.toolkit.fluxcd.io/")
    return named and not is_source and not dig(document.obj, "metadata", "uid")


def embeds_a_cluster(document: Document) -> bool:
    """As a ResourceSet does, or a release of a chart that passes manifests through."""
    if dig(document.obj, "metadata", "uid"):
        return False
    inner = (each for each in mappings_in(document.obj) if each.get("kind") == CLUSTER.name)
    texts = (value for _, value in strings_in([document.spec.get("values"), document.spec.get("resourcesTemplate")]))
    return any(dig(each, "spec", "replsets") and name_of(each) for each in inner) or any(
        re.search(rf"^\s*kind\W+{CLUSTER.name}\b", each, re.MULTILINE) for each in texts
    )
