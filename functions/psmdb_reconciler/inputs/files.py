"""Finds files and reads each once. One that says nothing about a cluster is not parsed."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import click

from psmdb_reconciler.inputs.documents import SUFFIXES, Document, Place, parse
from psmdb_reconciler.inputs.repository import Repository, named_path, repository_of
from psmdb_reconciler.inputs.shapes import SECRET_KINDS
from psmdb_reconciler.model.errors import MAX_BYTES, BadInput
from psmdb_reconciler.psmdb.kinds import Kind

STDIN = Path("-")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CHART = "Chart.yaml"
# Other tools' sources. They are only searched for a cluster, which then counts as not rendered.
_TEMPLATES = {".tpl", ".tmpl", ".gotmpl", ".j2", ".jinja2", ".tf", ".tftpl", ".jsonnet", ".libsonnet", ".cue"}
_NOT_ENTERED = {".git", "node_modules", ".venv", ".terraform"}
_ALSO_READ = "namespace|configmap|issuer|kustomization|application|applicationset|helm[a-z]+|ocirepository|ksops"
_OF_INTEREST = re.compile(
    rf"kind[\"']?\s*:\s*[\"']?(?:{'|'.join(kind.name.lower() for kind in SECRET_KINDS)}|{_ALSO_READ})(?:list)?\b"
)
_WORDS = ("percona", "psmdb", "mongod", "replsets", "pmm", "cert-manager-controller", "certificate-owner-ref")


@dataclass(eq=False)
class File:
    path: Path
    label: str
    named: bool
    text: str = ""
    """Empty where it is of no interest."""
    documents: list[Document] = field(default_factory=list)
    strays: list[Place] = field(default_factory=list)
    """Its documents that are no mappings."""
    fault: str = ""
    template: bool = False

    @property
    def place(self) -> Place:
        return Place(self.label, 1, self.text)


def label_of(path: Path) -> str:
    """Relative where it can be, as a pull request names files."""
    return "stdin" if path == STDIN else str(path).removeprefix(os.path.join(os.getcwd(), ""))


def walk(directory: Path, *, recursive: bool = True) -> Iterator[Path]:
    for parent, directories, names in os.walk(directory):
        directories[:] = sorted(set(directories) - _NOT_ENTERED) if recursive else []
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())


def _read_text(path: Path) -> str:
    label = label_of(path)
    try:
        with click.open_file(str(path), "rb") as file:
            raw: bytes = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{label}: {error.strerror}") from None
    encoding = json.detect_encoding(raw)
    if len(raw) > MAX_BYTES:
        raise _Unreadable(f"{label}: larger than the limit of 16 MiB", raw.decode(encoding, "replace"))
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        message = f"{label}:{line}: not UTF-8; save the file with that encoding"
        raise _Unreadable(message, raw.decode(encoding, "replace")) from None


class _Unreadable(BadInput):
    def __init__(self, message: str, roughly: str) -> None:
        super().__init__(message)
        self.roughly = roughly


class Scan(NamedTuple):
    recursive: bool
    exclude: Sequence[str]
    progress: Callable[[str], None]
    more_kinds: Collection[Kind] = ()
    """Those that only a check's line in the catalog names."""


class Files:
    def __init__(self, paths: Sequence[str], scan: Scan, chart: Path | None = None) -> None:
        self.progress = scan.progress
        self._words = (*_WORDS, *(kind.name.lower() for kind in scan.more_kinds))
        self._read: dict[Path, File] = {}
        self._exclude = [pattern.removeprefix("./").rstrip("/") for pattern in scan.exclude]
        self.found: dict[Path, File] = {}
        self._repositories: dict[Path, Repository] = {}
        for name in paths:
            path = STDIN if name == "-" else named_path(name)
            directory = path.resolve() if path != STDIN and path.is_dir() else None
            top = directory or (Path.cwd() if path == STDIN else path.parent.resolve())
            self._admit(repository_of(top))
            if directory is None:
                path = path if path == STDIN else top / path.name
                self.found[path] = self._read[path] = self._load(path, named=True)
                continue
            for each in walk(directory, recursive=scan.recursive):
                wanted = each.suffix in SUFFIXES or each.suffix in _TEMPLATES or each.name in KUSTOMIZATIONS
                if wanted and not self.excludes(each):
                    self.found[each] = self[each]
        if chart and not self.repository_at(chart).holds(chart):
            self._admit(Repository(chart))

    def _admit(self, repository: Repository) -> None:
        """The innermost come first."""
        tops = sorted(({repository.top: repository} | self._repositories).items(), reverse=True)
        self._repositories = dict(tops)

    def excludes(self, path: Path) -> bool:
        label = label_of(path) if self._exclude else ""
        return any(fnmatch(label, each) or fnmatch(label, f"{each}/*") for each in self._exclude)

    def __getitem__(self, path: Path) -> File:
        if path not in self._read:
            self._read[path] = self._load(path, named=False)
        return self._read[path]

    def all_read(self) -> list[File]:
        return list(self._read.values())

    def repository_at(self, path: Path) -> Repository:
        """For a path outside them all, one that does not hold it."""
        known = self._repositories.values()
        return next((repository for repository in known if repository.is_above(path)), next(iter(known)))

    def read(self, path: Path) -> str:
        """The only way to a file that the command line did not name. Raises BadInput."""
        if not self.repository_at(path).holds(path):
            raise BadInput(f"{label_of(path)}: it leads out of the repository")
        return _read_text(path)

    def locate(self, relative: str, near: Document) -> Path | None:
        """A path in the repository. Where its top is not known, any directory above the document may be it."""
        repository = self.repository_at(near.directory)
        tops = [repository.top] if repository.has_git else [near.directory, *near.directory.parents][::-1]
        candidates = (top / relative.lstrip("/") for top in tops if repository.is_above(top))
        return next((path.resolve() for path in candidates if repository.holds(path) and os.path.exists(path)), None)

    def _load(self, path: Path, *, named: bool) -> File:
        file = File(path, label_of(path), named)
        self.progress(file.label)
        try:
            file.text = _read_text(path) if named else self.read(path)
        except BadInput as error:
            file.fault, file.text = str(error), error.roughly if isinstance(error, _Unreadable) else ""
        if not named:
            lower = file.text.lower()
            always = path.name in (*KUSTOMIZATIONS, CHART, "requirements.yaml") or path.name.startswith("helmfile")
            if not (always or any(word in lower for word in self._words) or _OF_INTEREST.search(lower)):
                file.text = ""
            file.template = path.suffix in _TEMPLATES or _in_a_chart(path)
        if file.text and not (file.fault or file.template):
            try:
                for place, value in parse(file.label, file.text):
                    if isinstance(value, dict):
                        file.documents.append(Document(value, (place,), (file.label,)))
                    else:
                        file.strays.append(place._replace(text=""))
            except BadInput as error:
                file.fault = str(error)
        if named and (file.fault or (file.strays and not file.documents)):
            raise BadInput(file.fault or f"{file.strays[0]}: the document is not a Kubernetes object")
        return file


def _in_a_chart(path: Path) -> bool:
    return "templates" in path.parts and any(
        each.name == "templates" and each.with_name(CHART).is_file() for each in path.parents
    )
