"""One line on a terminal that says what long work is at."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from psmdb_reconciler.cli.stop import printable

_FIRST_SECONDS, _EVERY_SECONDS = 0.5, 0.05
_CLEAR = "\r\x1b[K"


@contextmanager
def progress(verb: str) -> Iterator[Callable[[str], None]]:
    terminal, due, shown = sys.stderr.isatty(), time.monotonic() + _FIRST_SECONDS, False

    def step(subject: str) -> None:
        nonlocal due, shown
        if terminal and time.monotonic() >= due:
            line = printable(f"{verb} {subject}")[: shutil.get_terminal_size().columns - 1]
            click.echo(_CLEAR + line, err=True, nl=False)
            due, shown = time.monotonic() + _EVERY_SECONDS, True

    try:
        yield step
    finally:
        if shown:
            click.echo(_CLEAR, err=True, nl=False)
