"""Helm charts, rendered by helm."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..psmdb.objects import Obj, items, mapping, text
from .documents import BadInput, Document, Place, shown
from .files import CHART, REQUIREMENTS, Files, label_of, walk
from .rendering import Failed, NotRendered, Workshop, objects_in, write_copy

PSMDB_DB = "psmdb-db"
_PERCONA = "https://percona.github.io/percona-helm-charts"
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
    key: str = ""
    """The value's dotted path, for --set and its like."""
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
            raise self.failure(f"its values file {shown(name)} is not in this repository")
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
            chart = self.chart._replace(repository=_shown_address(self.chart.repository)).arguments
        files = dict.fromkeys(values.file or "values.yaml" for values in self.values)
        where = ["-n", self.namespace] if self.namespace else []
        flags = [word for file in files for word in ("-f", file)]
        return NotRendered(cause, "helm", "template", self.name, *chart, *where, *flags, advice=advice)


def _shown_address(address: str) -> str:
    """A token may stand before the host, in the path or in the query, so only a bare host is safe to print."""
    if address.rstrip("/") in ("", _PERCONA):
        return _PERCONA
    if re.fullmatch(r"(https?|oci)://[-\w.]+(:\d+)?/?", address):
        return address
    return "oci://ADDRESS" if address.startswith("oci://") else "ADDRESS"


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


def _manifests(files: Files, chart: Path) -> dict[str, Obj]:
    """Chart.yaml and requirements.yaml, by file name."""
    paths = (path for name in (CHART, REQUIREMENTS) if (path := chart / name).is_file())
    return {path.name: files[path].obj for path in paths if files[path].documents}


def _dependencies(files: Files, chart: Path) -> list[Obj]:
    return [entry for manifest in _manifests(files, chart).values() for entry in items(manifest, "dependencies")]


def values_key(files: Files, chart: Path) -> str:
    """The key under which the chart's values hold psmdb-db's, or ""."""
    ours = (entry for entry in _dependencies(files, chart) if text(entry, "name") == PSMDB_DB)
    return next((text(entry, "alias") or PSMDB_DB for entry in ours), "")


def _local(files: Files, chart: Path, dependency: Obj) -> Path | None:
    repository = text(dependency, "repository")
    if not repository.startswith("file://"):
        return None
    path = (chart / repository.removeprefix("file://")).resolve()
    return path if files.repository_at(chart).has_file(path / CHART) else None


def other_values_files(chart: Path) -> list[Path]:
    """Values files beside the chart's own."""
    return [path for path in walk(chart, recursive=False) if re.fullmatch(r"(.+values.*|values.+)\.ya?ml", path.name)]


def inputs_of(files: Files, chart: Path) -> Iterator[Path]:
    yield from (path for name in ("values.yaml", REQUIREMENTS) if (path := chart / name).is_file())
    yield from walk(chart / "templates")
    yield from walk(chart / "files")
    yield from chart.glob(f"charts/*/{CHART}")
    yield from (local / CHART for entry in _dependencies(files, chart) if (local := _local(files, chart, entry)))


def render(shop: Workshop, release: Release) -> list[Document]:
    arguments = _arguments(shop, release)
    try:
        if isinstance(release.chart, Remote):
            output = _template(shop, arguments, _fetch(shop, release, release.chart))
        else:
            output = _template_local(shop, release, release.chart, arguments)
        objects = objects_in(output)
    except Failed as error:
        at = re.search(r"[\w./-]+/templates/[\w./-]+(:\d+)?", error.stderr)
        raise release.failure(f"{error} at {at[0]}" if at else str(error)) from None
    by, places = release.by, _places_of_values(shop.files, release)
    via = (*by.via, by.ref) if by.name else by.via
    last = places[:1] if places and not by.name else by.places
    return [Document(obj, (*places, *last), via).with_default_namespace(release.namespace) for obj in objects]


def _places_of_values(files: Files, release: Release) -> list[Place]:
    places: list[Place] = []
    for values in reversed(release.values):
        # An overlay's patch of the release goes before the release itself.
        places += release.by.places if values.place == release.by.place else [values.place]
    if isinstance(release.chart, Path) and (defaults := release.chart / "values.yaml").is_file():
        places.append(files[defaults].place)
    return places


def _arguments(shop: Workshop, release: Release) -> list[str]:
    scratch, flags = shop.scratch(), []
    for number, values in enumerate(release.values):
        write_copy(file := scratch / str(number), values.content)
        if values.key:
            value = file if values.flag == "--set-file" else values.content
            flags.append(f"{values.flag}={_as_one_key(values.key)}={value}")
        else:
            flags.append(f"{values.flag}={file}")
    return [*flags, f"--namespace={release.namespace or shop.default_namespace}", "--", release.name]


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
    """Dependencies other than psmdb-db are fetched only if the chart cannot do without them."""
    unfetched: list[str] = []
    try:
        return _template(shop, arguments, _assemble(shop, release, chart, unfetched))
    except Failed:
        if not unfetched or shop.chart:
            raise
    return _template(shop, arguments, _assemble(shop, release, chart, unfetched=None))


def _assemble(shop: Workshop, release: Release, chart: Path, unfetched: list[str] | None, depth: int = 0) -> Path:
    """A copy of the chart with its dependencies in place, so that nothing is written to the user's tree."""
    copy = _copy_of(shop, chart)
    (vendored := copy / "charts").mkdir(parents=True, exist_ok=True)
    present = {re.sub(r"-v?\d.*\.tgz$", "", path.name) for path in vendored.iterdir()}
    for name, manifest in _manifests(shop.files, chart).items():
        kept = []
        for number, dependency in enumerate(items(manifest, "dependencies")):
            remote = Remote(*(text(dependency, key) for key in ("repository", "version", "name")))
            if remote.name not in present:
                if (local := _local(shop.files, chart, dependency)) and depth < _MAX_NESTING:
                    source = _assemble(shop, release, local, unfetched, depth + 1)
                elif remote.name == PSMDB_DB or unfetched is None:  # None asks for every dependency.
                    source = _fetch(shop, release, remote)
                else:
                    unfetched.append(remote.name)
                    continue
                if source.is_dir():
                    shutil.copytree(source, vendored / f"dependency{number}")
                else:
                    shutil.copyfile(source, vendored / f"dependency{number}.tgz")
                present.add(remote.name)
            kept.append(dependency | {"version": ">=0.0.0-0"})
        if "dependencies" in manifest:
            write_copy(copy / name, json.dumps(manifest | {"dependencies": kept}, ensure_ascii=False))
    return copy


def _fetch(shop: Workshop, release: Release, chart: Remote) -> Path:
    if shop.chart:
        given = "".join(text(obj, "version") for obj in _manifests(shop.files, shop.chart).values())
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
            if not error.stderr:
                raise
        shop.fetched[chart] = next(directory.glob("*.tgz"), None)
    if (archive := shop.fetched[chart]) is None:
        raise release.failure(f"chart {chart.name} could not be fetched", _GIVE_THE_CHART)
    return archive


def render_alone(shop: Workshop, chart: Path, values: Path | None) -> list[Document]:
    """A chart that nothing in the input deploys."""
    name = next((text(obj, "name") for obj in _manifests(shop.files, chart).values()), "") or "release"
    by = Document({}, (Place(label_of(chart / CHART)),), (label_of(values or chart),))
    release = Release(name.lower(), "", chart, by)
    if values:
        release.add_file(shop, values, label_of(values))
    return render(shop, release)


def render_values(shop: Workshop, document: Document) -> list[Document]:
    """Values for psmdb-db that no release in the input takes."""
    values = Values(document.place.text, document.place, file=document.place.file)
    by = Document({}, document.places, document.via)
    return render(shop, Release(PSMDB_DB, "", Remote("", ""), by, [values]))
