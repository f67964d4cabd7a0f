"""Diagnoses the live clusters that the flags of doctor or report choose."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ..clients.kubeconfig import current_context
from ..entrypoints.options import setting
from ..model.errors import ConfigError, Failure
from ..model.snapshot import NamespaceView
from ..operations.diagnose import Question, Report, diagnose_live, unreadable
from ..operations.live import LiveContext
from ..operations.misspellings import no_such_cluster
from ..psmdb.kinds import CLUSTER
from .buckets import download_progress
from .live import connect, describe_scope, namespaces_of
from .render import progress

LOGIN = setting(
    "--login/--no-login", envvar="PSMDB_RECONCILER_LOGIN", default=None,
    help="Try every login, PMM's credential and the bucket, or try none. With neither flag it tries the bucket and the"
    " logins that have no fresh proof, except with -A.",
)  # fmt: skip
_PARALLEL_NAMESPACES = 8

Entry = TypeVar("Entry")


def survey(
    given: dict[str, Any], asked: Question, entry_for: Callable[[Report, NamespaceView | None], Entry]
) -> tuple[list[Entry], str]:
    """An entry for each report, and the words for where it looked.

    `entry_for` gets the view that the report was made from, so that no Secret need be held until the end.
    """
    asked = asked._replace(try_logins=given["login"] is None and not given["all_namespaces"])
    entries: list[Entry] = []
    work: list[tuple[LiveContext, str]] = []
    for context in dict.fromkeys(given["contexts"]) or [None]:
        try:
            live = connect(given, context, _probes(given, asked))
            work += [(live, namespace) for namespace in namespaces_of(live, given)]
        except Failure as error:
            if len(given["contexts"]) < 2 and isinstance(error, ConfigError):
                raise
            entries.append(entry_for(unreadable(context, "", "", error), None))
    current = current_context(given["kubeconfig"]) if work and not given["contexts"] else None

    def look(job: tuple[LiveContext, str]) -> list[Entry]:
        live, namespace = job
        view = live.view(namespace)
        reports = diagnose_live(live, view, asked)
        for report in reports:
            report.context = report.context or current
        return [entry_for(report, view) for report in reports]

    pool = ThreadPoolExecutor(_PARALLEL_NAMESPACES)
    try:
        with progress("Checked") as step, download_progress() as downloaded:
            for live, _ in work:
                live.progress = downloaded if asked.backup else None
            for number, found in enumerate(pool.map(look, work), 1):
                step(f"{number} of {len(work)} namespaces")
                entries += found
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return entries, describe_scope(given, [namespace for _, namespace in work])


def no_cluster_found(given: dict[str, Any], where: str, *, is_live: bool) -> str:
    name = given["cluster"]
    if not name:
        return f"there is no {CLUSTER.name} in {where}"
    if not is_live or len(given["contexts"]) > 1 or given.get("selector"):
        return f"there is no {CLUSTER.name} {name} in {where}"
    live = connect(given, next(iter(given["contexts"]), None), ())
    return no_such_cluster(live, name, namespaces_of(live, given), where)


def _probes(given: dict[str, Any], asked: Question) -> tuple[str, ...]:
    if given["login"]:
        return "login", "pmm", "bucket"
    return ("bucket",) if asked.try_logins or asked.backup else ()
