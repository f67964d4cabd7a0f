"""Helm releases, rendered by helm from a copy of their chart."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..psmdb.objects import Obj, items, text
from . import charts, programs
from .charts import PSMDB_DB, VALUES
from .documents import BadInput, Document, Place, shown
from .failures import Failed, NotRendered
from .files import CHART, NOT_ENTERED, label_of
from .manifests import KINDS
from .rendering import Workshop, documents_in

_PERCONA = "https://percona.github.io/percona-helm-charts"
_MAX_NESTING = 5
_SOURCE = re.compile(r"# Source: [^/]++/(.++)")
_GIVE_THE_CHART = "Name a local copy of the chart with --chart, or render it yourself"
_FAILING_TEMPLATE = re.compile(r"(?<![\w./-])[\w./-]{1,200}/templates/[\w./-]{1,200}(:\d+)?")
# A chart may make a cluster or a supplier only where the API server has that kind.
_SERVED = sorted(
    {
        f"{kind.group}/{version}{suffix}"
        for kind in KINDS
        for version in kind.versions
        for suffix in ("", f"/{kind.name}")
        if kind.group
    }
)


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
    edited_in: tuple[Place, ...] = ()
    """For values in a ConfigMap or a Secret, every place that makes or patches that object."""


@dataclass
class Release:
    name: str
    namespace: str
    chart: Path | Remote
    by: Document
    values: list[Values] = field(default_factory=list)
    takes_defaults: bool = True
    """Whether a local chart's own values.yaml counts."""
    kube_version: str = ""
    api_versions: Sequence[str] = ()

    def add_inline(self, values: Obj, place: Place | None = None) -> None:
        if values:
            self.values.append(Values(json.dumps(values, ensure_ascii=False), place or self.by.place))

    def add_file(self, shop: Workshop, path: Path | None, name: str, key: str = "") -> None:
        """With a key, the file's text is that key's value."""
        if path is None or not shop.files.repository_at(self.by.directory).holds(path):
            raise self.failure_over_values(f"its values file {shown(name)} is not in this repository")
        shop.used.add(path)
        try:
            content = shop.files[path].text or shop.files.read(path)
        except BadInput as error:
            raise self.failure_over_values(str(error)) from None
        label = label_of(path)
        self.values.append(Values(content, Place(label, 1, content), "--set-file" if key else "--values", key, label))

    def failure_over_values(self, cause: str) -> NotRendered:
        """Some values are not known, so the suggested command has to ask for them."""
        self.values.append(Values("", self.by.place))
        return self.failure(cause)

    def failure(self, cause: str, advice: str = "Render it yourself") -> NotRendered:
        if isinstance(self.chart, Path):
            chart = ["--dependency-update", label_of(self.chart)]
        else:
            chart = self.chart._replace(repository=_shown_address(self.chart.repository)).arguments
        # A value that is no file of values may be a credential, so it stays out of the command.
        files = dict.fromkeys("VALUES-FILE" if values.key or not values.file else values.file for values in self.values)
        if "VALUES-FILE" in files:
            advice += ", with its other values saved as VALUES-FILE"
        where = ["-n", self.namespace] if self.namespace else []
        flags = [word for file in files for word in ("-f", file)]
        return NotRendered(cause, "helm", "template", self.name, *chart, *where, *flags, advice=f"{advice}:")


def _shown_address(address: str) -> str:
    """A token may stand before the host, in the path or in the query, so only a bare host is safe to print."""
    if address.rstrip("/") in ("", _PERCONA):
        return _PERCONA
    if re.fullmatch(r"(https?|oci)://[-\w.]+(:\d+)?/?", address):
        return address
    return "oci://ADDRESS" if address.startswith("oci://") else "ADDRESS"


def render(shop: Workshop, release: Release) -> list[Document]:
    """An object that names no namespace is left so, since a patch may yet have to find it."""
    try:
        if isinstance(release.chart, Remote):
            output = _template(shop, _arguments(shop, release), _fetch(shop, release, release.chart))
        else:
            shop.used |= charts.files_of(shop.files, release.chart)
            output = _template_local(shop, release, release.chart, _arguments(shop, release))
        documents = documents_in(output)
    except Failed as error:
        at = _FAILING_TEMPLATE.search(error.stderr)
        raise release.failure(f"{error} at {at[0]}" if at else str(error)) from None
    except OSError:
        raise release.failure("a file of the chart could not be read") from None
    by, places = release.by, _places_of_values(shop, release)
    via = (*by.via, by.ref) if by.name else by.via
    last = places[:1] if places and not by.name else by.places
    rendered, lines, read_to, template = [], output.split("\n"), 0, list[Place]()
    for place, obj in documents:
        for source in filter(None, map(_SOURCE.match, lines[read_to : place.line])):
            template = _own_template(shop, release, source[1])
        read_to = place.line
        rendered.append(Document(obj, (*places, *template, *last), via))
    return rendered


def _own_template(shop: Workshop, release: Release, name: str) -> list[Place]:
    """The template of a chart in the repository may set a field by itself."""
    if isinstance(release.chart, Path) and (template := release.chart / name) in shop.used:
        return [shop.files[template].place]
    return []


def _places_of_values(shop: Workshop, release: Release) -> list[Place]:
    places: list[Place] = []
    for values in reversed(release.values):
        # An overlay's patch of the release goes before the release itself.
        if values.place == release.by.place:
            places += release.by.places
        elif values.place.text == values.content:
            places.append(values.place)
        else:
            places += values.edited_in or [values.place]
    if isinstance(release.chart, Path) and (defaults := release.chart / VALUES) in shop.used:
        try:
            places.append(Place(label_of(defaults), 1, shop.files.read(defaults)))
        except BadInput:
            return places
    return places


def _arguments(shop: Workshop, release: Release) -> list[str]:
    directory, flags = shop.scratch.directory(), []
    for number, values in enumerate(release.values):
        shop.scratch.write(file := directory / str(number), values.content)
        if values.key:
            value = file if values.flag == "--set-file" else values.content
            flags.append(f"{values.flag}={_as_one_key(values.key)}={value}")
        else:
            flags.append(f"{values.flag}={file}")
    flags += [f"--api-versions={name}" for name in (*_SERVED, *release.api_versions)]
    flags += [f"--kube-version={release.kube_version}"] if release.kube_version else []
    return [*flags, "--skip-tests", f"--namespace={release.namespace or shop.default_namespace}", "--", release.name]


def _as_one_key(path: str) -> str:
    """Unescaped, a comma or an equals sign would begin another setting, which for --set-file names a file."""
    return re.sub(r"(\\.)|[\\,=]", lambda found: found[1] or f"\\{found[0]}", path, flags=re.DOTALL)


def _template(shop: Workshop, arguments: Sequence[str], chart: Path) -> str:
    return shop.run([*shop.helm_template, *arguments, chart])


def _copy(shop: Workshop, chart: Path, target: Path) -> Path:
    """Helm follows any link in a chart, and a template can print any of the chart's files."""
    repository = shop.files.repository_at(chart)
    shop.scratch.copy_tree(chart, target, lambda path: path.name not in NOT_ENTERED and repository.holds(path))
    return target


def _template_local(shop: Workshop, release: Release, chart: Path, arguments: Sequence[str]) -> str:
    """Dependencies other than psmdb-db are fetched only if the chart cannot do without them."""

    def attempt(unfetched: list[str] | None) -> str:
        copy = shop.scratch.directory() / "chart"
        _assemble(shop, release, chart, copy, unfetched)
        if not release.takes_defaults:
            shop.scratch.write(copy / VALUES, "")
        return _template(shop, arguments, copy)

    unfetched: list[str] = []
    try:
        return attempt(unfetched)
    except Failed as error:
        if not unfetched or not error.stderr or shop.chart:
            raise
    return attempt(unfetched=None)


def _assemble(
    shop: Workshop, release: Release, chart: Path, copy: Path, unfetched: list[str] | None, depth: int = 0
) -> None:
    """Copies the chart with its dependencies in place, so that nothing is written to the user's tree."""
    (vendored := _copy(shop, chart, copy) / "charts").mkdir(exist_ok=True)
    present = {re.sub(r"-v?\d.*\.tgz$", "", path.name) for path in vendored.iterdir()}
    for name, manifest in charts.manifests_of(shop.files, chart).items():
        kept = []
        for number, dependency in enumerate(items(manifest, "dependencies")):
            remote = Remote(*(text(dependency, key) for key in ("repository", "version", "name")))
            target = vendored / f"dependency{number}"
            if remote.name not in present:
                if (local := charts.local_dependency(shop.files, chart, dependency)) and depth < _MAX_NESTING:
                    _assemble(shop, release, local, target, unfetched, depth + 1)
                elif remote.name == PSMDB_DB or unfetched is None:  # None asks for every dependency.
                    _place(shop, _fetch(shop, release, remote), target)
                else:
                    unfetched.append(remote.name)
                    continue
                present.add(remote.name)
            kept.append(dependency | {"version": ">=0.0.0-0"})
        if "dependencies" in manifest:
            shop.scratch.write(copy / name, json.dumps(manifest | {"dependencies": kept}, ensure_ascii=False))


def _place(shop: Workshop, fetched: Path, target: Path) -> None:
    if fetched.is_dir():
        fetched.rename(target)
    else:
        shop.scratch.copy(fetched, target.with_suffix(".tgz"))


def _fetch(shop: Workshop, release: Release, chart: Remote) -> Path:
    """An archive, or a directory that is a copy of its own."""
    # This comes first, since the advice for a chart that cannot be found is a helm command.
    programs.installed("helm")
    if shop.chart:
        given = charts.field_of(shop.files, shop.chart, "version")
        if given and re.fullmatch(r"[\d.]+", chart.version) and given != chart.version:
            shop.note(f"{release.by.place} asks for {PSMDB_DB} {chart.version}, and --chart is {given}.")
        return _copy(shop, shop.chart, shop.scratch.directory() / "chart") if shop.chart.is_dir() else shop.chart
    if not re.match(r"(https?|oci)://", chart.repository) or not re.fullmatch(r"\w[-\w.]*", chart.name):
        raise release.failure(f"the input does not say where chart {shown(chart.name)} is", _GIVE_THE_CHART)
    if chart not in shop.fetched:
        shop.fetched[chart] = _pull(shop, chart)
    if (archive := shop.fetched[chart]) is None:
        raise release.failure(f"chart {chart.name} could not be fetched", _GIVE_THE_CHART)
    return archive


def _pull(shop: Workshop, chart: Remote) -> Path | None:
    directory = shop.scratch.directory()
    try:
        programs.run(["helm", "pull", *chart.arguments], directory, shop.scratch.room, with_credentials=True)
    except Failed:
        return None
    return next(map(shop.scratch.keep, directory.glob("*.tgz")), None)


def render_alone(shop: Workshop, chart: Path, values: Path | None) -> list[Document]:
    """A chart that nothing in the input deploys."""
    name = charts.field_of(shop.files, chart, "name") or "release"
    by = Document({}, (Place(label_of(chart / CHART)),), (label_of(values or chart),))
    release = Release(name.lower(), "", chart, by)
    if values:
        release.add_file(shop, values, label_of(values))
    return render(shop, release)


def render_values(shop: Workshop, document: Document, chart: Path | None) -> list[Document]:
    """Values for psmdb-db that no release in the input takes. `chart` is the repository's own copy of it."""
    values = Values(document.place.text, document.place, file=document.place.file)
    by = Document({}, document.places, document.via)
    return render(shop, Release(PSMDB_DB, "", chart or Remote("", ""), by, [values]))
