"""Everything in one process."""

from typing import Any

import click

from psmdb_reconciler.cli.service import SERVICE, WATCHER, new_reconciler, run_until_stopped
from psmdb_reconciler.engine import logs
from psmdb_reconciler.entrypoints import options
from psmdb_reconciler.entrypoints.options import setting


@click.command()
@SERVICE
@WATCHER
@setting("--accept-events", is_flag=True, help="Also take CloudEvents on that port, as from serve webhooks.")
@options.FUNCTION_SETTINGS
def run(**given: Any) -> None:
    """Run the forwarder, the sweep and all five functions in one process.

    Without -n it serves every namespace.
    """
    from psmdb_reconciler.entrypoints.embedded import Embedded

    if given["accept_events"] and not given["port"]:
        raise click.UsageError("--accept-events needs --port")
    logs.configure(given["log_level"])
    service = Embedded(new_reconciler(given), given["sweep_seconds"])
    run_until_stopped(service, given, (lambda hint, _: service.accept(hint)) if given["accept_events"] else None)
