"""The three failures and their cures, on a control plane on this machine."""

from pathlib import Path

import click

from psmdb_reconciler.cli.render import paragraph
from psmdb_reconciler.cli.sandbox import UPSTREAM, unwind_on_sigterm


def _say(label: str, message: str) -> None:
    if label:
        for index, line in enumerate(message.splitlines()):
            paragraph("" if index else label, line, indent=2, label_width=10)
    else:
        click.secho(f"\n{message}", bold=True)


@click.command()
@UPSTREAM
def demo(upstream: Path | None) -> None:
    """Replay the three failures, a lost key, and their cures, on a local control plane."""
    from psmdb_reconciler.sandbox.control_plane import control_plane
    from psmdb_reconciler.sandbox.demo import Demo

    unwind_on_sigterm()
    with control_plane(upstream) as plane:
        paragraph(
            "",
            "A real kube-apiserver, the real gate and a real `psmdb-reconciler run`. The operator itself does not run:"
            " a stand-in makes its requests, under the operator's service account.",
            indent=0,
            label_width=0,
        )
        Demo(plane, _say).play()
    click.echo("\nThe lost key was caught.\nAll three failures were cured.")
