"""What the renderers share: the files, a scratch directory, and the record of what each rendering took."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from ..psmdb.objects import Obj, text
from . import programs, value_sources
from .documents import BadInput, Document, Place
from .failures import Failed
from .files import Files, label_of
from .formats import parse
from .git_sources import GitSources
from .scratch import Scratch
from .value_sources import Question, ValueSources


@dataclass
class Workshop:
    files: Files
    scratch: Scratch
    chart: Path | None
    """A local psmdb-db chart. If one is given, no chart is fetched."""
    default_namespace: str
    used: set[Path] = field(default_factory=set)
    """Files that a rendering has taken, or tried to."""
    notes: dict[str, None] = field(default_factory=dict)
    sources: ValueSources = field(default_factory=ValueSources)
    answers: dict[Question, list[Document]] = field(default_factory=dict)
    """The ConfigMaps and Secrets that the present rendering asked for, and what it got."""
    left_out: set[Path] = field(default_factory=set)
    """Files that lie among what is deployed, and are not."""
    excluded: set[Path] = field(default_factory=set)
    """Files that a deployer is expressly told to leave out."""
    fetched: dict[tuple[str, ...], Path | None] = field(default_factory=dict)
    _rendered: dict[tuple[str, str], list[Document]] = field(default_factory=lambda: defaultdict(list))

    @cached_property
    def helm_template(self) -> list[str]:
        """A chart's schema may refer to any file of this machine. Helm can leave schemas unread from 3.16."""
        flag = "--skip-schema-validation"
        return ["helm", "template", flag] if flag in self.run(["helm", "template", "--help"]) else ["helm", "template"]

    @cached_property
    def git(self) -> GitSources:
        return GitSources(self.files)

    def run(self, command: Sequence[str | Path]) -> str:
        return programs.run(command, self.scratch.directory(), self.scratch.room)

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def unlisted_files(self) -> set[str]:
        """Those that lie among what is deployed, and that neither a deployer nor the command line names."""
        found = self.files.found
        return {label_of(path) for path in self.left_out - self.used if not (path in found and found[path].named)}

    def remember(self, rendered: Iterable[Document]) -> None:
        for document in rendered:
            self._rendered[document.kind, document.name].append(document)

    def find(self, kind: str, name: str, namespace: str, *, near: Document) -> Document | None:
        """An object that was rendered, or else one as it was written. Raises NotRendered where values are in doubt."""
        if kind in value_sources.KINDS:
            question = Question((kind, name), namespace, near)
            self.answers[question] = self._answer(question)
            return value_sources.only_one(self.answers[question])
        for named in (self._rendered.get((kind, name), []), self.files.documents_named(kind, name)):
            if fitting := [document for document in named if not namespace or document.namespace in (namespace, "")]:
                return max(reversed(fitting), key=near.nearness)
        return None

    def _answer(self, question: Question) -> list[Document]:
        guesses = self._rendered.get(question.name) or self.files.documents_named(*question.name)
        return self.sources.find(question, guesses)

    def still_holds(self, answers: dict[Question, list[Document]]) -> bool:
        content_of = value_sources.content_of
        return all(content_of(self._answer(question)) == content_of(answer) for question, answer in answers.items())


def documents_in(output: str) -> list[tuple[Place, Obj]]:
    try:
        return [(place, obj) for place, obj in parse("its output", output) if isinstance(obj, dict)]
    except BadInput as error:
        raise Failed(str(error)) from None


def objects_in(output: str) -> list[Obj]:
    return [obj for _, obj in documents_in(output)]


class Deployer(ABC):
    """An object that has a controller deploy more objects."""

    kind: ClassVar[str]
    group: ClassVar[str]

    def __init__(self, shop: Workshop, by: Document) -> None:
        self.shop, self.by, self.spec = shop, by, by.spec
        self.via = (*by.via, by.ref)

    def find(self, reference: Obj, namespace: str = "") -> Document | None:
        """The object that a reference names, by default in this object's namespace."""
        kind, name = text(reference, "kind"), text(reference, "name")
        return self.shop.find(kind, name, namespace or self.by.namespace, near=self.by)

    def destination(self) -> str:
        """Something that differs for each Kubernetes cluster, or "" for the one that this object is in."""
        return ""

    @abstractmethod
    def inputs(self) -> Iterator[Path]:
        """The files of this repository that the rendering starts from."""

    def names_a_cluster(self) -> bool:
        """Whether this object deploys a cluster that is in none of its `inputs`."""
        return False

    @abstractmethod
    def render(self) -> list[Document]:
        """Raises NotRendered."""
