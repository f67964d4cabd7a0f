"""The two template languages of ApplicationSets. helm runs Go's, since it has the same functions."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..psmdb.objects import Obj
from .failures import Failed
from .files import CHART
from .rendering import Workshop, objects_in

ACTION = re.compile(r"\{\{((?:[^{}]|\{[^{}]{0,1000}\}){0,5000}+)\}\}")
_NORMALIZE = re.compile(r'"(?:[^"\\]|\\.)*+"|`[^`]*+`|(?<![\w.$])(normalize)\b')
_DEFINE_NORMALIZE = (
    '{{ define "normalize" }}{{ regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-." }}{{ end }}'
)
_PRINT_ALL = """
{{- $all := list }}
{{- range $parameters := .Files.Get "parameters.json" | fromJsonArray }}
{{- $filled := list }}
{{- range $number := until COUNT }}{{ $filled = append $filled (include (print "text" $number) $parameters) }}{{ end }}
{{- $all = append $all $filled }}
{{- end }}
{"filled": {{ toJson $all }}}
"""


def flattened(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each value at any depth as text, under its dotted path."""
    if not isinstance(value, dict | list):
        yield path, value if isinstance(value, str) else json.dumps(value)
        return
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield from flattened(child, f"{path}.{key}" if path else str(key))


def with_texts_changed(value: Any, change: Callable[[str], str]) -> Any:
    """Keys are templates too."""
    if isinstance(value, dict):
        return {change(key): with_texts_changed(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [with_texts_changed(child, change) for child in value]
    return change(value) if isinstance(value, str) else value


def fill(shop: Workshop, template: Any, sets: Sequence[Obj], *, in_go: bool) -> list[Any]:
    """The template once for each set of parameters. Raises Failed and NotRendered."""
    texts: dict[str, str] = {}
    with_texts_changed(template, lambda text: texts.setdefault(text, text) if "{{" in text else text)
    if not texts or not sets:
        return [template for _ in sets]
    rows = _by_helm(shop, list(texts), sets) if in_go else ([_plainly(text, one) for text in texts] for one in sets)
    return [_with_texts_from(template, dict(zip(texts, row, strict=True))) for row in rows]


def _with_texts_from(template: Any, filled: dict[str, str]) -> Any:
    return with_texts_changed(template, lambda text: filled.get(text, text))


def _plainly(text: str, parameters: Obj) -> str:
    """A name with no value stays as it is."""
    return ACTION.sub(
        lambda found: value if isinstance(value := parameters.get(found[1].strip()), str) else found[0], text
    )


def _in_helms_words(text: str) -> str:
    """Argo CD has one common function that helm lacks."""

    def translated(action: re.Match[str]) -> str:
        return _NORMALIZE.sub(lambda found: 'include "normalize"' if found[1] else found[0], action[0])

    return ACTION.sub(translated, text)


def _by_helm(shop: Workshop, texts: list[str], sets: Sequence[Obj]) -> list[list[str]]:
    definitions = (
        f'{{{{ define "text{number}" }}}}{_in_helms_words(text)}{{{{ end }}}}' for number, text in enumerate(texts)
    )
    with shop.scratch.for_one_job():
        chart = shop.scratch.directory()
        (chart / "templates").mkdir()
        shop.scratch.write(chart / CHART, json.dumps({"apiVersion": "v2", "name": "set", "version": "1.0.0"}))
        shop.scratch.write(chart / "parameters.json", json.dumps(list(sets)))
        shop.scratch.write(chart / "templates/_texts.tpl", _DEFINE_NORMALIZE + "".join(definitions))
        shop.scratch.write(chart / "templates/all.yaml", _PRINT_ALL.replace("COUNT", str(len(texts))))
        try:
            output = shop.run([*shop.helm_template, "set", chart])
        except Failed as error:
            raise Failed("helm could not fill in its template" if error.stderr else str(error)) from None
    rows = next(iter(objects_in(output)), {}).get("filled")
    if not isinstance(rows, list) or [len(row) for row in rows] != [len(texts)] * len(sets):
        raise Failed("helm could not fill in its template")
    return rows
