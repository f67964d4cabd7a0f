"""docs/reference/settings.md"""

from collections import defaultdict
from collections.abc import Iterator

import click

from .chart_values import Value, chart_values
from .flags import SERVICES, all_commands, default_of, long_name, meaning_of, options_of, spelling, variables_of
from .markdown import code, document, table, texts_beside, with_code_marked

TEXTS = texts_beside(__file__)
CHART_VALUES_OF_FLAGS: dict[str, str] = TEXTS["chart values of flags"]
_Uses = dict[str, click.Option]
"""One flag, by the commands that have it."""


def page() -> str:
    source = "the commands' flags, `infra/chart/values.yaml` and `tools/reference/settings.yaml`"
    return document("Settings", source, _blocks())


def _blocks() -> Iterator[str]:
    values = chart_values()
    if gone := {*CHART_VALUES_OF_FLAGS.values(), *TEXTS["meanings of chart values"]} - values.keys():
        raise ValueError(f"tools/reference/settings.yaml names values that the chart lacks: {sorted(gone)}")
    yield TEXTS["introduction"]
    yield "## Settings of an installation"
    for flag, uses in _settings().items():
        yield from _setting(flag, uses)
    yield from ("## The chart's other values", TEXTS["about the chart"], _other_values(values))
    yield from ("## Variables of the other commands", TEXTS["about other commands"], _variables_of_commands())
    for heading in ("Variables on AWS Lambda", "Other variables"):
        yield f"## {heading}"
        yield table(("Variable", "Meaning"), ((code(name), meaning) for name, meaning in TEXTS[heading].items()))


def _settings() -> dict[str, _Uses]:
    commands, settings = all_commands(), defaultdict[str, _Uses](dict)
    for name in SERVICES:
        for option in options_of(commands[name]):
            settings[long_name(option)][name] = option
    return settings


def _setting(flag: str, uses: _Uses) -> Iterator[str]:
    yield f"### {flag}"
    meanings = {name: meaning_of(option) for name, option in uses.items()}
    if len(set(meanings.values())) == 1:
        yield " ".join(filter(None, (next(iter(meanings.values())), TEXTS["notes on flags"].get(flag))))
    else:
        yield "\n".join(f"- With `{name}`: {meaning}" for name, meaning in meanings.items())
    first = next(iter(uses.values()))
    variables = dict.fromkeys(variable for option in uses.values() for variable in variables_of(option))
    row = (
        spelling(first),
        ", ".join(map(code, variables)),
        code(CHART_VALUES_OF_FLAGS.get(flag, "")) or "none",
        _default(uses),
        ", ".join(map(code, uses)),
    )
    yield table(("Flag", "Variable", "Chart value", "Default", "Commands"), [row])


def _default(uses: _Uses) -> str:
    defaults = {name: "off" if option.is_flag else default_of(option) for name, option in uses.items()}
    if len(set(defaults.values())) == 1:
        return next(iter(defaults.values())) or "unset"
    return ", ".join(f"{default} for `{name}`" for name, default in defaults.items() if default)


def _other_values(values: dict[str, Value]) -> str:
    rows = []
    for name, value in values.items():
        if name in CHART_VALUES_OF_FLAGS.values():
            continue
        if not (meaning := TEXTS["meanings of chart values"].get(name) or with_code_marked(value.comment)):
            raise ValueError(f"the chart value {name} needs a comment above it in values.yaml")
        rows.append((code(name), code(value.default), meaning))
    return table(("Value", "Default", "Meaning"), rows)


def _variables_of_commands() -> str:
    commands_by_flag = defaultdict[tuple[str, str], list[str]](list)
    for name, command in all_commands().items():
        for option in () if name in SERVICES else options_of(command):
            for variable in variables_of(option):
                commands_by_flag[variable, long_name(option)].append(f"[`{name}`](commands.md#{name})")
    rows = (
        (code(variable), code(flag), ", ".join(names)) for (variable, flag), names in sorted(commands_by_flag.items())
    )
    return table(("Variable", "Flag", "Commands"), rows)
