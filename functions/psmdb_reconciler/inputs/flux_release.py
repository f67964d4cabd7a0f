"""Flux's HelmReleases."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..psmdb.objects import Obj, dig, items, mapping, text
from ..suppliers import parse_suppliers
from . import charts, helm, kustomize
from .documents import Document, Place, strings_in
from .failures import Failed, NotRendered, for_another_tool
from .files import CHART
from .flux_kustomization import destination_of, edits_in
from .flux_variables import data_of
from .manifests import SUPPLIERS_BY_NAME
from .rendering import Deployer, objects_in

_LONGEST_NAME, _HASH_DIGITS = 53, 12
# What --set takes for something other than text. None of these is likely to be a credential.
_TYPED = re.compile(r"true|false|null|0|-?[1-9][0-9]{0,5}|\{.*\}", re.IGNORECASE)


def release_name(release: Document) -> str:
    parts = (text(release.spec, "targetNamespace"), release.name)
    name = text(release.spec, "releaseName") or "-".join(filter(None, parts))
    if len(name) <= _LONGEST_NAME:
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{name[: _LONGEST_NAME - _HASH_DIGITS - 1]}-{digest[:_HASH_DIGITS]}"


class HelmRelease(Deployer):
    kind, group = "HelmRelease", "helm.toolkit.fluxcd.io"

    def destination(self) -> str:
        return destination_of(self.spec)

    def _spec_of(self, reference: Obj) -> Obj:
        found = self.find(reference, text(reference, "namespace"))
        return found.spec if found else {}

    def _chart_spec(self) -> Obj:
        reference = mapping(self.spec, "chartRef")
        return self._spec_of(reference) if reference else mapping(self.spec, "chart", "spec")

    def _chart(self) -> Path | helm.Remote | None:
        reference, spec = mapping(self.spec, "chartRef"), self._chart_spec()
        if reference.get("kind") == "OCIRepository":
            url, version = text(spec, "url"), text(spec, "ref", "tag") or text(spec, "ref", "semver")
            named = charts.names_the_chart(url or text(reference, "name"))
            return helm.Remote(url.rpartition("/")[0], version) if named else None
        name, source = text(spec, "chart") or text(reference, "name"), mapping(spec, "sourceRef")
        if source.get("kind") == "HelmRepository":
            named = charts.names_the_chart(name)
            return helm.Remote(text(self._spec_of(source), "url"), text(spec, "version")) if named else None
        if name and (path := self.shop.files.locate(name, self.by)) and charts.is_chart(path):
            return path
        return helm.Remote("", "") if charts.names_the_chart(name) else None

    def _values_files(self) -> list[str]:
        spec = self._chart_spec()
        return strings_in(spec, "valuesFile") + strings_in(spec, "valuesFiles")

    def inputs(self) -> Iterator[Path]:
        if isinstance(chart := self._chart(), Path):
            yield chart / CHART
            yield from filter(None, (self.shop.files.locate(file, self.by) for file in self._values_files()))

    def names_a_cluster(self) -> bool:
        if (chart := self._chart()) is None:
            return charts.describes_a_cluster(mapping(self.spec, "values"))
        return isinstance(chart, helm.Remote)

    def render(self) -> list[Document]:
        if (chart := self._chart()) is None:
            if self.names_a_cluster():
                raise for_another_tool("its values describe a cluster, for a chart that is not in this repository")
            return []
        namespace = text(self.spec, "targetNamespace") or self.by.namespace
        release = helm.Release(release_name(self.by), namespace, chart, self.by)
        self._add_values_files(release)
        for reference in items(self.spec, "valuesFrom"):
            self._add_values(release, reference)
        release.add_inline(mapping(self.spec, "values"))
        documents = self._post_rendered(helm.render(self.shop, release))
        common = mapping(self.spec, "commonMetadata")
        return [document.with_default_namespace(namespace).with_marks(common) for document in documents]

    def _post_rendered(self, documents: list[Document]) -> list[Document]:
        for renderer in items(self.spec, "postRenderers"):
            if documents and (edits := edits_in(mapping(renderer, "kustomize"))):
                try:
                    documents = kustomize.patched(self.shop, documents, edits)
                except Failed as error:
                    raise NotRendered(f"{error} on its postRenderers", advice="Correct those patches.") from None
        return documents

    def _add_values_files(self, release: helm.Release) -> None:
        """They take the place of the chart's own values.yaml."""
        files = self._values_files()
        if not isinstance(release.chart, Path):
            if files and files != [charts.VALUES]:
                raise release.failure_over_values("its valuesFiles lie in a chart that is not in this repository")
            return
        may_be_missing = self._chart_spec().get("ignoreMissingValuesFiles") is True
        for file in files:
            if (path := self.shop.files.locate(file, self.by)) or not may_be_missing:
                release.add_file(self.shop, path, file)
                release.takes_defaults = False

    def _add_values(self, release: helm.Release, reference: Obj) -> None:
        kind, name = text(reference, "kind"), text(reference, "name")
        key = text(reference, "valuesKey") or charts.VALUES
        source = self.find(reference)
        data = data_of(source) if source else {}
        place, value = (source or self.by).place, data.get(key)
        is_supplied = source is None and kind == "Secret" and self._is_supplied(name)
        if reference.get("optional") is True and key not in data and not is_supplied:
            self.shop.note(f"{self.by.place} was rendered without its optional values in {kind} {name}.")
        elif target := text(reference, "targetPath"):
            release.values = [earlier for earlier in release.values if earlier.key != target]
            release.values.append(_setting(release, reference, value, place))
        elif value is None:
            state = "encrypted" if key in data else "not in the input, or nothing there deploys them"
            raise release.failure_over_values(f"its values in {kind} {name} are {state}")
        else:
            release.values = [earlier for earlier in release.values if not _is_overridden(earlier, value)]
            # If a generator made the value from a file, that file is the one to edit.
            places = source.places if source else ()
            originals = (one for one in places if one.text == value)
            release.values.append(helm.Values(value, next(originals, place), edited_in=places))

    def _is_supplied(self, secret: str) -> bool:
        written = (document for file in self.shop.files.all_read() for document in file.documents)
        nearby = (one for one in written if one.kind in SUPPLIERS_BY_NAME and one.namespace in ("", self.by.namespace))
        suppliers = (supplier for one in nearby for supplier in parse_suppliers(SUPPLIERS_BY_NAME[one.kind], one.obj))
        return any(supplier.target == secret for supplier in suppliers)


def _setting(release: helm.Release, reference: Obj, value: str | None, place: Place) -> helm.Values:
    """Flux reads the value as --set would. Text goes to helm in a file, and so stays off the command line."""
    target = text(reference, "targetPath")
    if value is None or reference.get("literal") is True:
        return helm.Values("${UNKNOWN}" if value is None else value, place, "--set-file", target)
    if value[:1] in ("'", '"') and value.endswith(value[0]):
        value = value.strip("'\"")
    elif _TYPED.fullmatch(value):
        return helm.Values(value, place, "--set", target)
    if "," in re.sub(r"\\.", "", value, flags=re.DOTALL).removesuffix(","):
        cause = f"the value for {target} has a comma, where Flux begins another setting"
        raise NotRendered(cause, advice="Give that entry of valuesFrom literal: true, or put a backslash before it.")
    return helm.Values(re.sub(r"\\(.)|,", r"\1", value, flags=re.DOTALL), place, "--set-file", target)


def _is_overridden(earlier: helm.Values, later: str) -> bool:
    """helm puts a single setting over every file, and Flux only over those before it."""
    with suppress(Failed):
        return bool(earlier.key) and any(dig(obj, *earlier.key.split(".")) is not None for obj in objects_in(later))
    return False
