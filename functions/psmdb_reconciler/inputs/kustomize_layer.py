"""One kustomization's directory in the copy that kustomize builds.

kustomize's load restrictor keeps every file that a kustomization reads inside that kustomization's directory, so each
gets a directory with copies of its own files. The restrictor does not bound the directories that a kustomization
builds on, so in the fields that may name one, kustomize gets our names in place of the input's.
"""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from ..psmdb.objects import Obj
from .documents import BadInput
from .files import KUSTOMIZATIONS, label_of
from .rendering import write_copy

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


class Layer:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def _place_for(self, name: str) -> Path:
        """The directory has a random name, so that no path from the input leads to the copy."""
        return Path(mkdtemp(dir=self.directory), name)

    def add_file(self, source: Path) -> str:
        """The copy keeps the file's name, which a generator makes a key of."""
        try:
            shutil.copyfile(source, copy := self._place_for(source.name))
        except OSError as error:
            raise BadInput(f"{label_of(source)}: {error.strerror}") from None
        return os.path.relpath(copy, self.directory)

    def add_objects(self, objects: list[Obj]) -> str:
        whole = {"apiVersion": "v1", "kind": "List", "items": objects}
        write_copy(copy := self._place_for("objects.json"), json.dumps(whole))
        return os.path.relpath(copy, self.directory)

    def leads_nowhere(self, address: str) -> bool:
        """kustomize tries an address that it cannot parse as a directory."""
        as_directory = Path(os.path.normpath(self.directory / address))
        return as_directory.is_relative_to(self.directory) and not os.path.exists(as_directory)

    def write(self, kustomization: Obj) -> None:
        write_copy(self.directory / KUSTOMIZATIONS[0], json.dumps(kustomization, ensure_ascii=False))
