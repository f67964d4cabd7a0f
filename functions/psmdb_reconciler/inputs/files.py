"""Finds files and reads each once. A file that says nothing about a cluster is not parsed."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import click

from ..model.errors import MAX_BYTES
from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj
from .documents import BadInput, Document, Place
from .formats import SUFFIXES, parse
from .manifests import SECRET_KINDS

_GIT = ".git"
STDIN = Path("-")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART = "Chart.yaml"
REQUIREMENTS = "requirements.yaml"
# Other tools' sources. They are only searched for a cluster, which then counts as not rendered.
_TEMPLATES = {".tpl", ".tmpl", ".gotmpl", ".j2", ".jinja2", ".tf", ".tftpl", ".jsonnet", ".libsonnet", ".cue"}
# A program in one of these languages is such a source only if it uses Pulumi or a CDK.
_PROGRAMS = {".ts", ".js", ".mjs", ".py", ".go", ".cs", ".java"}
_DEPLOYING_LIBRARY = re.compile(r"@pulumi/|pulumi[_/]|import pulumi|using Pulumi|com\.pulumi|cdk8s|aws[-_]cdk")
_SAMPLE_DIRECTORY = re.compile(r"(^|/)(examples?|samples?|tests|test/e2e|testdata|fixtures|e2e-tests|\.kyverno-test)/")
_SAMPLE_NAME = re.compile(r"^(example|sample)[-_]|[-_.](example|sample)\.\w+$")
NOT_ENTERED = {".git", "node_modules", ".venv", ".terraform"}
_ALSO_READ = "namespace|configmap|issuer|kustomization|application|applicationset|helm[a-z]+|[a-z]+repository|ksops"
_OF_INTEREST = re.compile(
    rf"kind[\"']?\s*+:\s*+[\"']?(?:{'|'.join(kind.name.lower() for kind in SECRET_KINDS)}|{_ALSO_READ})(?:list)?\b"
)
_WORDS = (
    *("percona", "psmdb", "mongod", "replsets", "pmm", "cert-manager-controller", "certificate-owner-ref"),
    *("helm_release", "chart_ref", "repourl", "frompath", "artifactgenerator"),
)


class Repository:
    """The files under one directory, without Git's own and without what a link brings in from elsewhere."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._prefix = os.path.join(top, "")
        self._real_directory = cache(os.path.realpath)

    def is_above(self, path: Path) -> bool:
        return os.path.join(path, "").startswith(self._prefix)

    def holds(self, path: Path) -> bool:
        """Judges by where the path really leads, however it is spelt. The path need not exist."""
        parent, name = os.path.split(path)
        try:
            if name == os.pardir or os.path.islink(path):
                end = os.path.realpath(path)
            else:
                end = os.path.join(self._real_directory(parent), name)
        except ValueError:
            return False
        end = os.path.join(end, "")
        # macOS opens .GIT as .git.
        return end.startswith(self._prefix) and _GIT not in end.removeprefix(self._prefix).casefold().split(os.sep)

    def has_file(self, path: Path) -> bool:
        return self.holds(path) and os.path.isfile(path)

    @cached_property
    def files(self) -> list[Path]:
        return list(walk(self.top))


def repository_of(directory: Path) -> Repository:
    """Without Git, the working directory stands for the repository's top, or else the directory itself."""
    for above in (directory, *directory.parents):
        if (above / _GIT).exists():
            return Repository(above)
    return Repository(Path.cwd() if directory.is_relative_to(Path.cwd()) else directory)


def named_path(name: str | Path) -> Path:
    """A path from the command line. A pull request may have put a link in its place."""
    path = Path(os.path.abspath(name))
    for above in path.parents:
        if (above / _GIT).exists() and not Repository(real(above)).holds(path):
            raise BadInput(f"{name}: it leads out of the repository; name its target if you mean that")
    return path


@dataclass(eq=False)
class File:
    path: Path
    label: str
    named: bool
    text: str = ""
    """Empty for a file of no interest."""
    documents: list[Document] = field(default_factory=list)
    strays: list[Place] = field(default_factory=list)
    """The documents that are not mappings."""
    fault: BadInput | None = None
    template: bool = False
    sample: bool = False
    """Whether its path, below the directory that was asked for, calls it an example, a sample or a test's input."""

    @property
    def place(self) -> Place:
        return Place(self.label, 1, self.text)

    @property
    def obj(self) -> Obj:
        """The first document's object."""
        return self.documents[0].obj if self.documents else {}

    @property
    def has_only_strays(self) -> bool:
        return bool(self.strays) and not self.documents

    def parse(self) -> None:
        try:
            for place, value in parse(self.label, self.text):
                if isinstance(value, dict):
                    self.documents.append(Document(value, (place,), (self.label,)))
                else:
                    self.strays.append(place._replace(text=""))
        except BadInput as error:
            self.fault = error.with_traceback(None)


def label_of(path: Path) -> str:
    """The path, relative if possible, as a pull request names files."""
    return "stdin" if path == STDIN else str(path).removeprefix(os.path.join(os.getcwd(), ""))


def walk(directory: Path, *, recursive: bool = True) -> Iterator[Path]:
    for parent, directories, names in os.walk(directory):
        directories[:] = sorted(set(directories) - NOT_ENTERED) if recursive else []
        yield from (path for name in sorted(names) if os.path.isfile(path := Path(parent, name)))


def real(path: Path) -> Path:
    """Unlike Path.resolve, it raises nothing for a loop of links or an impossible name."""
    return path if "\0" in str(path) else Path(os.path.realpath(path))


def is_sample(relative: Path) -> bool:
    # Helm's chart-testing installs a chart once with each of these.
    if relative.match("ci/*-values.yaml"):
        return True
    return bool(_SAMPLE_DIRECTORY.search(relative.as_posix()) or _SAMPLE_NAME.search(relative.name))


def reach(starts: Iterable[Path], onward: Callable[[Path], Iterable[Path]]) -> dict[Path, list[Path]]:
    """Each file that `starts` lead to, with its own next files. The order is depth first, from the last."""
    found, waiting = dict[Path, list[Path]](), list(starts)
    while waiting:
        if (path := waiting.pop()) not in found:
            found[path] = list(onward(path))
            waiting += found[path]
    return found


class Scan(NamedTuple):
    recursive: bool
    exclude: Sequence[str]
    progress: Callable[[str], None]
    more_kinds: Collection[Kind]
    """Kinds that only a check's line in the catalog names."""


class Files:
    def __init__(self, paths: Sequence[str], scan: Scan, chart: Path | None) -> None:
        self.progress = scan.progress
        self._words = (*_WORDS, *(kind.name.lower() for kind in scan.more_kinds))
        self._read: dict[Path, File] = {}
        self._named: dict[tuple[str, str], list[Document]] = defaultdict(list)
        self._exclude = [pattern.removeprefix("./").rstrip("/") for pattern in scan.exclude]
        self.found: dict[Path, File] = {}
        self._repositories: dict[Path, Repository] = {}
        for name in paths:
            if name == "-":
                self._add_named(STDIN, Path.cwd())
            elif os.path.isdir(path := named_path(name)):
                self._add_directory(real(path), recursive=scan.recursive)
            else:
                directory = real(path.parent)
                self._add_named(directory / path.name, directory)
        if chart and not self.repository_at(chart).holds(chart):
            self._admit(Repository(chart))

    def _add_named(self, path: Path, directory: Path) -> None:
        self._admit(repository_of(directory))
        file = self._load(path, named=True)
        if file.fault:
            raise file.fault
        if file.has_only_strays:
            raise file.strays[0].fault("the document is not a Kubernetes object")
        self.found[path] = self._read[path] = file

    def _add_directory(self, directory: Path, *, recursive: bool) -> None:
        self._admit(repository_of(directory))
        for path in walk(directory, recursive=recursive):
            is_program = path.suffix in _PROGRAMS
            wanted = is_program or path.suffix in SUFFIXES or path.suffix in _TEMPLATES or path.name in KUSTOMIZATIONS
            if not wanted or self.excludes(path) or path in self.found:
                continue
            file = self[path]
            if file.text or not is_program:
                self.found[path] = file
                file.sample = is_sample(path.relative_to(directory))

    def _admit(self, repository: Repository) -> None:
        """Keeps the innermost repositories first."""
        self._repositories.setdefault(repository.top, repository)
        self._repositories = dict(sorted(self._repositories.items(), reverse=True))

    def excludes(self, path: Path) -> bool:
        label = label_of(path) if self._exclude else ""
        return any(fnmatch(label, pattern) or fnmatch(label, f"{pattern}/*") for pattern in self._exclude)

    def __getitem__(self, path: Path) -> File:
        if path not in self._read:
            self._read[path] = self._load(path, named=False)
        return self._read[path]

    def all_read(self) -> list[File]:
        return list(self._read.values())

    def documents_named(self, kind: str, name: str) -> list[Document]:
        return self._named.get((kind, name), [])

    def repository_at(self, path: Path) -> Repository:
        """For a path outside every repository, this gives a repository that does not hold the path."""
        known = self._repositories.values()
        return next((repository for repository in known if repository.is_above(path)), next(iter(known)))

    def read(self, path: Path) -> str:
        """The text of a file that the command line did not name, if its repository holds it. Raises BadInput."""
        content, fault = self._text_and_fault(path, named=False)
        if fault:
            raise fault
        return content

    def _text_and_fault(self, path: Path, *, named: bool) -> tuple[str, BadInput | None]:
        """With a fault, the text is only good enough to search."""
        label = label_of(path)
        if not named and not self.repository_at(path).holds(path):
            return "", BadInput("it leads out of the repository", label)
        if not named and not os.path.isfile(path):
            return "", BadInput("it is not a file", label)
        try:
            with click.open_file(str(path), "rb") as file:
                raw: bytes = file.read(MAX_BYTES + 1)
        except OSError as error:
            return "", BadInput(str(error.strerror), label)
        encoding = json.detect_encoding(raw)
        if len(raw) > MAX_BYTES:
            return raw.decode(encoding, "replace"), BadInput("larger than the limit of 16 MiB", label)
        try:
            return raw.decode(encoding), None
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            return raw.decode(encoding, "replace"), BadInput("not UTF-8; save the file with that encoding", label, line)

    def tops(self, near: Document, *, from_any_parent: bool = False) -> list[Path]:
        """Where the paths of a deployer may start. Without Git, any directory above the document may be the top."""
        repository = self.repository_at(near.directory)
        if (repository.top / _GIT).exists() and not from_any_parent:
            return [repository.top]
        return list(filter(repository.is_above, reversed([near.directory, *near.directory.parents])))

    def locate(self, relative: str, near: Document, *, from_any_parent: bool = False) -> Path | None:
        """A path in the repository."""
        repository = self.repository_at(near.directory)
        candidates = (top / relative.lstrip("/") for top in self.tops(near, from_any_parent=from_any_parent))
        return next((real(path) for path in candidates if repository.holds(path) and os.path.exists(path)), None)

    def _load(self, path: Path, *, named: bool) -> File:
        file = File(path, label_of(path), named)
        self.progress(file.label)
        file.text, file.fault = self._text_and_fault(path, named=named)
        if not named:
            file.template = path.suffix in _TEMPLATES or path.suffix in _PROGRAMS or in_a_chart(path)
            if not self._is_of_interest(file):
                file.text = ""
        if file.text and not (file.fault or file.template):
            file.parse()
        for document in file.documents:
            self._named[document.kind, document.name].append(document)
        return file

    def _is_of_interest(self, file: File) -> bool:
        if file.path.name in (*KUSTOMIZATIONS, CHART, REQUIREMENTS) or file.path.name.startswith("helmfile"):
            return True
        lower = file.text.lower()
        if file.path.suffix in _PROGRAMS:
            return "psmdb" in lower and bool(_DEPLOYING_LIBRARY.search(file.text))
        return any(word in lower for word in self._words) or bool(_OF_INTEREST.search(lower))


def chart_yaml_of(path: Path) -> Path | None:
    """That of the chart whose template this file is."""
    parents = path.parents if "templates" in path.parts else ()
    beside = (parent.with_name(CHART) for parent in parents if parent.name == "templates")
    return next(filter(os.path.isfile, beside), None)


def in_a_chart(path: Path) -> bool:
    return chart_yaml_of(path) is not None
