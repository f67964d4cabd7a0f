"""The command line. Each command's module is imported when it is called, which keeps start-up short."""

from importlib import import_module
from typing import Any

import click

from .. import __version__
from ..engine.logs import crash_site
from ..model.errors import Failure
from ..model.spelling import did_you_mean
from .stop import Stop

# With the module of each.
_COMMANDS = {
    **{name: name for name in ("doctor", "explain", "report", "status", "wait")},
    **{name: name for name in ("fix", "recover", "rotate", "forget", "gate")},
    **dict.fromkeys(("seal", "unseal"), "kits"),
    **dict.fromkeys(("run", "serve", "forward"), "service"),
    **{name: name for name in ("demo", "sandbox")},
}
_WHOLE_SENTENCE = 500


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _COMMANDS.get(cmd_name)
        return getattr(import_module(f"{__package__}.{module}"), cmd_name) if module else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """click would cut each summary off at the end of its line."""
        commands = ((name, self.get_command(ctx, name)) for name in _COMMANDS)
        with formatter.section("Commands"):
            formatter.write_dl([(name, one.get_short_help_str(_WHOLE_SENTENCE)) for name, one in commands if one])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing and (hint := did_you_mean(args[0], _COMMANDS)):
            ctx.fail(f"No such command {args[0]!r}{hint}")
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """An error about an argument would quote it."""
        if any("AGE-SECRET-KEY-" in argument.upper() for argument in args):
            raise Stop(
                "an argument is a secret key: --identity takes the file that holds the key, and not the key itself;"
                " a recipient is the public key, which begins with age1"
            )
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Failure as error:
            raise Stop(str(error)) from None
        except Exception as error:
            raise Stop(f"an internal fault; please report it: {' '.join(crash_site(error))}") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="psmdb-reconciler")
def main() -> None:
    """Cures Secret, PMM and TLS failures beside the Percona Operator for MongoDB.

    Start with doctor, which names what is wrong and changes nothing. explain then gives the steps for each finding.
    """
