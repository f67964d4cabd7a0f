"""Read-only diagnosis of live clusters or of manifests."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from ..entrypoints import options
from ..entrypoints.options import setting
from ..inputs import kustomizations
from ..inputs.documents import BadInput
from ..inputs.files import Scan
from ..inputs.limits import PastLimit, bounded
from ..inputs.reading import Reading, read
from ..model.findings import Code, Link, Severity, Status
from ..model.proofs import Mark
from ..operations.diagnose import Question, Report
from ..operations.manifest_reports import diagnose_manifests, more_kinds
from ..operations.shared_paths import name_shared_paths
from .buckets import BUCKET_ACCESS, READ_ALL, TIME
from .live import CONTEXTS, HOSTS
from .pull_request import print_github, print_sarif
from .render import print_json, print_left_out, print_text, progress
from .stop import Stop
from .survey import LOGIN, no_cluster_found, survey


@click.command()
@click.argument("cluster", required=False)
@click.option(
    "--filename", "-f", "paths", multiple=True, type=click.Path(),
    help="Check the manifests in this file or directory, and no live cluster. A lone dash reads standard input.",
)  # fmt: skip
@setting("--recursive", "-R", is_flag=True, help="Read the directories under -f too.")
@click.option(
    "--kustomize", "-k", "kustomizations", multiple=True, metavar="DIR", help="Build and check this kustomization."
)
@setting("--chart", type=click.Path(exists=True), help="Render Helm releases with this local psmdb-db chart.")
@click.option(
    "--exclude", multiple=True, metavar="GLOB", help="Leave out these files or directories. It may be repeated."
)
@setting(
    "--complete", is_flag=True, help="Take the manifests as complete, so that a Secret not among them is an error."
)
@options.NAMESPACES
@options.ALL_NAMESPACES
@CONTEXTS
@options.KUBECONFIG
@LOGIN
@click.option(
    "--backup", default="", metavar="NAME", help="Check that a restore of this backup into CLUSTER would work."
)
@TIME
@READ_ALL
@BUCKET_ACCESS
@HOSTS
@options.MONGODB_TLS
@options.PMM_TLS
@options.OPERATOR_VERSION
@setting(
    "--fail-on", type=click.Choice(["error", "warning"]), default="error", show_default=True,
    help="The least severe finding that makes the exit code 1.",
)  # fmt: skip
@setting(
    "--output", "-o", type=click.Choice(["text", "json", "sarif", "github"]), default="text", show_default=True,
    help="Print text for people, JSON for programs, SARIF for code scanning, or annotations for GitHub Actions.",
)  # fmt: skip
@click.option("--verbose", "-v", is_flag=True, help="Show healthy clusters in full, and list the files passed over.")
def doctor(**given: Any) -> None:
    """Name what is wrong with live clusters, or with manifests. It changes nothing.

    \b
      psmdb-reconciler doctor -n db
      psmdb-reconciler doctor -R -f .
      helm template ... | psmdb-reconciler doctor -f -

    Without CLUSTER it checks every cluster. Without -n it uses the namespace of the kubeconfig's context.

    It exits 0 if it found no error, and 1 if it found any. It exits 2 if it could not do all of its job, or could not
    show that a backup fits.
    """
    if given["backup"] and not given["cluster"]:
        raise click.UsageError("--backup needs the CLUSTER that it would be restored into")
    if (given["time"] or given["read_all"]) and not given["backup"]:
        raise click.UsageError("--time and --read-all need --backup NAME")
    if given["bucket_endpoint"] and not given["cluster"]:
        raise click.UsageError("--bucket-endpoint needs a CLUSTER, so that no other cluster's key is sent there")
    reading = None
    if given["paths"] or given["kustomizations"]:
        reading, reports, where = _from_manifests(given)
    else:
        asked = Question(given["cluster"], given["backup"], time=given["time"], reads_all=given["read_all"])
        reports, where = survey(given, asked, lambda report, _: report)
    name_shared_paths(reports)
    _print(reports, reading, given)
    # Manifests may leave their cluster out, so there leftovers are an answer unless a cluster was asked for.
    needs_a_cluster = given["cluster"] or not reading
    if not reports or (needs_a_cluster and all(report.is_leftovers for report in reports)):
        raise Stop(no_cluster_found(given, where, is_live=reading is None))
    code = _exit_code(reports, given["fail_on"])
    sys.exit(2 if given["backup"] and not (code or all(map(_shows_a_fit, reports))) else code)


def _shows_a_fit(report: Report) -> bool:
    return any(link.name == Link.RESTORE and link.mark == Mark.OK for link in report.chain)


def _print(reports: Sequence[Report], reading: Reading | None, given: dict[str, Any]) -> None:
    if given["output"] == "json":
        print_json(reports, reading, logins_tried=given["login"] or any(report.logins_tried for report in reports))
        return
    if given["output"] == "sarif":
        print_sarif(reports)
    elif given["output"] == "github":
        print_github(reports)
    else:
        print_text(reports, brief=(given["all_namespaces"] or given["recursive"]) and not given["verbose"])
    if reading:
        print_left_out(reading, verbose=given["verbose"])


def _read(given: dict[str, Any], scratch: Path) -> Reading:
    if given["login"] or len(given["namespaces"]) > 1:
        raise click.UsageError("-f and -k take at most one -n, and no --login")
    paths = list(given["paths"])
    for directory in given["kustomizations"]:
        if (file := kustomizations.file_in(Path(directory))) is None:
            raise Stop(f"{directory} has no kustomization.yaml")
        paths.append(str(file))
    namespace = next(iter(given["namespaces"]), "default")
    chart = given["chart"] and Path(given["chart"])
    with progress("Reading") as step:
        scan = Scan(given["recursive"], given["exclude"], step, more_kinds())
        return read(paths, namespace, scan, chart, scratch)


def _from_manifests(given: dict[str, Any]) -> tuple[Reading, list[Report], str]:
    asked = Question(given["cluster"], given["backup"], time=given["time"])
    settings = options.settings_from(given, probes=())
    try:
        # The directory holds copies of Secrets, so it is made and deleted where no limit can interrupt.
        with TemporaryDirectory(prefix="psmdb-reconciler-") as scratch, bounded():
            reading = _read(given, Path(scratch))
            reports = diagnose_manifests(reading, asked, settings, complete=given["complete"])
    except (BadInput, PastLimit) as error:
        raise Stop(str(error)) from None
    shallow = not given["recursive"] and any(map(os.path.isdir, given["paths"]))
    return reading, reports, "the input (-R reads subdirectories)" if shallow else "the input"


def _exit_code(reports: Sequence[Report], fail_on: str) -> int:
    findings = [finding for report in reports for _, finding in report.findings]
    # A recorded finding is about what a function could not see, which does not mean that doctor failed.
    unseen = {finding.code for finding in findings if finding.status == Status.UNKNOWN and not finding.recorded_at}
    if unseen & {Code.ReadFailed, Code.NotRendered, Code.InternalError}:
        return 2
    if any(finding.severity == Severity.ERROR for finding in findings):
        return 1
    if unseen:
        return 2
    return int(any(finding.severity == fail_on for finding in findings))
