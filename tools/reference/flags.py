"""What click knows of the commands and their flags."""

import click

from psmdb_reconciler.cli.main import main

from .markdown import code, with_code_marked

SERVICES = ("run", "serve", "forward")
"""The commands that keep running, whose flags are an installation's settings."""


def all_commands() -> dict[str, click.Command]:
    context = click.Context(main)
    found = ((name, main.get_command(context, name)) for name in main.list_commands(context))
    return {name: command for name, command in found if command}


def options_of(command: click.Command) -> list[click.Option]:
    return [option for option in command.params if isinstance(option, click.Option) and not option.hidden]


def long_name(option: click.Option) -> str:
    return max(option.opts, key=len)


def spelling(option: click.Option) -> str:
    """As --help shows it, with the kind of value that it takes."""
    names = ", ".join(map(code, (*sorted(option.opts, key=len), *option.secondary_opts)))
    return names if option.is_flag else f"{names[:-1]} {option.make_metavar(click.Context(main))}`"


def default_of(option: click.Option) -> str:
    """Empty where there is none, or where the help text says it in words."""
    default = option.default
    if option.is_flag or not isinstance(default, str | int | float | list):
        return ""
    return code(",".join(default) if isinstance(default, list) else str(default))


def variables_of(option: click.Option) -> list[str]:
    return [option.envvar] if isinstance(option.envvar, str) else list(option.envvar or ())


def meaning_of(option: click.Option) -> str:
    if not option.help:
        raise ValueError(f"{long_name(option)} has no help text")
    return with_code_marked(option.help) + (" It is required." if option.required else "")
