"""Tells production from staging by the directories on the way to an object, since nothing in a manifest does."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from psmdb_reconciler.inputs.documents import Document
from psmdb_reconciler.psmdb.kinds import CLUSTER, RESTORE, Kind
from psmdb_reconciler.psmdb.objects import text

Objects = Sequence[tuple[Kind, Document]]
_SPELLINGS = {
    **dict.fromkeys(("prod", "production", "prd"), "prod"),
    **dict.fromkeys(("staging", "stage", "stg"), "staging"),
    **dict.fromkeys(("dev", "development"), "dev"),
    **{word: word for word in ("test", "qa", "uat", "preprod", "sandbox")},
}


class Stage(NamedTuple):
    words: frozenset[str]
    flux_clusters: frozenset[str]
    """The NAME of Flux's clusters/NAME."""

    def differs_from(self, other: "Stage") -> bool:
        return any(mine and theirs and mine.isdisjoint(theirs) for mine, theirs in zip(self, other, strict=True))


def stage_words(path: str) -> frozenset[str]:
    return frozenset(_SPELLINGS[word] for word in re.split(r"[/._-]", path.lower()) if word in _SPELLINGS)


def _stage_of(document: Document) -> Stage:
    start = document.via[0]
    # A kustomization goes by its directory.
    directory = str(PurePosixPath(start).parent) if re.search(r"\.(ya?ml|json)$", start) else start
    by_flux = any(step.startswith("Kustomization/") for step in document.via[1:])
    return Stage(
        stage_words(directory), frozenset(re.findall(r"(?:^|/)clusters/([^/]+)", directory) if by_flux else ())
    )


def stages(objects: Objects) -> Iterator[Objects]:
    """For each stage that has a cluster: those clusters, and whatever is not another stage's."""
    staged = [(kind, each, _stage_of(each)) for kind, each in objects]
    with_clusters = list(dict.fromkeys(stage for kind, _, stage in staged if kind == CLUSTER))
    if not any(one.differs_from(other) for one in with_clusters for other in with_clusters):
        yield objects
        return
    for stage in with_clusters:
        others = {each for each in with_clusters if each.differs_from(stage)}
        names = {each.name for kind, each, its in staged if kind == CLUSTER and its == stage}
        elsewhere = {each.name for kind, each in objects if kind == CLUSTER} - names
        yield [
            (kind, each)
            for kind, each, its in staged
            if (its == stage if kind == CLUSTER else not _is_anothers(its, stage, others))
            and not (kind == RESTORE and text(each.spec, "clusterName") in elsewhere)
        ]


def _is_anothers(its: Stage, stage: Stage, others: set[Stage]) -> bool:
    return its.differs_from(stage) and any(not its.differs_from(other) for other in others)
