"""The ConfigMaps and Secrets from which Flux takes values, as they are deployed and not as they are written.

What deploys one is known only once it is clear that a deployer wants it, so the answers improve from pass to pass.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .documents import Document
from .environments import are_for_different_clusters
from .failures import NotRendered
from .flux_variables import data_of

KINDS = ("ConfigMap", "Secret")

Name = tuple[str, str]
"""A kind and a name."""


class Question(NamedTuple):
    name: Name
    namespace: str
    asker: Document


class ValueSources:
    def __init__(self) -> None:
        self.sought: set[Name] = set()
        self._deployed: dict[Name, list[Document]] = {}
        self._unlisted_files: set[str] = set()

    def learn(self, names: Iterable[Name], documents: Iterable[Document], unlisted_files: set[str]) -> None:
        """`documents` come from a pass that rendered whatever may make one of `names`."""
        self._unlisted_files = unlisted_files
        by_name = defaultdict(list)
        for document in documents:
            by_name[document.kind, document.name].append(document)
        self._deployed = {name: by_name[name] for name in names}

    def find(self, question: Question, guesses: Sequence[Document]) -> list[Document]:
        """Each that fits best. `guesses` count only until a pass has looked for this name."""
        self.sought.add(question.name)
        asker, fitting = question.asker, []
        for document in self._deployed.get(question.name, guesses):
            is_in_reach = not question.namespace or document.namespace in (question.namespace, "")
            if is_in_reach and not are_for_different_clusters(asker, document) and self._is_applied(document, asker):
                fitting.append(document)

        def closeness(document: Document) -> tuple[int, ...]:
            return *asker.nearness(document), document.namespace == question.namespace

        best = max(map(closeness, fitting), default=())
        return [document for document in fitting if closeness(document) == best]

    def _is_applied(self, source: Document, asker: Document) -> bool:
        """One that its kustomization forgot is not, unless the object that reads it is applied by hand too."""
        is_by_hand = asker.is_as_written_in(self._unlisted_files)
        return is_by_hand or not source.is_as_written_in(self._unlisted_files)


def content_of(answer: Sequence[Document]) -> list[tuple[str, dict[str, str | None]]]:
    return [(document.place.file, data_of(document)) for document in answer]


def only_one(answer: Sequence[Document]) -> Document | None:
    if not answer:
        return None
    if other := next((document for document in answer if data_of(document) != data_of(answer[0])), None):
        cause = f"it takes values from {other.ref}, which differs between {answer[0].source} and {other.source}"
        raise NotRendered(cause, advice="Check each environment by itself, or leave one out with --exclude.")
    return answer[-1]
