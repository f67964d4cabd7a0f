"""docs/reference/findings.md"""

from collections.abc import Iterator
from itertools import groupby

from psmdb_reconciler.report.explanations import Explanation, as_markdown, explanations

from .markdown import document

_INTRODUCTION = """\
A finding is one problem or notice about a cluster. It has a stable code, says what was seen, and gives the next safe \
step. Its severity depends on the case: an absent password of a custom user is a warning, and an absent users Secret \
is an error. [Concepts](../concepts.md) defines the terms that this page uses.

`psmdb-reconciler explain CODE` prints the same text in a terminal, and needs no cluster. In the commands, replace the \
words in capitals, such as `CLUSTER` and `NAMESPACE`. `doctor` prints its commands with your own names. `fix`, \
`recover` and a new `rotate` show their plan and ask before they change anything.

If Flux applies the object that a step annotates or labels, make that change in Git. To accept a finding, use the \
annotation [`ignore`](annotations.md#ignore)."""


def page() -> str:
    return document("Findings", "`functions/psmdb_reconciler/report/explanations.yaml`", _blocks())


def _blocks() -> Iterator[str]:
    yield _INTRODUCTION
    topics = [(topic, list(group)) for topic, group in groupby(explanations().values(), lambda one: one.topic)]
    yield "\n".join(f"- **{topic}:** {', '.join(map(_link, group))}" for topic, group in topics)
    for topic, group in topics:
        yield f"## {topic}"
        for explanation in group:
            yield f"### {explanation.code.name}"
            yield as_markdown(explanation, guide=f"[{explanation.guide}](../{explanation.guide})")


def _link(explanation: Explanation) -> str:
    return f"[{explanation.code.name}](#{explanation.code.name.lower()})"
