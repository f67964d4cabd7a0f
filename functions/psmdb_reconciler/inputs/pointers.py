"""The directories of this repository that another tool is told to deploy, perhaps with values of its own."""

import re
from collections.abc import Iterator

from ..psmdb.objects import items, text
from .documents import Document, keyed_strings
from .mentions import mappings_in

# Terraform's helm_release, and Ansible's helm module. A chart's name with no slash is that of a remote one.
_CHART_PATH = re.compile(
    r"""^[^#\n]{0,300}?\bchart(?:_ref)?["']?[ \t]*+[:=][ \t]*+["']?([^\n"']{1,300})""", re.MULTILINE
)
_STEP = re.compile(r"(?!\.+$)[-.\w]+")


def charts_in_text(content: str) -> Iterator[str]:
    """The end of each path, without the variables and the steps upward that lead to it."""
    for found in _CHART_PATH.finditer(content) if "chart" in content else ():
        steps, end = found[1].strip().rstrip("/").split("/"), list[str]()
        while len(steps) > 1 and _STEP.fullmatch(steps[-1]):
            end.insert(0, steps.pop())
        if end and _STEP.fullmatch(steps[-1]):
            end.insert(0, steps.pop())
        if end:
            yield "/".join(end)


def paths_in_values(values: object) -> Iterator[str]:
    """Those of Flux's Kustomizations and Argo CD's sources that something else is to make."""
    for entry in mappings_in(values):
        if "sourceRef" in entry or "repoURL" in entry:
            yield text(entry, "path")


def paths_moved_by(source: Document) -> Iterator[str]:
    """What a source of Flux's copies to another place, where a Kustomization's path then no longer finds it."""
    if source.kind == "GitRepository":
        yield from (text(entry, "fromPath") for entry in items(source.spec, "include"))
    elif source.kind == "ArtifactGenerator":
        origins = (value for key, value in keyed_strings(items(source.spec, "artifacts")) if key == "from")
        yield from (origin.partition("/")[2].partition("*")[0] for origin in origins)


def charts_with_versions(spec: object) -> Iterator[tuple[str, str]]:
    for entry in mappings_in(spec):
        if name := text(entry, "chart"):
            yield name, text(entry, "version") or text(entry, "targetRevision")
