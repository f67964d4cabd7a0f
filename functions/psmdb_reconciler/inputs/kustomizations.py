"""What a kustomization names, and how Flux and Argo CD edit one before they build it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..psmdb.objects import Obj, dig, items, text
from .charts import is_chart
from .documents import BadInput, Place, strings_in
from .files import CHART, KUSTOMIZATIONS, Files, reach
from .formats import parse

PLUGIN_FIELDS = ("generators", "transformers", "validators")
DIRECTORY_FIELDS = ("resources", "bases", "components", *PLUGIN_FIELDS)
_OTHER_FIELDS = (
    *("apiVersion", "kind", "metadata", "openapi", "namePrefix", "nameSuffix", "namespace", "commonLabels", "labels"),
    *("commonAnnotations", "patchesStrategicMerge", "patchesJson6902", "patches", "images", "imageTags", "replicas"),
    *("replacements", "vars", "sortOptions", "crds", "configMapGenerator", "secretGenerator", "generatorOptions"),
    *("helmGlobals", "helmCharts", "helmChartInflationGenerator", "configurations", "buildMetadata"),
)
# kustomize reads a field's name in any case.
FIELDS = {name.casefold(): name for name in (*DIRECTORY_FIELDS, *_OTHER_FIELDS)}
_FILE_KEYS = (
    *("path", "paths", "files", "envs", "env", "patches", "patchesStrategicMerge", "configurations", "crds"),
    *("valuesFile", "additionalValuesFiles"),
)
# The keys under these are the user's own words.
_FREE_FORM = ("metadata", "labels", "commonLabels", "annotations", "commonAnnotations", "valuesInline")


class Top(NamedTuple):
    """The kustomization that a build starts from. The file need not exist, since Flux makes one where there is none."""

    path: Path
    content: Obj
    edited_in: Sequence[Place] = ()
    """Where a deployer's patches are written."""


def file_in(directory: Path) -> Path | None:
    return next((path for name in KUSTOMIZATIONS if os.path.isfile(path := directory / name)), None)


def content_of(files: Files, path: Path) -> Obj:
    return {FIELDS.get(str(key).casefold(), key): value for key, value in files[path].obj.items()}


def at(directory: Path, name: str) -> Path:
    return Path(os.path.normpath(directory / name))


def edited(content: Obj, edits: Obj) -> Obj:
    """A name or a namespace replaces the file's, and anything else is added to it."""
    result = dict(content)
    for field, value in edits.items():
        own = content.get(field)
        if not value:
            continue
        if field == "images":
            result[field] = _merged_images([*items(content, field), *items(edits, field)])
        elif isinstance(own, list) and isinstance(value, list):
            result[field] = own + value
        elif isinstance(own, dict) and isinstance(value, dict):
            result[field] = own | value
        else:
            result[field] = value
    return result


def _merged_images(images: list[Obj]) -> list[Obj]:
    by_name: dict[str, Obj] = {}
    for image in images:
        by_name[text(image, "name")] = by_name.get(text(image, "name"), {}) | image
    return list(by_name.values())


def components_in(options: Obj, directory: Path) -> list[str]:
    """Flux and Argo CD give these two fields the same names."""
    names = strings_in(options, "components")
    if dig(options, "ignoreMissingComponents") is True:
        return [name for name in names if os.path.exists(directory / name)]
    return names


def with_files_renamed(value: Any, rename: Callable[[str, str], str], key: str = "") -> Any:
    """`rename` takes each key and name that may stand for a file. A file that is missed here is only not found."""
    if isinstance(value, dict):
        return {
            name: child if name in _FREE_FORM else with_files_renamed(child, rename, name)
            for name, child in value.items()
        }
    if isinstance(value, list):
        return [with_files_renamed(child, rename, key) for child in value]
    if not isinstance(value, str) or key not in _FILE_KEYS or "\n" in value:
        return value
    data_key, equals, name = value.rpartition("=") if key == "files" else ("", "", value)
    return data_key + equals + rename(key, name)


def _files_named(value: Obj | list[Obj]) -> list[str]:
    names = []

    def note(_: str, name: str) -> str:
        names.append(name)
        return name

    with_files_renamed(value, note)
    return names


def plugins_in(files: Files, kustomization: Path, entry: str) -> list[Obj]:
    """The settings of generators or transformers, from a file or from the entry itself."""
    target = at(kustomization.parent, entry)
    with suppress(BadInput):
        content = files.read(target) if files.repository_at(kustomization).has_file(target) else entry
        return [obj for _, obj in parse(entry, content) if isinstance(obj, dict) and "kind" in obj]
    return []


def vendored_chart(files: Files, path: Path, content: Obj, entry: Obj) -> Path | None:
    """kustomize keeps a chart that it has pulled in a directory with its version."""
    home, name = at(path.parent, text(content, "helmGlobals", "chartHome") or "charts"), text(entry, "name")
    candidates = (at(home, f"{name}-{text(entry, 'version')}/{name}"), at(home, name))
    return next((chart for chart in candidates if is_chart(chart) and files.repository_at(path).holds(chart)), None)


def inputs_of(files: Files, path: Path, content: Obj) -> Iterator[Path]:
    repository = files.repository_at(path)
    for field in content:
        names = strings_in(content, field) if field in DIRECTORY_FIELDS else _files_named({field: content[field]})
        if field in PLUGIN_FIELDS:
            names += _files_named([plugin for entry in names for plugin in plugins_in(files, path, entry)])
        for name in names:
            target = at(path.parent, name)
            if field in DIRECTORY_FIELDS:
                target = file_in(target) or target
            if repository.has_file(target):
                yield target
    charts = (vendored_chart(files, path, content, entry) for entry in items(content, "helmCharts"))
    yield from (chart / CHART for chart in charts if chart)


def closure(files: Files, top: Top) -> list[Path]:
    """Each file before those that it names."""

    def named_by(path: Path) -> list[Path]:
        if path.name not in KUSTOMIZATIONS:
            return []
        content = top.content if path == top.path else content_of(files, path)
        return list(inputs_of(files, path, content))[::-1]

    return list(reach([top.path], named_by))
