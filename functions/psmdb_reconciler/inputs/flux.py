"""Flux's Kustomizations and HelmReleases."""

import base64
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml

from ..psmdb.objects import Obj, items, mapping, text
from . import helm, kustomize
from .documents import Document, strings_in
from .files import CHART
from .rendering import Deployer, Failed, NotRendered, objects_in

_VARIABLE = re.compile(r"\$(\$)|\$\{(\w+)(?::?[-=]([^}]*))?\}")
_SUBSTITUTE = "kustomize.toolkit.fluxcd.io/substitute"


def _data(source: Document) -> dict[str, str | None]:
    """A ConfigMap's or Secret's values, with None for a value that is encrypted."""
    data: dict[str, str | None] = {}
    for part in ("data", "stringData"):
        for key, value in mapping(source.obj, part).items():
            data[key] = _plain(str(value), encoded=part == "data" and source.is_a("Secret"))
    return data


def _plain(value: str, *, encoded: bool) -> str | None:
    try:
        plain = base64.b64decode(value).decode() if encoded else value
    except ValueError:
        return None
    return None if value.startswith("ENC[") or plain.startswith("ENC[") else plain


class Kustomization(Deployer):
    kind, group = "Kustomization", "kustomize.toolkit.fluxcd.io"

    def _directory(self) -> Path | None:
        directory = self.shop.files.locate(text(self.spec, "path"), self.by)
        # Every repository has a top, so that path does not show which one is meant.
        at_top = not text(self.spec, "path").strip("./")
        ours = not at_top or text(self.spec, "sourceRef", "name") == "flux-system"
        return directory if directory and directory.is_dir() and ours else None

    def inputs(self) -> Iterator[Path]:
        if directory := self._directory():
            yield from _entries(directory)
            yield from filter(None, map(kustomize.file_in, kustomize.overlay_of(self.spec, directory)["components"]))

    def render(self) -> list[Document]:
        if (directory := self._directory()) is None or not (entries := list(_entries(directory))):
            return []
        overlay = kustomize.overlay_of(self.spec, directory)
        overlay |= {"namespace": text(self.spec, "targetNamespace"), "images": self.spec.get("images")}
        documents = kustomize.build(self.shop, entries, (*self.by.via, self.by.ref), overlay)
        return self._substituted(documents) if mapping(self.spec, "postBuild") else documents

    def _substituted(self, documents: list[Document]) -> list[Document]:
        """A variable whose value is not in the input stays as it is, and is then not inspected."""
        values: dict[str, str | None] = {}
        complete = True
        for reference in items(self.spec, "postBuild", "substituteFrom"):
            if source := self.find(reference):
                values |= _data(source)
            else:
                complete = False
        values |= {key: str(value) for key, value in mapping(self.spec, "postBuild", "substitute").items()}

        def value_of(match: re.Match[str]) -> str:
            if match[1]:
                return "$"
            if (value := values.get(match[2], "" if complete else None)) is None:
                return match[0]
            return value.replace("\n", "") or match[3] or ""

        def substituted(document: Document) -> Document:
            marks = (text(document.obj, "metadata", part, _SUBSTITUTE) for part in ("labels", "annotations"))
            if "disabled" in marks or not any("$" in value for value in strings_in(document.obj)):
                return document
            try:
                content = _VARIABLE.sub(value_of, yaml.safe_dump(document.obj, width=1 << 30))
                return replace(document, obj=objects_in(content)[0])
            except Failed:
                return document

        return list(map(substituted, documents))


def _entries(directory: Path) -> Iterator[Path]:
    """Without a kustomization file, Flux takes every manifest, and every directory that has one."""
    if file := kustomize.file_in(directory):
        yield file
        return
    for path in sorted(directory.iterdir()):
        if path.is_dir() and not path.is_symlink() and not path.name.startswith("."):
            yield from _entries(path)
        elif path.suffix in (".yaml", ".yml") and path.is_file() and path.name != ".sops.yaml":
            yield path


def release_name(release: Document) -> str:
    parts = (text(release.spec, "targetNamespace"), release.name)
    return text(release.spec, "releaseName") or "-".join(filter(None, parts))


class HelmRelease(Deployer):
    kind, group = "HelmRelease", "helm.toolkit.fluxcd.io"

    def _spec_of(self, reference: Obj) -> Obj:
        found = self.find(reference, text(reference, "namespace"))
        return found.spec if found else {}

    def _chart(self) -> Path | helm.Remote | None:
        reference = mapping(self.spec, "chartRef")
        spec = self._spec_of(reference) if reference else mapping(self.spec, "chart", "spec")
        if reference.get("kind") == "OCIRepository":
            url, version = text(spec, "url"), text(spec, "ref", "tag") or text(spec, "ref", "semver")
            named = helm.names_the_chart(url or text(reference, "name"))
            return helm.Remote(url.rpartition("/")[0], version) if named else None
        name, source = text(spec, "chart"), mapping(spec, "sourceRef")
        if source.get("kind") == "HelmRepository":
            named = helm.names_the_chart(name)
            return helm.Remote(text(self._spec_of(source), "url"), text(spec, "version")) if named else None
        if name and (path := self.shop.files.locate(name, self.by)) and (path / CHART).is_file():
            return path
        return helm.Remote("", "") if helm.names_the_chart(name) else None

    def inputs(self) -> Iterator[Path]:
        if isinstance(chart := self._chart(), Path):
            yield chart / CHART

    def names_a_cluster(self) -> bool:
        return isinstance(self._chart(), helm.Remote)

    def render(self) -> list[Document]:
        if (chart := self._chart()) is None:
            return []
        namespace = text(self.spec, "targetNamespace") or self.by.namespace
        release = helm.Release(release_name(self.by), namespace, chart, self.by)
        if isinstance(chart, Path):
            for file in strings_in(self.spec, "chart", "spec", "valuesFiles"):
                release.add_file(self.shop, self.shop.files.locate(file, self.by), file)
        for reference in items(self.spec, "valuesFrom"):
            self._add_values(release, reference)
        release.add_inline(mapping(self.spec, "values"))
        documents = helm.render(self.shop, release)
        for renderer in items(self.spec, "postRenderers"):
            if documents and (patches := items(renderer, "kustomize", "patches")):
                try:
                    documents = kustomize.patched(self.shop, documents, patches)
                except Failed as error:
                    raise NotRendered(f"{error} on its postRenderers") from None
        return documents

    def _add_values(self, release: helm.Release, reference: Obj) -> None:
        kind, name = text(reference, "kind"), text(reference, "name")
        key = text(reference, "valuesKey") or "values.yaml"
        source = self.find(reference)
        data = _data(source) if source else {}
        place, value = (source or self.by).place, data.get(key)
        if reference.get("optional") is True and key not in data:
            self.shop.notes[f"{self.by.place} was rendered without its optional values in {kind} {name}."] = None
        elif target := text(reference, "targetPath"):
            # A Secret's value stays off the command line.
            flag = "--set" if value and kind == "ConfigMap" else "--set-file"
            release.values.append(helm.Values("${UNKNOWN}" if value is None else value, place, flag, target))
        elif value is None:
            release.values.append(helm.Values("", place))
            state = "encrypted" if key in data else "not in the input"
            raise release.failure(f"its values in {kind} {name} are {state}")
        else:
            # If a generator made the value from a file, that file is the one to edit.
            originals = (file.place for file in self.shop.files.all_read() if file.text == value)
            release.values.append(helm.Values(value, next(originals, place)))
