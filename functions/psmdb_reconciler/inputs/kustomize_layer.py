"""One kustomization's directory in the copy that kustomize builds.

kustomize's load restrictor keeps every file that a kustomization reads inside that kustomization's directory, so each
gets a directory with copies of its own files. The restrictor does not bound the directories that a kustomization
builds on, so in the fields that may name one, kustomize gets our names in place of the input's.
"""

import json
import os
from pathlib import Path

from ..psmdb.objects import Obj
from .documents import BadInput
from .files import KUSTOMIZATIONS, label_of
from .scratch import Scratch


class Layer:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self.directory = scratch.directory()

    def add_file(self, source: Path) -> str:
        """The copy keeps the file's name, which a generator makes a key of."""
        copy = self._scratch.directory(self.directory) / source.name
        try:
            self._scratch.copy(source, copy)
        except OSError as error:
            raise BadInput(f"{label_of(source)}: {error.strerror}") from None
        return os.path.relpath(copy, self.directory)

    def add_objects(self, objects: list[Obj]) -> str:
        whole = {"apiVersion": "v1", "kind": "List", "items": objects}
        copy = self._scratch.directory(self.directory) / "objects.json"
        self._scratch.write(copy, json.dumps(whole, ensure_ascii=False))
        return os.path.relpath(copy, self.directory)

    def leads_nowhere(self, address: str) -> bool:
        """kustomize tries an address that it cannot parse as a directory."""
        as_directory = Path(os.path.normpath(self.directory / address))
        return as_directory.is_relative_to(self.directory) and not os.path.exists(as_directory)

    def write(self, kustomization: Obj) -> None:
        self._scratch.write(self.directory / KUSTOMIZATIONS[0], json.dumps(kustomization, ensure_ascii=False))
