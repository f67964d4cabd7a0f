"""The demo, on a control plane of its own."""

from pathlib import Path

import click

from .render import paragraph, say
from .report import refuse_another_file, report
from .sandbox import UPSTREAM, unwind_on_sigterm

_INTRODUCTION = (
    "A real kube-apiserver, the real gate and a real `psmdb-reconciler run`. The operator itself does not run:"
    " a stand-in makes its requests, under the operator's service account."
)


def _narrate(label: str, message: str) -> None:
    if label:
        for index, line in enumerate(message.splitlines()):
            paragraph("" if index else label, line, indent=2, label_width=10)
    else:
        click.secho(f"\n{message}", bold=True)


@click.command()
@UPSTREAM
@click.option(
    "--output-file", type=click.Path(dir_okay=False, path_type=Path), default="demo-report.html", show_default=True,
    help="Where to write the report on the demo's clusters.",
)  # fmt: skip
def demo(upstream: Path | None, output_file: Path) -> None:
    """Replay the three failures, a lost key and their cures on a local control plane, and write a report."""
    from ..sandbox.control_plane import control_plane
    from ..sandbox.demo import Demo

    refuse_another_file(output_file)
    unwind_on_sigterm()
    with control_plane(upstream) as plane:
        say(_INTRODUCTION)
        Demo(plane, _narrate).play()
        click.echo("\nThe lost key was caught.\nAll three failures were cured.\n")
        # The demo's clusters have no database and no bucket to ask.
        flags = ["-A", "--no-login", f"--kubeconfig={plane.kubeconfig}", f"--output-file={output_file}"]
        with report.make_context("report", flags) as context:
            report.invoke(context)
