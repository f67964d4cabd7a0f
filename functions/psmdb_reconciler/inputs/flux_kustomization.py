"""Flux's Kustomizations."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml
from pathspec import GitIgnoreSpec

from ..psmdb.objects import Obj, items, mapping, text
from . import kustomizations, kustomize
from .documents import BadInput, Document, strings_in
from .failures import Failed, NotRendered
from .files import KUSTOMIZATIONS
from .flux_variables import data_of, substitute
from .kustomizations import Top
from .rendering import Deployer, objects_in

_SUBSTITUTE = "kustomize.toolkit.fluxcd.io/substitute"
_NEVER_FETCHED = (".*/", ".sops.yaml", ".flux.yaml", ".travis.yml", ".gitlab-ci.yml", ".drone.yml", "cloudbuild.yaml")


def edits_in(options: Obj) -> Obj:
    """The patches and images of a Kustomization or of a post-renderer, as a kustomization has them."""
    patches = [{key: patch.get(key) for key in ("patch", "target")} for patch in items(options, "patches")]
    # Before Flux 2.0, these two held objects and not text.
    patches += [{"patch": json.dumps(patch)} for patch in items(options, "patchesStrategicMerge")]
    patches += [
        {"patch": json.dumps(patch.get("patch")), "target": patch.get("target")}
        for patch in items(options, "patchesJson6902")
    ]
    return {field: value for field, value in (("patches", patches), ("images", items(options, "images"))) if value}


def destination_of(spec: Obj) -> str:
    return json.dumps(spec["kubeConfig"], sort_keys=True) if spec.get("kubeConfig") else ""


class Kustomization(Deployer):
    kind, group = "Kustomization", "kustomize.toolkit.fluxcd.io"

    def destination(self) -> str:
        return destination_of(self.spec)

    def _directory(self) -> Path | None:
        # An artifact may have been pushed from any directory above this object.
        is_pushed = text(self.spec, "sourceRef", "kind") in ("OCIRepository", "Bucket")
        directory = self.shop.files.locate(text(self.spec, "path"), self.by, from_any_parent=is_pushed)
        if directory and self.shop.git.is_anothers_directory(self.shop.git.address_for_flux(self.by), directory):
            return None
        # Every repository has a top, so that path does not show which one is meant.
        at_top = not text(self.spec, "path").strip("./")
        ours = not at_top or text(self.spec, "sourceRef", "name") == "flux-system"
        return directory if directory and os.path.isdir(directory) and ours else None

    def _top(self) -> Top | None:
        if (directory := self._directory()) is None:
            return None
        if path := kustomizations.file_in(directory):
            content = kustomizations.content_of(self.shop.files, path)
        elif entries := [os.path.relpath(entry, directory) for entry in _entries(directory, self._ignores(directory))]:
            path, content = directory / KUSTOMIZATIONS[0], {"resources": entries}
        else:
            return None
        edits = edits_in(self.spec) | {field: text(self.spec, field) for field in ("namePrefix", "nameSuffix")}
        edits["namespace"] = text(self.spec, "targetNamespace")
        edits["components"] = kustomizations.components_in(self.spec, directory)
        return Top(path, kustomizations.edited(content, edits), self.by.places)

    def _ignores(self, directory: Path) -> Callable[[Path], bool]:
        """What the source leaves out: by default, by its own field, and by the .sourceignore at its top."""
        files, reference = self.shop.files, mapping(self.spec, "sourceRef")
        top = next((top for top in files.tops(self.by) if directory.is_relative_to(top)), directory)
        lines = list(_NEVER_FETCHED)
        with suppress(BadInput):
            lines += files.read(top / ".sourceignore").splitlines()
        if source := self.find(reference, text(reference, "namespace")):
            lines += text(source.spec, "ignore").splitlines()
        try:
            ignored = GitIgnoreSpec.from_lines(lines)
        except ValueError:
            ignored = GitIgnoreSpec.from_lines(_NEVER_FETCHED)

        def is_ignored(path: Path) -> bool:
            if matches := ignored.match_file(os.path.relpath(path, top)):
                self.shop.excluded.add(path)
            return matches

        return is_ignored

    def inputs(self) -> Iterator[Path]:
        if top := self._top():
            yield from filter(os.path.isfile, [top.path])
            yield from kustomizations.inputs_of(self.shop.files, top.path, top.content)

    def render(self) -> list[Document]:
        if (top := self._top()) is None:
            return []
        try:
            documents = kustomize.build(self.shop, top, self.via)
        except NotRendered as error:
            error.only_lists &= not mapping(self.spec, "postBuild")
            raise
        return [document.with_marks(mapping(self.spec, "commonMetadata")) for document in self._substituted(documents)]

    def _substituted(self, documents: list[Document]) -> list[Document]:
        options, values = mapping(self.spec, "postBuild"), dict[str, str | None]()
        complete = True
        for reference in items(options, "substituteFrom"):
            if source := self.find(reference):
                values |= data_of(source)
            else:
                complete = False
        values |= {key: str(value) for key, value in mapping(options, "substitute").items()}
        if complete and not values and options.get("substituteStrategy") != "Always":
            return documents
        return [_with_variables(one, lambda name: values.get(name, "" if complete else None)) for one in documents]


def _with_variables(document: Document, value_of: Callable[[str], str | None]) -> Document:
    marks = (text(document.obj, "metadata", part, _SUBSTITUTE) for part in ("labels", "annotations"))
    if "disabled" in marks or not any("$" in value for value in strings_in(document.obj)):
        return document
    try:
        objects = objects_in(substitute(yaml.safe_dump(document.obj, width=1 << 30), value_of))
    except Failed:
        objects = []
    if len(objects) != 1:
        advice = "Quote the field that holds the variable, or correct the variable's value."
        raise NotRendered(f"with its variables filled in, {document.ref} is not valid YAML", advice=advice)
    return replace(document, obj=objects[0])


def _entries(directory: Path, ignores: Callable[[Path], bool]) -> Iterator[Path]:
    """Without a kustomization file, Flux takes every manifest, and every directory that has one."""
    for parent, directories, names in os.walk(directory):
        directories[:] = sorted(name for name in directories if not name.startswith("."))
        if file := kustomizations.file_in(Path(parent)):
            directories.clear()
            if not ignores(file):
                yield file.parent
            continue
        manifests = (Path(parent, name) for name in sorted(names) if name.endswith((".yaml", ".yml")))
        yield from (path for path in manifests if os.path.isfile(path) and not ignores(path))
