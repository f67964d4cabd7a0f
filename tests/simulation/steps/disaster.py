"""A site is lost but for its bucket, and a person brings the cluster back by docs/guides/lost-cluster.md."""

import shlex

import yaml

from tests.simulation import first_day
from tests.simulation.invariants.comeback import Comeback
from tests.simulation.invariants.groups import ON_COMEBACK
from tests.simulation.product import commands
from tests.simulation.product.functions import NAMES
from tests.simulation.product.kubectl import kubectl
from tests.simulation.steps.backups import TIMES, back_up, has_backups
from tests.simulation.steps.calm import LAST_RESORT, stop_faults
from tests.simulation.steps.kits import unseal
from tests.simulation.steps.registry import has_cluster, step
from tests.simulation.world.api import CLUSTERS, PLURALS, Refused, labels_of
from tests.simulation.world.clock import HOUR, MINUTE

_WAIT_MINUTES = 30


class _CommandFailed(Exception):
    pass


@step(
    "bucket",
    when=lambda simulation, tenant: has_cluster(simulation, tenant) and has_backups(simulation, tenant),
    weight=2,
    source=("bucket", "file"),
    time=(None, None, None, *TIMES),
    has_functions=(False, True),
    hours_empty=(0, 0, 25),
)
def lose_the_site(simulation, tenant, source, time, has_functions, hours_empty):
    """unseal reads nothing of the site, so it runs first. Where it refuses, the run goes on with the old site."""
    stop_faults(simulation, tenant)
    # Only --read-all is sure to refuse a backup with a changed byte, whose restore would fail.
    printed = unseal(simulation, tenant, source, time, flags="--read-all")
    if printed.code != 0:
        return
    tenant = first_day.begin_again(simulation.world, tenant)
    simulation.tenants[tenant.site.namespace] = tenant
    simulation.functions.stopped = set() if has_functions else set(NAMES)
    simulation.check(ON_COMEBACK, tenant, _bring_back(simulation, tenant, printed, hours_empty))


def _bring_back(simulation, tenant, printed, hours_empty):
    site, manifests = tenant.site, list(yaml.load_all(printed.stdout, yaml.CSafeLoader))
    create_cluster, wait, create_restore, recover, *patches = _commands_in(printed.stdout)
    before, once_restored, failure = dict(site.bucket.objects), {}, ""
    try:
        _create(simulation.world, manifests, create_cluster)
        _wait_until_ready(simulation, site, wait)
        # A task that was left enabled would back the empty cluster up meanwhile.
        simulation.pass_time(hours_empty * HOUR)
        _create(simulation.world, manifests, create_restore)
        _recover(simulation, site, recover)
        # The person looks at the data.
        simulation.pass_time(5 * MINUTE)
        once_restored = dict(site.bucket.objects)
        for patch in patches:
            kubectl(simulation.world, patch[1:])
        back_up(simulation, tenant, "logical")
        simulation.pass_time(3 * MINUTE)
    except (_CommandFailed, Refused) as error:
        failure = str(error)
    return Comeback(
        said=" ".join(printed.stderr.split()),
        failure=failure,
        printed_cluster=next(manifest for manifest in manifests if PLURALS[manifest["kind"]] == CLUSTERS),
        objects_before=before,
        objects_once_restored=once_restored,
        first_backup_worked=site.newest_backup is not None,
    )


def _commands_in(document):
    """Its first line is a warning, and each other comment is a command."""
    _, *lines = document.partition("---\n")[0].splitlines()
    return [shlex.split(line.removeprefix("# ")) for line in lines]


def _create(world, manifests, words):
    """kubectl create -f FILE -l LABEL=VALUE."""
    label, value = words[words.index("-l") + 1].split("=")
    for manifest in manifests:
        if labels_of(manifest).get(label) == value:
            world.api.create(PLURALS[manifest["kind"]], manifest["metadata"]["namespace"], manifest, "kubectl-create")


def _wait_until_ready(simulation, site, words):
    for _ in range(_WAIT_MINUTES):
        simulation.pass_time(MINUTE)
        if site.state == "ready":
            return
    raise _CommandFailed(f"{shlex.join(words)} times out: the cluster is {site.state}")


def _recover(simulation, site, words):
    outcome = commands.run_as_printed(simulation, *words[1:])
    is_physical = any(run.backup.key for run in site.restore_runs.values())
    # A physical restore spares no user, and the kit may have no password of that time.
    if is_physical and LAST_RESORT in outcome.stderr:
        simulation.reached["comeback by a member's certificate"] += 1
        outcome = commands.run_as_printed(simulation, *words[1:], LAST_RESORT)
    if outcome.code != 0:
        raise _CommandFailed(f"{shlex.join(words)} exits {outcome.code}: {outcome.stdout} {outcome.stderr}")
