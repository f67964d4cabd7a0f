"""Kustomizations, built by kustomize or kubectl in a copy of their files. No plugin runs."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..psmdb.objects import Obj, items, mapping, name_of, text
from . import helm
from .documents import BadInput, Document, Place, shown, strings_in
from .files import CHART, KUSTOMIZATIONS, Files, label_of, reach
from .formats import parse
from .kustomize_layer import DIRECTORY_FIELDS, FIELDS, PLUGIN_FIELDS, Layer, with_files_renamed
from .manifests import SECRET_KINDS
from .rendering import Failed, NotRendered, Workshop, objects_in

_REMOTE = re.compile(r"(?i)(git::)?((https?|ssh)://|[-\w]+@|github\.com[/:])")
_GENERATORS = {"Secret": "secretGenerator", "ConfigMap": "configMapGenerator"}


def file_in(directory: Path) -> Path | None:
    return next((path for name in KUSTOMIZATIONS if os.path.isfile(path := directory / name)), None)


def _content(files: Files, path: Path) -> Obj:
    return {FIELDS.get(str(key).casefold(), key): value for key, value in files[path].obj.items()}


def _files_named(value: Obj | list[Obj]) -> list[str]:
    names = []

    def note(_: str, name: str) -> str:
        names.append(name)
        return name

    with_files_renamed(value, note)
    return names


def _at(directory: Path, name: str) -> Path:
    return Path(os.path.normpath(directory / name))


def _plugins(files: Files, kustomization: Path, entry: str) -> list[Obj]:
    """The settings of generators or transformers, from a file or from the entry itself."""
    target = _at(kustomization.parent, entry)
    with suppress(BadInput):
        content = files.read(target) if files.repository_at(kustomization).has_file(target) else entry
        return [obj for _, obj in parse(entry, content) if isinstance(obj, dict) and "kind" in obj]
    return []


def inputs_of(files: Files, path: Path) -> Iterator[Path]:
    obj, repository = _content(files, path), files.repository_at(path)
    for field in obj:
        names = strings_in(obj, field) if field in DIRECTORY_FIELDS else _files_named({field: obj[field]})
        if field in PLUGIN_FIELDS:
            names += _files_named([plugin for entry in names for plugin in _plugins(files, path, entry)])
        for name in names:
            target = _at(path.parent, name)
            if field in DIRECTORY_FIELDS:
                target = file_in(target) or target
            if repository.has_file(target):
                yield target
    yield from (chart / CHART for entry in items(obj, "helmCharts") if (chart := _vendored(files, path, obj, entry)))


def _vendored(files: Files, path: Path, obj: Obj, entry: Obj) -> Path | None:
    chart = _at(path.parent / (text(obj, "helmGlobals", "chartHome") or "charts"), text(entry, "name"))
    return chart if files.repository_at(path).has_file(chart / CHART) else None


def _closure(files: Files, entries: Sequence[Path]) -> list[Path]:
    """Each file before those that it names."""

    def named_by(path: Path) -> list[Path]:
        return list(inputs_of(files, path))[::-1] if path.name in KUSTOMIZATIONS else []

    return list(reach(reversed(entries), named_by))


def overlay_of(options: Obj, directory: Path) -> Obj:
    """The fields of a kustomization that Flux and Argo CD both take, under the same names."""
    return {
        "namePrefix": options.get("namePrefix"),
        "nameSuffix": options.get("nameSuffix"),
        "patches": [{key: patch.get(key) for key in ("patch", "target")} for patch in items(options, "patches")],
        "components": [(directory / name).resolve() for name in strings_in(options, "components")],
    }


def build(shop: Workshop, entries: Sequence[Path], via: tuple[str, ...], overlay: Obj) -> list[Document]:
    """`entries` are manifests and kustomization files. `overlay` is laid over them; its components are paths."""
    overlay = {key: value for key, value in overlay.items() if value}
    components = [path for directory in overlay.get("components", ()) if (path := file_in(directory))]
    paths = _closure(shop.files, [*entries, *components])
    shop.used.update(paths)
    kustomizations = [path for path in paths if path.name in KUSTOMIZATIONS]
    command = ("kubectl", "kustomize", label_of(Path(os.path.commonpath([entry.parent for entry in entries]))))
    try:
        objects = _run(shop, _Copy(shop, entries[0], kustomizations).write(overlay, entries, components))
    except BadInput as error:
        raise NotRendered(str(error), *command) from None
    except Failed as error:
        cause = f"{error}, and no plugin is run" if "plugin" in error.stderr else str(error)
        raise NotRendered(cause, *command, advice="This shows why; or render it yourself:") from None
    for path in kustomizations:
        shop.left_out.update(path.parent.iterdir())
    origins = _Origins(shop.files, paths)
    return [origins.document(obj, via) for obj in objects]


def _run(shop: Workshop, top: Layer) -> list[Obj]:
    program = ["kustomize", "build"] if shutil.which("kustomize") else ["kubectl", "kustomize"]
    return objects_in(shop.run([*program, "--load-restrictor=LoadRestrictionsRootOnly", top.directory]))


def patched(shop: Workshop, documents: list[Document], patches: list[Obj]) -> list[Document]:
    top = Layer(shop.scratch())
    inline = [{key: patch[key] for key in ("patch", "target") if key in patch} for patch in patches]
    top.write({"resources": [top.add_objects([document.obj for document in documents])], "patches": inline})
    return [Document(obj, documents[0].places, documents[0].via) for obj in _run(shop, top)]


class _Copy:
    """The layers of one build. As under Flux, a kustomization may name any file of its repository."""

    def __init__(self, shop: Workshop, first: Path, kustomizations: Sequence[Path]) -> None:
        self._shop, self._repository = shop, shop.files.repository_at(first)
        self._layers = {path: Layer(shop.scratch()) for path in kustomizations}

    def write(self, overlay: Obj, entries: Sequence[Path], components: Sequence[Path]) -> Layer:
        """Gives the layer to build. Raises BadInput."""
        top = Layer(self._shop.scratch())
        resources = [self._take(top, path) for path in entries]
        top.write(overlay | {"resources": resources, "components": [self._take(top, path) for path in components]})
        for path, layer in self._layers.items():
            layer.write(self._kustomization(path))
        return top

    def _take(self, layer: Layer, path: Path) -> str:
        if not self._repository.holds(path):
            raise BadInput(f"it names {label_of(path)}, which is outside the repository")
        other = self._layers.get(path)
        return os.path.relpath(other.directory, layer.directory) if other else layer.add_file(path)

    def _kustomization(self, path: Path) -> Obj:
        """The kustomization as it is written to its layer, with our names for its files."""
        file, obj = self._shop.files[path], _content(self._shop.files, path)
        if file.fault:
            raise file.fault
        if not obj.keys() <= set(FIELDS.values()):
            raise BadInput(f"{file.label} has a field that doctor does not know in a kustomization")
        obj |= {field: strings_in(obj, field) for field in DIRECTORY_FIELDS}
        self._replace_ksops(path, obj)
        ours = {field: [self._entry(path, field, entry) for entry in obj[field]] for field in DIRECTORY_FIELDS}
        for chart in items(obj, "helmCharts"):
            if release := _release(self._shop, path, obj, chart):
                rendered = [document.obj for document in helm.render(self._shop, release)]
                ours["resources"].append(self._layers[path].add_objects(rendered))
            else:
                # A patch of what that chart would have made would find nothing.
                obj["patches"] = [patch for patch in items(obj, "patches") if self._may_patch_ours(path, patch)]
        rest = {field: value for field, value in obj.items() if field not in (*DIRECTORY_FIELDS, "helmCharts")}
        return self._with_copies(path, rest) | ours

    def _replace_ksops(self, path: Path, obj: Obj) -> None:
        """The files of ksops are taken as they are, encrypted."""
        for entry in list(obj["generators"]):
            plugins = _plugins(self._shop.files, path, entry)
            if plugins and plugins[0]["kind"] == "ksops":
                obj["generators"].remove(entry)
                obj["resources"] += strings_in(plugins[0], "files")
                generated = map(_generator, items(plugins[0], "secretFrom"))
                obj["secretGenerator"] = [*items(obj, "secretGenerator"), *generated]

    def _may_patch_ours(self, path: Path, patch: Obj) -> bool:
        name = text(patch, "path")
        content = self._shop.files[_at(path.parent, name)].text if name else text(patch, "patch")
        return bool(patch.get("target")) or any(kind.name in content for kind in SECRET_KINDS) or "Release" in content

    def _entry(self, path: Path, field: str, entry: str) -> str:
        """Our name for an entry that kustomize might take for a directory, or else a remote address."""
        layer, target = self._layers[path], _at(path.parent, entry)
        if field in PLUGIN_FIELDS and (plugins := _plugins(self._shop.files, path, entry)):
            return layer.add_objects([self._with_copies(path, plugin) for plugin in plugins])
        if self._repository.has_file(source := file_in(target) or target):
            return self._take(layer, source)
        if _REMOTE.match(entry) and layer.leads_nowhere(entry):
            return entry
        raise self._absent(path, entry, source)

    def _with_copies(self, path: Path, obj: Obj) -> Obj:
        def copy(key: str, name: str) -> str:
            if self._repository.has_file(target := _at(path.parent, name)):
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
    chart = _vendored(shop.files, path, obj, entry)
    if not (chart or text(entry, "name") == helm.PSMDB_DB):
        return None
    namespace, by = text(entry, "namespace") or text(obj, "namespace"), Document({}, (shop.files[path].place,), ())
    source = chart or helm.Remote(text(entry, "repo"), text(entry, "version"))
    release = helm.Release(text(entry, "releaseName") or "release-name", namespace, source, by=by)
    for name in strings_in(entry, "valuesFile"):
        release.add_file(shop, _at(path.parent, name), name)
    release.add_inline(mapping(entry, "valuesInline"))
    for name in strings_in(entry, "additionalValuesFiles"):
        release.add_file(shop, _at(path.parent, name), name)
    return release


class _Origins:
    """Which files an object that kustomize built came from, and what it was called there."""

    def __init__(self, files: Files, paths: Sequence[Path]) -> None:
        self._files, self._entry = files, files[paths[0]].place
        self._kustomizations = [files[path] for path in paths if path.name in KUSTOMIZATIONS and files[path].documents]
        self._written: dict[str, list[Document]] = defaultdict(list)
        for path in paths:
            if path.name not in KUSTOMIZATIONS:
                for document in files[path].documents:
                    self._written[document.kind].append(document)

    def document(self, obj: Obj, via: tuple[str, ...]) -> Document:
        """The places are the kustomizations that name the object, their patches, and then its original document."""
        kind, name = text(obj, "kind"), name_of(obj)
        stem = self._written_name(kind, name)
        places = list(self._places_in_kustomizations(kind, stem))
        places += [document.place for document in reversed(self._written[kind]) if document.name == stem]
        return Document(obj, tuple(places) or (self._entry,), via, "" if stem == name else stem)

    def _written_name(self, kind: str, built_name: str) -> str:
        """The longest name in the files that is part of the built name, and between hyphens if one is."""
        names = [document.name for document in self._written[kind]]
        for file in self._kustomizations:
            names += [text(generator, "name") for generator in items(file.obj, _GENERATORS.get(kind, ""))]
        parts = [name for name in names if name and name in built_name]
        between_hyphens = [name for name in parts if f"-{name}-" in f"-{built_name}-"]
        return max(between_hyphens or parts, key=len, default=built_name)

    def _places_in_kustomizations(self, kind: str, name: str) -> Iterator[Place]:
        for file in self._kustomizations:
            patches = items(file.obj, "patches")
            sources = [text(patch, "path") for patch in patches if text(patch, "target", "kind") == kind]
            for generator in items(file.obj, _GENERATORS.get(kind, "")):
                if text(generator, "name") == name:
                    sources += strings_in(generator, "envs") + strings_in(generator, "env")
            for source in filter(None, sources):
                path = _at(file.path.parent, source)
                with suppress(BadInput):
                    yield Place(label_of(path), 1, self._files.read(path))
            if name in file.text or f"kind: {kind}" in file.text:
                yield file.place
