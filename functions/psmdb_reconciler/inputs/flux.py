"""Flux's Kustomizations and HelmReleases."""

import base64
import binascii
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml

from psmdb_reconciler.inputs import helm, kustomize
from psmdb_reconciler.inputs.documents import Document, strings_in
from psmdb_reconciler.inputs.files import CHART
from psmdb_reconciler.inputs.rendering import Deployer, Failed, NotRendered, Workshop, objects_in
from psmdb_reconciler.psmdb.objects import Obj, items, mapping, text

_VARIABLE = re.compile(r"\$(\$)|\$\{(\w+)(?::?[-=]([^}]*))?\}")
_SUBSTITUTE = "kustomize.toolkit.fluxcd.io/substitute"


def _data(shop: Workshop, reference: Obj, by: Document) -> dict[str, str | None] | None:
    """The ConfigMap's or Secret's values; None for one that is encrypted."""
    source = shop.find(text(reference, "kind"), text(reference, "name"), by.namespace, by)
    if source is None:
        return None
    data: dict[str, str | None] = {}
    for part in ("data", "stringData"):
        for key, value in mapping(source.obj, part).items():
            try:
                encoded = part == "data" and source.is_a("Secret")
                plain = base64.b64decode(str(value)).decode() if encoded else str(value)
            except (binascii.Error, ValueError):
                plain = None
            data[key] = None if str(value).startswith("ENC[") or (plain or "").startswith("ENC[") else plain
    return data


class Kustomization(Deployer):
    kind, group = "Kustomization", "kustomize.toolkit.fluxcd.io"

    def _directory(self) -> Path | None:
        directory = self.shop.files.locate(text(self.spec, "path"), self.by)
        # Every repository has a top, so that path does not show which one is meant.
        at_top = not text(self.spec, "path").strip("./")
        ours = not at_top or text(self.spec, "sourceRef", "name") == "flux-system"
        return directory if directory and directory.is_dir() and ours else None

    def _components(self, directory: Path) -> list[Path]:
        return [(directory / name).resolve() for _, name in strings_in(self.spec.get("components"))]

    def inputs(self) -> Iterator[Path]:
        if directory := self._directory():
            yield from _entries(directory)
            yield from filter(None, map(kustomize.file_in, self._components(directory)))

    def render(self) -> list[Document]:
        if (directory := self._directory()) is None or not (entries := list(_entries(directory))):
            return []
        overlay = {key: self.spec.get(key) for key in ("namePrefix", "nameSuffix", "images")}
        overlay["patches"] = [
            {key: each.get(key) for key in ("patch", "target")} for each in items(self.spec, "patches")
        ]
        overlay |= {"namespace": text(self.spec, "targetNamespace"), "components": self._components(directory)}
        documents = kustomize.build(self.shop, entries, (*self.by.via, self.by.ref), overlay)
        return self._substituted(documents) if mapping(self.spec, "postBuild") else documents

    def _substituted(self, documents: list[Document]) -> list[Document]:
        """A variable whose value is not in the input stays as it is, and is then not inspected."""
        values: dict[str, str | None] = {}
        complete = True
        for reference in items(self.spec, "postBuild", "substituteFrom"):
            data = _data(self.shop, reference, self.by)
            values, complete = values | (data or {}), complete and data is not None
        values |= {key: str(value) for key, value in mapping(self.spec, "postBuild", "substitute").items()}

        def value_of(match: re.Match[str]) -> str:
            if match[1]:
                return "$"
            if (value := values.get(match[2], "" if complete else None)) is None:
                return match[0]
            return value.replace("\n", "") or match[3] or ""

        def substituted(document: Document) -> Document:
            marks = (text(document.obj, "metadata", part, _SUBSTITUTE) for part in ("labels", "annotations"))
            if "disabled" in marks or not any("$" in value for _, value in strings_in(document.obj)):
                return document
            try:
                content = _VARIABLE.sub(value_of, yaml.safe_dump(document.obj, width=1 << 30))
                return replace(document, obj=objects_in(content)[0][1])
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


class HelmRelease(Deployer):
    kind, group = "HelmRelease", "helm.toolkit.fluxcd.io"

    def _source(self, reference: Obj) -> Obj:
        namespace = text(reference, "namespace") or self.by.namespace
        found = self.shop.find(text(reference, "kind"), text(reference, "name"), namespace, self.by)
        return found.spec if found else {}

    def _chart(self) -> Path | helm.Remote | None:
        chart, reference = mapping(self.spec, "chart", "spec"), mapping(self.spec, "chartRef")
        if reference.get("kind") == "OCIRepository":
            source = self._source(reference)
            url, version = text(source, "url"), text(source, "ref", "tag") or text(source, "ref", "semver")
            named = helm.names_the_chart(url or text(reference, "name"))
            return helm.Remote(url.rpartition("/")[0], version) if named else None
        chart = self._source(reference) if reference else chart
        name, source = text(chart, "chart"), mapping(chart, "sourceRef")
        if source.get("kind") == "HelmRepository":
            named = helm.names_the_chart(name)
            return helm.Remote(text(self._source(source), "url"), text(chart, "version")) if named else None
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
        target = text(self.spec, "targetNamespace")
        name = text(self.spec, "releaseName") or "-".join(filter(None, (target, self.by.name)))
        release = helm.Release(name, target or self.by.namespace, chart, self.by)
        for _, file in strings_in(mapping(self.spec, "chart", "spec").get("valuesFiles")):
            if isinstance(chart, Path):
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
        kind, name, path = (text(reference, key) for key in ("kind", "name", "targetPath"))
        key = text(reference, "valuesKey") or "values.yaml"
        data = _data(self.shop, reference, self.by) or {}
        source = self.shop.find(kind, name, self.by.namespace, self.by)
        place, value = source.place if source else self.by.place, data.get(key)
        if reference.get("optional") is True and key not in data:
            self.shop.notes[f"{self.by.place} was rendered without its optional values in {kind} {name}."] = None
        elif path:
            # A Secret's value stays off the command line.
            flag = "--set" if value and kind == "ConfigMap" else "--set-file"
            release.values.append(helm.Values("${UNKNOWN}" if value is None else value, place, flag, path))
        elif value is None:
            release.values.append(helm.Values("", place))
            raise release.failure(
                f"its values in {kind} {name} are {'encrypted' if key in data else 'not in the input'}"
            )
        else:
            # The file that a generator made it from is the one to edit.
            files = (each for each in self.shop.files.all_read() if each.text == value)
            release.values.append(helm.Values(value, next((each.place for each in files), place)))
