"""What the commands that read a bucket have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import click

from ..entrypoints import options
from ..model.buckets import Moment
from ..psmdb.buckets import is_endpoint
from .render import progress

_BAR_WIDTH = 20


def _moment(_context: click.Context, _option: click.Parameter, value: str | None) -> Moment | None:
    """In UTC unless it says otherwise, as in a Restore."""
    if value is None:
        return None
    if value == "latest":
        return "latest"
    try:
        moment = datetime.fromisoformat(value)
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        moment = None
    if moment is None or ":" not in value or not 2000 <= moment.year < 2100:
        raise click.BadParameter('expected latest, or a time such as "2026-03-01 14:30:00"')
    return moment.replace(microsecond=0)


def _endpoint(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value and not is_endpoint(value):
        raise click.BadParameter("expected http(s)://HOST[:PORT]")
    return value and value.rstrip("/")


TIME = click.option(
    "--time", callback=_moment, metavar="TIME", help="Restore to this point in time, which is latest or a time in UTC."
)
READ_ALL = click.option("--read-all", is_flag=True, help="Read every object of the backup, and verify its checksum.")
BUCKET_ACCESS = options.options(
    options.setting("--bucket-endpoint", callback=_endpoint, metavar="URL", help="Reach the storage at this address."),
    options.CLOUD_IDENTITY,
)


@contextmanager
def download_progress() -> Iterator[Callable[[int, int], None]]:
    with progress("Reading") as step:

        def show(read: int, expected: int) -> None:
            share = read / max(expected, 1)
            step(f"[{'#' * round(share * _BAR_WIDTH):-<{_BAR_WIDTH}}] {share:4.0%} of {expected / 2**20:,.0f} MiB")

        yield show
