"""Helm charts, rendered by helm."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from psmdb_reconciler.inputs.documents import Document, Place
from psmdb_reconciler.inputs.files import CHART, Files, label_of, walk
from psmdb_reconciler.inputs.rendering import Failed, NotRendered, Workshop, objects_in, write_copy
from psmdb_reconciler.model.errors import BadInput
from psmdb_reconciler.psmdb.objects import Obj, items, mapping, text

PSMDB_DB = "psmdb-db"
_PERCONA = "https://percona.github.io/percona-helm-charts"
_REQUIREMENTS = "requirements.yaml"
_MAX_NESTING = 5
_GIVE_THE_CHART = "Name a local copy of the chart with --chart, or render it yourself, with its values:"


class Remote(NamedTuple):
    repository: str
    version: str
    name: str = PSMDB_DB

    @property
    def arguments(self) -> list[str]:
        version = [f"--version={self.version}"] if self.version else []
        if self.repository.startswith("oci://"):
            return [*version, f"{self.repository.rstrip('/')}/{self.name}"]
        return [*version, f"--repo={self.repository}", self.name]


class Values(NamedTuple):
    content: str
    place: Place
    flag: str = "--values"
    path: str = ""
    """Which value it is, for --set and its like."""
    file: str = ""


@dataclass
class Release:
    name: str
    namespace: str
    chart: Path | Remote
    by: Document
    values: list[Values] = field(default_factory=list)

    def add_inline(self, values: Obj) -> None:
        if values:
            self.values.append(Values(json.dumps(values, ensure_ascii=False), self.by.place))

    def add_file(self, shop: Workshop, path: Path | None, name: str) -> None:
        if path is None or not shop.files.repository_at(self.by.directory).holds(path):
            raise self.failure(f"its values file {name} is not in this repository")
        shop.used.add(path)
        try:
            content = shop.files[path].text or shop.files.read(path)
        except BadInput as error:
            raise self.failure(str(error)) from None
        self.values.append(Values(content, Place(label_of(path), 1, content), file=label_of(path)))

    def failure(self, cause: str, advice: str = "Render it yourself, with its values:") -> NotRendered:
        if isinstance(self.chart, Path):
            chart = ["--dependency-update", label_of(self.chart)]
        else:
            # Without a password or token that the address may hold.
            address = re.sub(r"(?<=//).*@|[?#].*", "", self.chart.repository)
            chart = self.chart._replace(repository=address or _PERCONA).arguments
        files = dict.fromkeys(each.file or "values.yaml" for each in self.values)
        where = ["-n", self.namespace] if self.namespace else []
        values = [word for file in files for word in ("-f", file)]
        return NotRendered(cause, "helm", "template", self.name, *chart, *where, *values, advice=advice)


def names_the_chart(value: str) -> bool:
    return re.search(rf"(^|/){PSMDB_DB}(/?|-[\d.]+\.tgz|:[\d.]+)$", value) is not None


def is_values(obj: Obj, *, named: bool) -> bool:
    """Other Percona charts share most of its keys, so only a file that the user names is taken on those."""
    if "kind" in obj or "apiVersion" in obj:
        return False
    own = isinstance(obj.get("replsets"), dict | list) or any("MONGODB_" in key for key in mapping(obj, "systemUsers"))
    own |= text(obj, "image", "repository").endswith("percona/percona-server-mongodb") and "crVersion" in obj
    own |= isinstance(obj.get("sharding"), dict) and any(key in obj for key in ("crVersion", "pmm", "unsafeFlags"))
    return own or (named and any(key in obj for key in ("crVersion", "pmm", "sharding", "secrets", "unsafeFlags")))


def _manifests(files: Files, chart: Path) -> list[tuple[str, Obj]]:
    paths = (path for name in (CHART, _REQUIREMENTS) if (path := chart / name).is_file())
    return [(path.name, each.obj) for path in paths for each in files[path].documents[:1]]


def dependencies(files: Files, chart: Path) -> list[Obj]:
    return [each for _, obj in _manifests(files, chart) for each in items(obj, "dependencies")]


def values_key(files: Files, chart: Path) -> str:
    """Under which the chart's values hold psmdb-db's, or ""."""
    ours = (each for each in dependencies(files, chart) if text(each, "name") == PSMDB_DB)
    return next((text(each, "alias") or PSMDB_DB for each in ours), "")


def _local(files: Files, chart: Path, dependency: Obj) -> Path | None:
    repository = text(dependency, "repository")
    path = (chart / repository.removeprefix("file://")).resolve() if repository.startswith("file://") else None
    return path if path and files.repository_at(chart).has_file(path / CHART) else None


def environments_of(chart: Path) -> list[Path]:
    """Values files beside the chart's own."""
    return [path for path in walk(chart, recursive=False) if re.fullmatch(r"(.+values.*|values.+)\.ya?ml", path.name)]


def inputs_of(files: Files, chart: Path) -> Iterator[Path]:
    yield from (path for name in ("values.yaml", _REQUIREMENTS) if (path := chart / name).is_file())
    yield from walk(chart / "templates")
    yield from walk(chart / "files")
    yield from chart.glob(f"charts/*/{CHART}")
    yield from (local / CHART for each in dependencies(files, chart) if (local := _local(files, chart, each)))


def render(shop: Workshop, release: Release) -> list[Document]:
    scratch, arguments = shop.scratch(), []
    for number, values in enumerate(release.values):
        write_copy(file := scratch / str(number), values.content)
        value = file if values.flag == "--set-file" else values.content
        given = f"{_as_one_key(values.path)}={value}" if values.path else file
        arguments.append(f"{values.flag}={given}")
    arguments += [f"--namespace={release.namespace or shop.default_namespace}", "--", release.name]
    try:
        if isinstance(release.chart, Remote):
            output = _template(shop, arguments, _fetch(shop, release, release.chart))
        else:
            output = _template_local(shop, release, release.chart, arguments)
        objects = objects_in(output)
    except Failed as error:
        at = re.search(r"[\w./-]+/templates/[\w./-]+(:\d+)?", error.errors)
        raise release.failure(f"{error} at {at[0]}" if at else str(error)) from None
    # An overlay's patch of the release goes before the release itself.
    layers = (release.by.places if each.place == release.by.place else [each.place] for each in release.values[::-1])
    places = [place for layer in layers for place in layer]
    if isinstance(release.chart, Path) and (defaults := release.chart / "values.yaml").is_file():
        places.append(shop.files[defaults].place)
    fallback = release.by.places if release.by.name else places[:1] or release.by.places
    via = (*release.by.via, release.by.ref) if release.by.name else release.by.via
    documents = (Document(obj, (*places, *fallback), via) for _, obj in objects)
    return [each if each.namespace else each.in_namespace(release.namespace) for each in documents]


def _as_one_key(path: str) -> str:
    """Unescaped, a comma or an equals sign would begin another setting, which for --set-file names a file."""
    return re.sub(r"(\\.)|[\\,=]", lambda found: found[1] or f"\\{found[0]}", path, flags=re.DOTALL)


def _template(shop: Workshop, arguments: Sequence[str], chart: Path) -> str:
    return shop.run([*shop.helm_template, *arguments, chart])


def _copy_of(shop: Workshop, chart: Path) -> Path:
    """Helm follows any link in a chart, and a template can print any of the chart's files."""
    copy, repository = shop.scratch() / "chart", shop.files.repository_at(chart)

    def outside(directory: str, names: list[str]) -> list[str]:
        return [name for name in names if not repository.holds(Path(directory, name))]

    try:
        return shutil.copytree(chart, copy, ignore=outside, copy_function=shutil.copyfile)
    except OSError:
        raise Failed("a file of the chart could not be read") from None


def _template_local(shop: Workshop, release: Release, chart: Path, arguments: Sequence[str]) -> str:
    """Other charts that it depends on are fetched only if it cannot do without them."""
    left_out: list[str] = []
    try:
        return _template(shop, arguments, _assemble(shop, release, chart, left_out))
    except Failed:
        if not left_out or shop.chart:
            raise
    return _template(shop, arguments, _assemble(shop, release, chart, None))


def _assemble(shop: Workshop, release: Release, chart: Path, left_out: list[str] | None, depth: int = 0) -> Path:
    """A copy with its dependencies in place, so that nothing is written to the user's tree."""
    copy = _copy_of(shop, chart)
    (vendored := copy / "charts").mkdir(parents=True, exist_ok=True)
    present = {re.sub(r"-v?\d.*\.tgz$", "", each.name) for each in vendored.iterdir()}
    for name, manifest in _manifests(shop.files, chart):
        kept = []
        for number, dependency in enumerate(items(manifest, "dependencies")):
            remote = Remote(*(text(dependency, key) for key in ("repository", "version", "name")))
            if remote.name in present:
                source = None
            elif (local := _local(shop.files, chart, dependency)) and depth < _MAX_NESTING:
                source = _assemble(shop, release, local, left_out, depth + 1)
            elif remote.name == PSMDB_DB or left_out is None:
                source = _fetch(shop, release, remote)
            else:
                left_out.append(remote.name)
                continue
            if source:
                place = shutil.copytree if source.is_dir() else shutil.copyfile
                place(source, vendored / f"dependency{number}{'.tgz' * source.is_file()}")
                present.add(remote.name)
            kept.append(dependency | {"version": ">=0.0.0-0"})
        if "dependencies" in manifest:
            write_copy(copy / name, json.dumps(manifest | {"dependencies": kept}, ensure_ascii=False))
    return copy


def _fetch(shop: Workshop, release: Release, chart: Remote) -> Path:
    if shop.chart:
        given = "".join(text(obj, "version") for _, obj in _manifests(shop.files, shop.chart))
        if given and re.fullmatch(r"[\d.]+", chart.version) and given != chart.version:
            shop.notes[f"{release.by.place} asks for {PSMDB_DB} {chart.version}, and --chart is {given}."] = None
        return _copy_of(shop, shop.chart) if shop.chart.is_dir() else shop.chart
    if not re.match(r"(https?|oci)://", chart.repository) or not re.fullmatch(r"\w[-\w.]*", chart.name):
        raise release.failure(f"the input does not say where chart {chart.name} is", _GIVE_THE_CHART)
    if chart not in shop.fetched:
        directory = shop.scratch()
        try:
            shop.run(["helm", "pull", f"--destination={directory}", *chart.arguments], with_credentials=True)
        except Failed as error:
            if not error.errors:
                raise
        shop.fetched[chart] = next(directory.glob("*.tgz"), None)
    if (archive := shop.fetched[chart]) is None:
        raise release.failure(f"chart {chart.name} could not be fetched", _GIVE_THE_CHART)
    return archive


def render_alone(shop: Workshop, chart: Path, values: Path | None) -> list[Document]:
    """A chart that nothing in the input deploys."""
    name = next((text(obj, "name") for _, obj in _manifests(shop.files, chart)), "") or "release"
    release = Release(
        name.lower(), "", chart, Document({}, (Place(label_of(chart / CHART)),), (label_of(values or chart),))
    )
    if values:
        release.add_file(shop, values, label_of(values))
    return render(shop, release)
