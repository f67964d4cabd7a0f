"""Flux's ${variables}, with the forms that it takes from the shell, and the objects that hold their values."""

import base64
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from ..psmdb.objects import mapping
from .documents import Document

# A default may itself be a variable.
_VARIABLE = re.compile(r"\$\$|\$\{(#?)(\w{1,253})((?:[^{}]|\{[^{}]{0,300}\}){0,1000}+)\}")
_FORM = re.compile(r"(:?[-=+?]|\^\^?|,,?|##?|%%?|/[/#%]?|:|)(.*)", re.DOTALL)
_CASES: dict[str, Callable[[str], str]] = {
    "^^": str.upper,
    ",,": str.lower,
    "^": lambda value: value[:1].upper() + value[1:],
    ",": lambda value: value[:1].lower() + value[1:],
}


def data_of(source: Document) -> dict[str, str | None]:
    """A ConfigMap's or Secret's values, with None for a value that is encrypted."""
    data: dict[str, str | None] = {}
    for part in ("data", "stringData"):
        for key, value in mapping(source.obj, part).items():
            data[key] = _plain(str(value), encoded=part == "data" and source.is_a("Secret"))
    return data


def _plain(value: str, *, encoded: bool) -> str | None:
    try:
        plain = base64.b64decode(value).decode() if encoded else value
    except ValueError:
        return None
    return None if value.startswith("ENC[") or plain.startswith("ENC[") else plain


def substitute(content: str, value_of: Callable[[str], str | None]) -> str:
    """A variable whose value is None stays as it is, and is then not inspected."""

    def expanded(found: re.Match[str]) -> str:
        if found[0] == "$$":
            return "$"
        if (value := value_of(found[2])) is None or (form := _FORM.fullmatch(found[3])) is None:
            return found[0]
        value = value.replace("\n", "")
        result = str(len(value)) if found[1] else _apply(value, form[1], substitute(form[2], value_of))
        return found[0] if result is None else result

    return _VARIABLE.sub(expanded, content)


def _apply(value: str, operator: str, argument: str) -> str | None:
    """None for a form that Flux does not have."""
    if not operator:
        return None if argument else value
    if operator in _CASES:
        return _CASES[operator](value)
    if operator[-1] in "-=+?":
        return value or argument
    if operator == ":":
        return _part(value, argument)
    if operator[0] == "/":
        return _replaced(value, operator, *argument.partition("/")[::2])
    return _trimmed(value, operator, argument)


def _part(value: str, argument: str) -> str | None:
    if (numbers := re.fullmatch(r" ?(-?[0-9]{1,6})(?::([0-9]{1,6}))?", argument)) is None:
        return None
    rest = value[int(numbers[1]) :]
    return rest[: int(numbers[2])] if numbers[2] else rest


def _replaced(value: str, operator: str, old: str, new: str) -> str:
    if operator == "/#":
        return new + value.removeprefix(old) if value.startswith(old) else value
    if operator == "/%":
        return value.removesuffix(old) + new if value.endswith(old) else value
    return value.replace(old, new, -1 if operator == "//" else 1)


def _trimmed(value: str, operator: str, pattern: str) -> str:
    """One sign takes away the shortest match, and two the longest."""
    lengths = range(len(value) + 1)
    for length in lengths if len(operator) == 1 else reversed(lengths):
        if operator[0] == "#" and fnmatchcase(value[:length], pattern):
            return value[length:]
        if operator[0] == "%" and fnmatchcase(value[len(value) - length :], pattern):
            return value[: len(value) - length]
    return value
