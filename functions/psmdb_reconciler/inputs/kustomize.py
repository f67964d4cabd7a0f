"""Kustomizations, built by kustomize or kubectl in a copy of their files. No plugin runs."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..psmdb.objects import Obj, items, mapping, text
from . import helm
from .charts import PSMDB_DB, VALUES
from .documents import BadInput, Document, shown, strings_in
from .failures import Failed, NotRendered
from .files import KUSTOMIZATIONS, label_of
from .kustomizations import (
    DIRECTORY_FIELDS,
    FIELDS,
    PLUGIN_FIELDS,
    Top,
    at,
    closure,
    content_of,
    file_in,
    plugins_in,
    vendored_chart,
    with_files_renamed,
)
from .kustomize_layer import Layer
from .kustomize_origins import Origins
from .manifests import SECRET_KINDS
from .rendering import Workshop, objects_in

_REMOTE = re.compile(r"(?i)(git::)?((https?|ssh)://|[-\w]+@|github\.com[/:])")
_ONLY_LIST = {"apiVersion", "kind", "metadata", "resources", "bases"}


def build(shop: Workshop, top: Top, via: tuple[str, ...]) -> list[Document]:
    paths = closure(shop.files, top)
    shop.used.update(paths)
    kustomizations = [path for path in paths if path.name in KUSTOMIZATIONS]
    copy = _Copy(shop, top, kustomizations)
    try:
        objects = _build(shop, copy, ("kubectl", "kustomize", label_of(top.path.parent)))
    except NotRendered as error:
        error.only_lists = all(copy.content(path).keys() <= _ONLY_LIST for path in kustomizations)
        raise
    for path in kustomizations:
        shop.left_out.update(path.parent.iterdir())
    return [copy.origins.document(obj, via) for obj in objects]


def _build(shop: Workshop, copy: "_Copy", command: Sequence[str]) -> list[Obj]:
    try:
        return _run(shop, copy.write())
    except BadInput as error:
        raise NotRendered(str(error), *command) from None
    except Failed as error:
        cause = f"{error}, and no plugin is run" if "plugin" in error.stderr else str(error)
        advice = "This shows why; or render it yourself:" if error.stderr else ""
        raise NotRendered(cause, *command, advice=advice) from None


def _run(shop: Workshop, top: Layer) -> list[Obj]:
    program = ["kustomize", "build"] if shutil.which("kustomize") else ["kubectl", "kustomize"]
    return objects_in(shop.run([*program, "--load-restrictor=LoadRestrictionsRootOnly", top.directory]))


def patched(shop: Workshop, documents: list[Document], edits: Obj) -> list[Document]:
    """For what one release has rendered. `edits` name no file. Raises Failed."""
    top = Layer(shop.scratch)
    top.write({"resources": [top.add_objects([document.obj for document in documents])], **edits})
    return [replace(documents[0], obj=obj) for obj in _run(shop, top)]


class _Copy:
    """The layers of one build. As under Flux, a kustomization may name any file of its repository."""

    def __init__(self, shop: Workshop, top: Top, kustomizations: Sequence[Path]) -> None:
        self._shop, self._top, self._kustomizations = shop, top, kustomizations
        self._repository = shop.files.repository_at(top.path)
        self._layers: dict[Path, Layer] = {}
        self.origins = Origins(shop.files, top, kustomizations)

    def content(self, path: Path) -> Obj:
        return dict(self._top.content) if path == self._top.path else content_of(self._shop.files, path)

    def write(self) -> Layer:
        """Gives the layer to build. Raises BadInput."""
        self._layers = {path: Layer(self._shop.scratch) for path in self._kustomizations}
        for path, layer in self._layers.items():
            layer.write(self._kustomization(path) | {"buildMetadata": ["originAnnotations"]})
        return self._layers[self._top.path]

    def _kustomization(self, path: Path) -> Obj:
        """The kustomization as it is written to its layer, with our names for its files."""
        file, obj, layer = self._shop.files[path], self.content(path), self._layers[path]
        if file.fault and os.path.lexists(path):
            raise file.fault
        if not obj.keys() <= set(FIELDS.values()):
            raise BadInput(f"{file.label} has a field that doctor does not know in a kustomization")
        obj |= {field: strings_in(obj, field) for field in DIRECTORY_FIELDS}
        self._replace_ksops(path, obj)
        ours = {field: [self._entry(path, field, entry) for entry in obj[field]] for field in DIRECTORY_FIELDS}
        ours["transformers"].append(layer.add_objects([self.origins.marker(path)]))
        for chart in items(obj, "helmCharts"):
            if release := _release(self._shop, path, obj, chart):
                rendered = [one.with_default_namespace(release.namespace) for one in helm.render(self._shop, release)]
                ours["resources"].append(copy := layer.add_objects([document.obj for document in rendered]))
                self.origins.note_resource(copy, rendered)
            else:
                # A patch of what that chart would have made would find nothing.
                obj["patches"] = [patch for patch in items(obj, "patches") if self._may_patch_ours(path, patch)]
        rest = {field: value for field, value in obj.items() if field not in (*DIRECTORY_FIELDS, "helmCharts")}
        return self._with_copies(path, rest) | ours

    def _replace_ksops(self, path: Path, obj: Obj) -> None:
        """The files of ksops are taken as they are, encrypted."""
        for entry in list(obj["generators"]):
            plugins = plugins_in(self._shop.files, path, entry)
            if plugins and plugins[0]["kind"] == "ksops":
                obj["generators"].remove(entry)
                obj["resources"] += strings_in(plugins[0], "files")
                generated = map(_generator, items(plugins[0], "secretFrom"))
                obj["secretGenerator"] = [*items(obj, "secretGenerator"), *generated]

    def _may_patch_ours(self, path: Path, patch: Obj) -> bool:
        name = text(patch, "path")
        content = self._shop.files[at(path.parent, name)].text if name else text(patch, "patch")
        return bool(patch.get("target")) or any(kind.name in content for kind in SECRET_KINDS) or "Release" in content

    def _entry(self, path: Path, field: str, entry: str) -> str:
        """Our name for an entry that kustomize might take for a directory, or else a remote address."""
        layer, target = self._layers[path], at(path.parent, entry)
        if field in PLUGIN_FIELDS and (plugins := plugins_in(self._shop.files, path, entry)):
            return layer.add_objects([self._with_copies(path, plugin) for plugin in plugins])
        if not self._repository.has_file(source := file_in(target) or target):
            if _REMOTE.match(entry) and layer.leads_nowhere(entry):
                return entry
            raise self._absent(path, entry, source)
        if other := self._layers.get(source):
            return os.path.relpath(other.directory, layer.directory)
        copy = layer.add_file(source)
        self.origins.note_resource(copy, self._shop.files[source].documents)
        return copy

    def _with_copies(self, path: Path, obj: Obj) -> Obj:
        def copy(key: str, name: str) -> str:
            if self._repository.has_file(target := at(path.parent, name)):
                return self._layers[path].add_file(target)
            if key in ("files", "envs") and not _REMOTE.match(name):
                raise self._absent(path, name, target)
            return name

        return mapping(with_files_renamed(obj, copy))

    def _absent(self, path: Path, name: str, target: Path) -> BadInput:
        if shown(name) != name:
            return BadInput(f"{label_of(path)} has an entry that is no file, Kubernetes object or HTTP or SSH address")
        if not self._repository.holds(target):
            return BadInput(f"{label_of(path)} names {name}, which is outside the repository")
        fault = "has no kustomization.yaml" if os.path.isdir(target) else "does not exist"
        return BadInput(f"{label_of(path)} names {name}, which {fault}")


def _generator(secret_from: Obj) -> Obj:
    named = {key: text(secret_from, "metadata", key) for key in ("name", "namespace")}
    sources = {key: secret_from[key] for key in ("files", "envs") if key in secret_from}
    return named | sources | {"options": {"disableNameSuffixHash": True}}


def _release(shop: Workshop, path: Path, obj: Obj, entry: Obj) -> helm.Release | None:
    chart = vendored_chart(shop.files, path, obj, entry)
    if not (chart or text(entry, "name") == PSMDB_DB):
        return None
    namespace, by = text(entry, "namespace") or text(obj, "namespace"), Document({}, (shop.files[path].place,), ())
    source = chart or helm.Remote(text(entry, "repo"), text(entry, "version"))
    name = text(entry, "releaseName") or text(entry, "nameTemplate") or "release-name"
    release = helm.Release(name, namespace, source, by=by)
    release.kube_version, release.api_versions = text(entry, "kubeVersion"), strings_in(entry, "apiVersions")
    _add_main_values(shop, release, path.parent, entry)
    for file in strings_in(entry, "additionalValuesFiles"):
        release.add_file(shop, at(path.parent, file), file)
    return release


def _add_main_values(shop: Workshop, release: helm.Release, directory: Path, entry: Obj) -> None:
    """valuesMerge says whether the inline values go over the file's, under them, or in their place."""
    inline, file = mapping(entry, "valuesInline"), text(entry, "valuesFile")
    order = text(entry, "valuesMerge") if inline else ""
    if order == "merge":
        release.add_inline(inline)
    if file and order != "replace":
        release.add_file(shop, at(directory, file), file)
    elif order == "merge":
        if not isinstance(release.chart, Path):
            raise release.failure("its valuesMerge puts a remote chart's own values over the inline ones")
        release.add_file(shop, release.chart / VALUES, VALUES)
    if order != "merge":
        release.add_inline(inline)
