"""Kustomizations, built by kustomize or kubectl in a copy of their files. No plugin runs."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from psmdb_reconciler.inputs import helm
from psmdb_reconciler.inputs.documents import Document, strings_in
from psmdb_reconciler.inputs.files import CHART, KUSTOMIZATIONS, Files, label_of
from psmdb_reconciler.inputs.origins import Origins
from psmdb_reconciler.inputs.rendering import Failed, NotRendered, Workshop, objects_in, write_copy
from psmdb_reconciler.inputs.shapes import SECRET_KINDS
from psmdb_reconciler.psmdb.objects import Obj, items, mapping, text

_DIRECTORIES = ("resources", "bases", "components", "generators", "transformers")
_FILES = (
    *("path", "files", "envs", "env", "patches", "patchesStrategicMerge", "configurations", "crds"),
    *("valuesFile", "additionalValuesFiles"),
)
_REMOTE = re.compile(r"\w+://|git@|github\.com/|.*\.git\b|.*\?ref=")


def file_in(directory: Path) -> Path | None:
    return next((path for name in KUSTOMIZATIONS if (path := directory / name).is_file()), None)


def _content(files: Files, path: Path) -> Obj:
    return next((each.obj for each in files[path].documents), {})


def _references(obj: Obj) -> Iterator[tuple[str, str]]:
    for key, value in strings_in(obj):
        if key in (*_DIRECTORIES, *_FILES) and "\n" not in value and not _REMOTE.match(value):
            yield key, value.rpartition("=")[2] if key == "files" else value


def _at(directory: Path, name: str) -> Path:
    return Path(os.path.normpath(directory / name))


def inputs_of(files: Files, path: Path) -> Iterator[Path]:
    obj = _content(files, path)
    for key, name in _references(obj):
        target = _at(path.parent, name)
        if os.path.isfile(target):
            yield target
            for plugin in files[target].documents if key in ("generators", "transformers") else ():
                named = (_at(path.parent, each) for _, each in _references(plugin.obj))
                yield from filter(os.path.isfile, named)
        elif key in _DIRECTORIES and os.path.isdir(target) and (nested := file_in(target)):
            yield nested
    yield from (chart / CHART for each in items(obj, "helmCharts") if (chart := _vendored(path, obj, each)))


def _vendored(path: Path, obj: Obj, entry: Obj) -> Path | None:
    chart = _at(path.parent / (text(obj, "helmGlobals", "chartHome") or "charts"), text(entry, "name"))
    return chart if os.path.isfile(chart / CHART) else None


def _closure(files: Files, entries: Sequence[Path]) -> list[Path]:
    """Each file before those that it names."""
    found, waiting = dict[Path, None](), list(reversed(entries))
    while waiting:
        if (path := waiting.pop()) not in found:
            found[path] = None
            if path.name in KUSTOMIZATIONS:
                waiting += reversed(list(inputs_of(files, path)))
    return list(found)


def build(shop: Workshop, entries: Sequence[Path], via: tuple[str, ...], overlay: Obj | None = None) -> list[Document]:
    """`entries` are manifests and kustomization files. `overlay` is laid over them; its components are paths."""
    overlay = {key: value for key, value in (overlay or {}).items() if value}
    components = [path for each in overlay.get("components", ()) if (path := file_in(each))]
    paths, mirror = _closure(shop.files, [*entries, *components]), shop.scratch()
    shop.used.update(paths)
    command = ("kubectl", "kustomize", label_of(Path(os.path.commonpath([each.parent for each in entries]))))

    def relative(path: Path) -> str:
        return str(Path("files", *(path.parent if path.name in KUSTOMIZATIONS else path).parts[1:]))

    root = shop.files.root_of(entries[0].parent)
    for path in paths:
        if (root / ".git").exists() and not path.resolve().is_relative_to(root):
            raise NotRendered(f"it names {label_of(path)}, which is outside the repository", *command)
        (copy := Path(mirror, "files", *path.parts[1:])).parent.mkdir(parents=True, exist_ok=True)
        if path.name in KUSTOMIZATIONS:
            write_copy(copy, json.dumps(_without_plugins(shop, path, copy.parent, command), ensure_ascii=False))
        else:
            shutil.copyfile(path, copy)
    overlay |= {"resources": list(map(relative, entries)), "components": list(map(relative, components))}
    try:
        objects = _run(shop, mirror, overlay)
    except Failed as error:
        cause = f"{error}{', and no plugin is run' * ('plugin' in error.errors)}"
        raise NotRendered(cause, *command, advice="This shows why; or render it yourself:") from None
    written = [each for path in paths if path.name not in KUSTOMIZATIONS for each in shop.files[path].documents]
    layers = [path for path in paths if path.name in KUSTOMIZATIONS]
    shop.left_out.update(each for path in layers for each in path.parent.iterdir())
    origins = Origins(shop.files, layers, written, shop.files[entries[0]].place)
    return [origins.document(obj, via) for obj in objects]


def _run(shop: Workshop, directory: Path, kustomization: Obj) -> list[Obj]:
    write_copy(directory / KUSTOMIZATIONS[0], json.dumps(kustomization, ensure_ascii=False))
    program = ["kustomize", "build"] if shutil.which("kustomize") else ["kubectl", "kustomize"]
    # As Flux does. The copy holds no file that the kustomization may not read.
    return [obj for _, obj in objects_in(shop.run([*program, "--load-restrictor=LoadRestrictionsNone", directory]))]


def patched(shop: Workshop, documents: list[Document], patches: list[Obj]) -> list[Document]:
    write_copy((directory := shop.scratch()) / "all.json", _as_list(documents))
    inline = [{key: each[key] for key in ("patch", "target") if key in each} for each in patches]
    objects = _run(shop, directory, {"resources": ["all.json"], "patches": inline})
    return [Document(obj, documents[0].places, documents[0].via) for obj in objects]


def _as_list(documents: Sequence[Document]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": [each.obj for each in documents]})


def _without_plugins(shop: Workshop, path: Path, copy: Path, command: Sequence[str]) -> Obj:
    """Charts are rendered beforehand, and the files of ksops are taken as they are, encrypted."""
    file, obj = shop.files[path], dict(_content(shop.files, path))
    if file.fault:
        raise NotRendered(file.fault, *command)
    for key, name in _references(obj):
        if os.path.isabs(name) and key != "path":
            raise NotRendered(f"{file.label} names a file by an absolute path", *command)
        if key in (*_DIRECTORIES, "files", "envs") and not os.path.exists(path.parent / name):
            raise NotRendered(f"{file.label} names {name}, which does not exist", *command)
    resources = [name for key, name in strings_in({"resources": obj.get("resources")})]
    generators = [name for key, name in strings_in({"generators": obj.get("generators")})]
    for name in [each for each in generators if os.path.isfile(path.parent / each)]:
        if (plugin := _content(shop.files, _at(path.parent, name))).get("kind") == "ksops":
            generators.remove(name)
            resources += [each for _, each in _references({"files": plugin.get("files")})]
            obj["secretGenerator"] = [*items(obj, "secretGenerator"), *map(_generator, items(plugin, "secretFrom"))]
    for number, entry in enumerate(items(obj, "helmCharts")):
        if release := _release(shop, path, obj, entry):
            resources.append(f"chart-{number}.json")
            write_copy(copy / resources[-1], _as_list(helm.render(shop, release)))
        else:
            # A patch of what that chart would have made would find nothing.
            obj["patches"] = [each for each in items(obj, "patches") if _may_patch_ours(shop.files, path, each)]
    obj.pop("helmCharts", None)
    return obj | {"resources": resources, "generators": generators}


def _generator(secret_from: Obj) -> Obj:
    named = {key: text(secret_from, "metadata", key) for key in ("name", "namespace")}
    sources = {key: secret_from[key] for key in ("files", "envs") if key in secret_from}
    return named | sources | {"options": {"disableNameSuffixHash": True}}


def _may_patch_ours(files: Files, path: Path, patch: Obj) -> bool:
    content = files[_at(path.parent, text(patch, "path"))].text if text(patch, "path") else text(patch, "patch")
    return bool(patch.get("target")) or any(kind.name in content for kind in SECRET_KINDS) or "Release" in content


def _release(shop: Workshop, path: Path, obj: Obj, entry: Obj) -> helm.Release | None:
    chart = _vendored(path, obj, entry)
    if not (chart or text(entry, "name") == helm.PSMDB_DB):
        return None
    release = helm.Release(
        text(entry, "releaseName") or "release-name",
        text(entry, "namespace") or text(obj, "namespace"),
        chart or helm.Remote(text(entry, "repo"), text(entry, "version")),
        Document({}, (shop.files[path].place,), ()),
    )
    for _, name in _references({"valuesFile": entry.get("valuesFile")}):
        release.add_file(shop, _at(path.parent, name), name)
    release.add_inline(mapping(entry, "valuesInline"))
    for _, name in _references({"additionalValuesFiles": entry.get("additionalValuesFiles")}):
        release.add_file(shop, _at(path.parent, name), name)
    return release
