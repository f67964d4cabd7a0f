"""A control plane on this machine."""

import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

import click

from ..entrypoints.options import setting

UPSTREAM = setting(
    "--upstream", type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory whose crds/ holds the real CRDs, to use in place of the sandbox's own.",
)  # fmt: skip


def unwind_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


@click.command()
@UPSTREAM
def sandbox(upstream: Path | None) -> None:
    """Start etcd and kube-apiserver on loopback, and print the kubeconfig's path."""
    from ..sandbox.control_plane import control_plane

    unwind_on_sigterm()
    with suppress(KeyboardInterrupt), control_plane(upstream) as plane:
        click.echo(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}")
        click.echo("There is no kubelet, so no pod runs. Ctrl-C stops it and deletes its data.", err=True)
        signal.pause()
