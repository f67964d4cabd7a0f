"""A control plane on this machine."""

import shlex
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import click

from ..entrypoints.options import setting
from ..model.errors import ConfigError
from .stop import printable

UPSTREAM = setting(
    "--upstream", type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory whose crds/ holds the real CRDs, to use in place of the sandbox's own.",
)  # fmt: skip


def unwind_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def _unwind_when_the_terminal_closes() -> None:
    """Under nohup the signal is ignored, and stays so."""
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: sys.exit(0))


@click.command()
@click.option(
    "--stand-in", is_flag=True,
    help="Also run a stand-in for the operator, which starts a real mongod for each cluster, and provide kubectl."
    " The line that is printed then sets up a whole shell.",
)  # fmt: skip
@UPSTREAM
def sandbox(stand_in: bool, upstream: Path | None) -> None:
    """Start etcd and kube-apiserver on loopback, and print the line that points a shell at them.

    The programs are downloaded from conda-forge on first use. Ctrl-C stops them and deletes their data.
    """
    unwind_on_sigterm()
    _unwind_when_the_terminal_closes()
    with suppress(KeyboardInterrupt):
        if stand_in:
            _serve_with_stand_in(upstream)
        else:
            _serve_alone(upstream)


def _serve_alone(upstream: Path | None) -> None:
    from ..sandbox.control_plane import control_plane

    with control_plane(upstream) as plane:
        click.echo(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
        click.echo("There is no kubelet, so no pod runs. Ctrl-C stops it and deletes its data.", err=True)
        signal.pause()


def _serve_with_stand_in(upstream: Path | None) -> None:
    if find_spec("websockets") is None:
        raise ConfigError("--stand-in needs the sandbox extra: pip install '.[sandbox]'")

    from ..sandbox.control_plane import control_plane
    from ..sandbox.operator_loop import OperatorLoop
    from ..sandbox.processes import MONGODB, program
    from ..sandbox.shell import write_shell_setup

    # A download in the middle of a pass would look like a cluster that hangs.
    program("mongod", MONGODB)
    with control_plane(upstream) as plane, OperatorLoop(plane, _log_of_stand_in) as loop:
        script = write_shell_setup(plane)
        click.echo("The sandbox is ready. Paste this line into a second terminal:\n", err=True)
        click.echo(f"source {shlex.quote(str(script))}")
        click.echo("\nA stand-in plays the operator. Ctrl-C stops the sandbox and deletes its data.", err=True)
        loop.run()


def _log_of_stand_in(line: str) -> None:
    click.echo(printable(f"operator stand-in: {line}"), err=True)
