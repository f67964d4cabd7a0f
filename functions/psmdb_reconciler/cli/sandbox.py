"""A control plane on this machine, and the demo on it."""

import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from ..entrypoints.options import setting
from .render import paragraph, say

UPSTREAM = setting(
    "--upstream", type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory whose crds/ holds the real CRDs, to use in place of the sandbox's own.",
)  # fmt: skip
_INTRODUCTION = (
    "A real kube-apiserver, the real gate and a real `psmdb-reconciler run`. The operator itself does not run:"
    " a stand-in makes its requests, under the operator's service account."
)


def _unwind_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


@click.command()
@UPSTREAM
def sandbox(upstream: Path | None) -> None:
    """Start etcd and kube-apiserver on loopback, and print the kubeconfig's path."""
    from ..sandbox.control_plane import control_plane

    _unwind_on_sigterm()
    with suppress(KeyboardInterrupt), control_plane(upstream) as plane:
        click.echo(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
        click.echo("There is no kubelet, so no pod runs. Ctrl-C stops it and deletes its data.", err=True)
        signal.pause()


def _narrate(label: str, message: str) -> None:
    if label:
        for index, line in enumerate(message.splitlines()):
            paragraph("" if index else label, line, indent=2, label_width=10)
    else:
        click.secho(f"\n{message}", bold=True)


@click.command()
@UPSTREAM
def demo(upstream: Path | None) -> None:
    """Replay the three failures, a lost key, and their cures, on a local control plane."""
    from ..sandbox.control_plane import control_plane
    from ..sandbox.demo import Demo

    _unwind_on_sigterm()
    with control_plane(upstream) as plane:
        say(_INTRODUCTION)
        Demo(plane, _narrate).play()
    click.echo("\nThe lost key was caught.\nAll three failures were cured.")
