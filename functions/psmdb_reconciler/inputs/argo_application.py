"""Argo CD's Applications."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ..psmdb.objects import Obj, items, mapping, text
from .argo_source import Source
from .documents import Document
from .rendering import Deployer

_OWN_CLUSTER = ("https://kubernetes.default.svc", "in-cluster")


def sources_of(spec: Obj) -> list[Obj]:
    return items(spec, "sources") or [mapping(spec, "sourceHydrator", "drySource") or mapping(spec, "source")]


class Application(Deployer):
    kind, group = "Application", "argoproj.io"

    @cached_property
    def _sources(self) -> list[Source]:
        return [Source(self.shop, self.by, source) for source in sources_of(self.spec)]

    def destination(self) -> str:
        named = text(self.spec, "destination", "server") or text(self.spec, "destination", "name")
        return "" if named in _OWN_CLUSTER else named

    def inputs(self) -> Iterator[Path]:
        for source in self._sources:
            yield from source.inputs()

    def names_a_cluster(self) -> bool:
        return any(source.names_a_cluster() for source in self._sources)

    def render(self) -> list[Document]:
        """Of two objects with one name, Argo CD applies the last."""
        namespace, by_name = text(self.spec, "destination", "namespace"), {}
        for source in self._sources:
            for rendered in source.render(self.via):
                document = rendered.with_default_namespace(namespace)
                by_name[text(document.obj, "apiVersion"), document.ref, document.namespace] = document
        return list(by_name.values())
