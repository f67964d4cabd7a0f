"""docs/reference/annotations.md"""

from collections.abc import Iterator

from psmdb_reconciler.model.annotations import NEVER_IGNORED, accepted_values

from .markdown import code, document, table, texts_beside

TEXTS = texts_beside(__file__)


def page() -> str:
    source = "`functions/psmdb_reconciler/model/annotations.py` and `tools/reference/annotations.yaml`"
    return document("Annotations and labels", source, _blocks())


def _blocks() -> Iterator[str]:
    yield TEXTS["introduction"]
    yield from ("## Annotations on a cluster", TEXTS["about a cluster's"], *_requests())
    for heading in ("Labels on a namespace", "Annotations on a Secret"):
        yield f"## {heading}"
        for key, meaning in TEXTS[heading].items():
            yield from (f"### {key}", meaning)
    yield from ("## Annotations and labels that the program writes", TEXTS["about those written"])
    yield table(("Name", "Where", "What it holds"), ((code(key), *cells) for key, cells in TEXTS["written"].items()))


def _requests() -> Iterator[str]:
    grammar, entries = accepted_values(), TEXTS["on a cluster"]
    if unmatched := grammar.keys() ^ entries.keys():
        raise ValueError(f"tools/reference/annotations.yaml and the grammar disagree on {sorted(unmatched)}")
    never_ignored = ", ".join(code(one.name) for one in NEVER_IGNORED)
    for key, values in grammar.items():
        entry = entries[key]
        yield f"### {key}"
        yield entry["meaning"].replace("{never_ignored}", never_ignored)
        yield f'```yaml\npsmdb-reconciler/{key}: "{entry["example"]}"\n```'
        yield f"The value must be {_escaped(values)}. See [{entry['see']}](../{entry['see']})."


def _escaped(plain: str) -> str:
    return plain.replace("*", "\\*")
