"""docs/reference/commands.md"""

import inspect
import textwrap
from collections.abc import Iterator

import click

from .flags import SERVICES, all_commands, default_of, long_name, meaning_of, options_of, spelling
from .markdown import document, table, with_code_marked

_INTRODUCTION = """\
The program is `psmdb-reconciler`. It is also installed as a plugin of kubectl, so `kubectl psmdb doctor` does the \
same as `psmdb-reconciler doctor`. Each command prints this text with `--help`, and `psmdb-reconciler --version` \
prints the version. Many flags can also be given as variables, which [Settings](settings.md) lists."""
_WHOLE_SENTENCE = 500
# click's mark for a paragraph that is not to be wrapped.
_VERBATIM = "\b\n"


def page() -> str:
    return document("Commands", "the commands in `functions/psmdb_reconciler/cli/`", _blocks())


def _blocks() -> Iterator[str]:
    commands = all_commands()
    yield _INTRODUCTION
    summaries = ((f"[`{name}`](#{name})", one.get_short_help_str(_WHOLE_SENTENCE)) for name, one in commands.items())
    yield table(("Command", "What it does"), summaries)
    for name, command in commands.items():
        yield f"## {name}"
        usage = " ".join(command.collect_usage_pieces(click.Context(command)))
        yield f"```text\npsmdb-reconciler {name} {usage}\n```"
        yield from map(_paragraph, inspect.cleandoc(command.help or "").split("\n\n"))
        yield _flags(name, command)


def _paragraph(text: str) -> str:
    if text.startswith(_VERBATIM):
        return f"```sh\n{textwrap.dedent(text.removeprefix(_VERBATIM))}\n```"
    return with_code_marked(" ".join(text.split()))


def _flags(name: str, command: click.Command) -> str:
    if not (options := options_of(command)):
        return ""
    if name in SERVICES:
        links = (f"[`{flag}`](settings.md#{flag})" for flag in map(long_name, options))
        return f"Its flags are settings: {', '.join(links)}."
    return table(("Flag", "Meaning"), ((spelling(option), _meaning_and_default(option)) for option in options))


def _meaning_and_default(option: click.Option) -> str:
    default = default_of(option)
    return f"{meaning_of(option)} The default is {default}." if default else meaning_of(option)
