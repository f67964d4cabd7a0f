"""Follows what deploys what, from the top, and renders only the branches that lead to a wanted file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from psmdb_reconciler.inputs import argo_cd, flux, helm, kustomize
from psmdb_reconciler.inputs.documents import Document, Place, strings_in
from psmdb_reconciler.inputs.files import CHART, KUSTOMIZATIONS, File, label_of
from psmdb_reconciler.inputs.rendering import Deployer, NotRendered, Workshop
from psmdb_reconciler.psmdb.objects import CLUSTER, RESTORE, dig, text

_DEPLOYERS: tuple[type[Deployer], ...] = (flux.Kustomization, flux.HelmRelease, argo_cd.Application)
_MAX_CHAIN = 12
_CLUSTER_IN_TEXT = re.compile(
    rf"^[^#\n]*kind\W*[:=]\W*{CLUSTER.name}\b|^[^#\n]*(chart|name|path|url)\w*\W*[:=][^#\n]*\b{helm.PSMDB_DB}[\"',]*\s*(#.*)?$",
    re.MULTILINE | re.IGNORECASE,
)
_PIPE_IT = "Pipe what your tool makes of it into doctor -f -, and leave the file out with --exclude."


class Unchecked(NamedTuple):
    place: Place
    subject: str
    error: NotRendered


def without_owners(content: str) -> str:
    return re.sub(r"ownerReferences(.*\n){1,7}", "", content)


def mentions_a_cluster(content: str) -> bool:
    """For text that cannot be parsed."""
    if "psmdb" not in content and CLUSTER.name not in content:
        return False
    if re.search(rf"^kind\W+{CLUSTER.name}\b", content, re.MULTILINE):
        return True
    # A definition or a rule about the kind is no cluster.
    content = without_owners(content)
    lines = [match[0] for match in _CLUSTER_IN_TEXT.finditer(content)]
    return any(CLUSTER.name not in line or f"{CLUSTER.group}/" in content for line in lines)


def _names_the_chart(document: Document) -> bool:
    """As helmfile, Fleet and an ApplicationSet do."""
    pairs = (*strings_in(document.obj), ("chart", text(document.spec, "forProvider", "chart", "name")))
    named = any(key in ("chart", "chartName") and helm.names_the_chart(value) for key, value in pairs)
    is_source = text(document.obj, "apiVersion").startswith("source.toolkit.fluxcd.io/")
    return named and not is_source and not dig(document.obj, "metadata", "uid")


def _is_values(file: File, document: Document) -> bool:
    return helm.is_values(document.obj, named=file.named) and file.path.name not in (CHART, *KUSTOMIZATIONS)


@dataclass
class Deployments:
    shop: Workshop
    documents: list[Document] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Renderings that failed, and hold no cluster themselves."""
    _edges: dict[Path, list[Path]] = field(default_factory=dict)
    _done: dict[tuple[str, ...], tuple[list[Document] | NotRendered, set[Path]]] = field(default_factory=dict)
    _wanted: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        waiting = list(self.shop.files.found)
        while waiting:
            if (path := waiting.pop()) not in self._edges:
                self._edges[path] = list(self._inputs_of(self.shop.files[path]))
                waiting += self._edges[path]
        self._clusters = {path for path in self._edges if self._holds_a_cluster(self.shop.files[path])}

    def _deployer(self, document: Document) -> Deployer | None:
        kinds = (each for each in _DEPLOYERS if document.is_a(each.kind, each.group))
        # In a dump, what it deploys is there already.
        return (
            None if dig(document.obj, "metadata", "uid") else next((each(self.shop, document) for each in kinds), None)
        )

    def _inputs_of(self, file: File) -> Iterator[Path]:
        if file.path.name in KUSTOMIZATIONS and not any(map(self._deployer, file.documents)):
            yield from kustomize.inputs_of(self.shop.files, file.path)
        elif file.path.name == CHART:
            yield from helm.inputs_of(self.shop.files, file.path.parent)
            yield from helm.environments_of(file.path.parent)
        for deployer in filter(None, map(self._deployer, file.documents)):
            yield from deployer.inputs()

    def _holds_a_cluster(self, file: File) -> bool:
        if file.path.name == CHART:
            names = (text(each, "name") for each in helm.dependencies(self.shop.files, file.path.parent))
            return helm.PSMDB_DB in names or any(file.path.parent.glob(f"charts/{helm.PSMDB_DB}-*.tgz"))
        if file.path.name in KUSTOMIZATIONS and file.named:
            return True
        if file.template or file.fault or file.path.name in KUSTOMIZATIONS:
            return mentions_a_cluster(file.text)
        return any(
            each.obj.get("kind") in (CLUSTER.name, RESTORE.name)
            or _is_values(file, each)
            or ((deployer := self._deployer(each)) and deployer.names_a_cluster())
            or (helm.PSMDB_DB in file.text and _names_the_chart(each))
            for each in file.documents
        )

    def follow(self, also_wanted: Callable[[File], bool] = lambda file: False) -> None:
        """Begins anew, and renders nothing twice."""
        shop, parents = self.shop, defaultdict(list)
        for path, inputs in self._edges.items():
            for each in inputs:
                parents[each].append(path)
        seeds = self._clusters | {path for path in self._edges if also_wanted(shop.files[path])}
        self._wanted = _reach(seeds, lambda path: parents[path])
        self.documents, self.unchecked, self.skipped, shop.used = [], [], {}, set()

        def rank(path: Path) -> tuple[bool, int, bool]:
            reach = _reach({path}, lambda each: [child for child in self._edges[each] if child in self._wanted])
            # A values file comes last, since a release may yet take it.
            is_values = any(_is_values(shop.files[path], each) for each in shop.files[path].documents)
            return is_values, -len(reach), path.name not in (CHART, *KUSTOMIZATIONS)

        for path in sorted((each for each in shop.files.found if each in self._wanted), key=rank):
            if path not in shop.used or (shop.files[path].named and path.name in KUSTOMIZATIONS):
                self._start_at(shop.files[path])
        # The rest counts as it is written: Secrets, namespaces, the operator.
        for path, file in shop.files.found.items():
            if path not in shop.used and path not in self._wanted:
                self.documents += file.documents

    def _start_at(self, file: File) -> None:
        shop, directory = self.shop, file.path.parent
        if file.path.name == CHART:
            self._start_at_chart(file)
        elif file.path.name in KUSTOMIZATIONS and not any(map(self._deployer, file.documents)):
            label = label_of(directory) if directory != Path.cwd() else "."
            # A component is only ever a part.
            if not any(each.obj.get("kind") == "Component" for each in file.documents):
                self._attempt((label,), file.place, label, lambda: kustomize.build(shop, [file.path], (label,)))
        elif file.template and file.path in self._clusters:
            self.unchecked.append(Unchecked(file.place, file.label, NotRendered("it is a template", advice=_PIPE_IT)))
        elif not file.fault:
            for document in file.documents:
                self._take(document, values=_is_values(file, document))

    def _start_at_chart(self, file: File) -> None:
        """Once with each values file beside it, or else as it is."""
        shop, chart = self.shop, file.path.parent
        inputs = _reach({file.path}, lambda path: self._edges[path] if path.name == CHART else [])
        if chart == shop.chart and not file.named:
            shop.used |= inputs
            return
        choices = [each for each in helm.environments_of(chart) if not shop.files.excludes(each)]
        for values in choices or (None,):
            label = label_of(values or chart)
            place = Place(label) if values else file.place
            self._attempt((label,), place, label, partial(helm.render_alone, shop, chart, values), inputs)

    def _take(self, document: Document, *, values: bool = False) -> None:
        shop, key = self.shop, (*document.via, document.ref, document.namespace, str(document.place))
        if deployer := self._deployer(document):
            inputs = set(deployer.inputs())
            # Flux's own Kustomization deploys itself.
            again = document.via[1:].count(document.ref) > (document.name != "flux-system")
            if (deployer.names_a_cluster() or inputs & self._wanted) and not again and len(document.via) < _MAX_CHAIN:
                charts = _reach({each for each in inputs if each.name == CHART}, lambda path: self._edges.get(path, []))
                self._attempt(key, document.place, document.ref, deployer.render, charts, deployer.names_a_cluster())
        elif values:
            release = helm.Release(helm.PSMDB_DB, "", helm.Remote("", ""), Document({}, document.places, document.via))
            release.values.append(helm.Values(document.place.text, document.place, file=document.place.file))
            self._attempt(key, document.place, document.place.file, lambda: helm.render(shop, release), names_one=True)
        elif _names_the_chart(document) and not text(document.obj, "apiVersion").startswith(CLUSTER.group):
            error = NotRendered(f"it names chart {helm.PSMDB_DB}, for a tool that doctor does not run", advice=_PIPE_IT)
            self.unchecked.append(Unchecked(document.place, document.ref, error))
        else:
            self.documents.append(document)

    def _attempt(
        self,
        key: tuple[str, ...],
        place: Place,
        subject: str,
        render: Callable[[], list[Document]],
        inputs: set[Path] | None = None,
        names_one: bool = False,
    ) -> None:
        shop = self.shop
        if key not in self._done:
            shop.files.progress(subject)
            before, shop.used = shop.used, set(inputs or ())
            try:
                self._done[key] = (rendered := render()), shop.used
                shop.known += rendered
            except NotRendered as error:
                self._done[key] = error, shop.used
            shop.used = before
        result, used = self._done[key]
        if not isinstance(result, NotRendered):
            shop.used |= used
            for document in result:
                self._take(document)
        elif names_one or used & self._clusters:
            shop.used |= used
            self.unchecked.append(Unchecked(place, subject, result))
        else:
            # What lies below it gets a start of its own.
            self.skipped[place.file] = f"{subject} was not rendered: {result}"


def _reach(starts: set[Path], onward: Callable[[Path], list[Path]]) -> set[Path]:
    found, waiting = set(starts), list(starts)
    while waiting:
        new = set(onward(waiting.pop())) - found
        found |= new
        waiting += new
    return found
