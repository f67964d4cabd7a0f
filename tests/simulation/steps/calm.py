"""The faults stop, and a person does what doctor says."""

import json
import shlex

from tests.simulation.first_day import install_gate
from tests.simulation.invariants.advice import Followed
from tests.simulation.invariants.groups import ON_ADVICE, ONCE_CALM
from tests.simulation.invariants.liveness import Calm
from tests.simulation.invariants.reports import ask_doctor, status_row
from tests.simulation.product import commands
from tests.simulation.product.kubectl import READS, KubectlFailed, create, kubectl
from tests.simulation.product.process import Interference
from tests.simulation.steps.commands import note_the_persons_word
from tests.simulation.steps.faults import fill_annotations
from tests.simulation.steps.registry import step
from tests.simulation.world.api import BACKUPS, CLUSTERS, RESTORES, Refused, annotations_of, dig, name_of
from tests.simulation.world.clock import HOUR, MINUTE
from tests.simulation.world.names import BACKUP_LEASE, CLUSTER, RESYNCING
from tests.simulation.world.truth import stale_sidecars

_ISSUER_NOTE = f"{CLUSTER}-reconciler-issuer"
_ASKING = ("rotate-passwords", "rotate-every", "rotate-ca", "change-issuer")
# Where no password is left, recover names this flag, and a person adds it.
LAST_RESORT = "--with-member-certificate"


def stop_faults(simulation, tenant):
    """A right that is missing in the neighbour's namespace stays missing: that must not hold this tenant."""
    world, was_calm = simulation.world, simulation.is_calm()
    others = simulation.tenants.keys() - {tenant.site.namespace}
    elsewhere = {denial for denial in simulation.interference.forbidden if denial[0] in others}
    simulation.interference, simulation.functions.stopped = Interference(forbidden=elsewhere), set()
    world.scale_operator(1)
    world.operator_cut_off_after, world.kubelet_is_quick, world.store.down = None, False, False
    world.external_secrets.errors.clear()
    for site in world.sites.values():
        site.bucket.down, site.task_is_stalled = False, False
    fill_annotations(simulation, tenant, None)
    if not was_calm:
        simulation.functions.sweep_soon()


def _free_the_jobs(world):
    for site in world.sites.values():
        site.hanging.clear()
        world.api.delete("leases", site.namespace, BACKUP_LEASE, "kubectl")
        if site.cluster and RESYNCING in annotations_of(site.cluster):
            kubectl(world, ["annotate", "psmdb", CLUSTER, f"{RESYNCING}-", "-n", site.namespace])


@step()
def faults_stop(simulation, tenant):
    stop_faults(simulation, tenant)
    _free_the_jobs(simulation.world)
    simulation.pass_time(12 * MINUTE)
    site = tenant.site
    soon = late = ask_doctor(simulation, tenant, CLUSTER)
    if simulation.shape.read_only or site.asked("mode") == "disabled" or tenant.forged_its_record:
        return
    if soon["status"] == "Waiting" or any(map(site.asked, _ASKING)) or "Rotation" in str(soon["findings"]):
        simulation.pass_time(26 * HOUR)
        simulation.pass_time(12 * MINUTE)
        late = ask_doctor(simulation, tenant, CLUSTER)
    else:
        soon = {"findings": []}
    simulation.check(ONCE_CALM, tenant, Calm(soon, late, status_row(simulation, tenant)))


def _command_of(finding):
    """Empty where the advice has none that changes anything."""
    line = finding["fix"].rpartition("\n")[2]
    words = shlex.split(line) if line.startswith(("kubectl ", "psmdb-reconciler ", "echo ")) else []
    return [] if not words or words[1] in (*READS, "doctor", "status") else words


def _take_backup(simulation, tenant, words):
    """echo JSON | kubectl create. The person waits for the Backup, which says whether it has worked."""
    name = name_of(create(simulation.world, json.loads(words[1]), words[3:]))
    simulation.pass_time(3 * MINUTE)
    return int(dig(tenant.site.get(BACKUPS, name), "status", "state") != "ready"), ""


def _run(simulation, tenant, words):
    """Returns the exit code, and the error where it could not do its job."""
    if words[0] == "echo":
        return _take_backup(simulation, tenant, words)
    if words[1] == "gate":
        install_gate(simulation.world)
        return 0, ""
    if words[:4] == ["kubectl", "delete", "secret", _ISSUER_NOTE]:
        # That is how a person asks for a change of issuer a second time.
        tenant.ask_for_another_issuer()
    if words[0] == "kubectl":
        try:
            kubectl(simulation.world, words[1:])
        except (KubectlFailed, Refused) as error:
            return 2, str(error)
        return 0, ""
    note_the_persons_word(tenant, words[1], words)
    outcome = commands.run_as_printed(simulation, *words[1:])
    if LAST_RESORT in outcome.stderr and LAST_RESORT not in words:
        return _run(simulation, tenant, [*words, LAST_RESORT])
    if "--dry-run" in words and outcome.code == 0:
        return _run(simulation, tenant, [word for word in words if word != "--dry-run"])
    return outcome.code, outcome.stderr.strip() if outcome.code == 2 else ""


@step(which=(0, 0, 1, 2))
def follow_advice(simulation, tenant, which):
    stop_faults(simulation, tenant)
    site = tenant.site
    simulation.pass_time(3 * MINUTE if site.unfinished(BACKUPS) or site.unfinished(RESTORES) else MINUTE)
    advised = [finding for finding in ask_doctor(simulation, tenant, CLUSTER)["findings"] if _command_of(finding)]
    if not advised or site.asked("mode") == "disabled" or tenant.forged_its_record or site.spec("pause"):
        return
    finding = advised[which % len(advised)]
    if finding["code"] in ("NamespaceNotGated", "EncryptionKeyUnprotected"):
        # The label for the gate does nothing until the gate is installed.
        finding = next((first for first in advised if first["code"] == "GateNotInstalled"), finding)
    words, before = _command_of(finding), annotations_of(site.cluster)
    simulation.narrate(f"  advice for {finding['code']}: {finding['message']} {finding['fix']}")
    code, failure = _run(simulation, tenant, words)
    sound, rotated_at = not stale_sidecars(site), tenant.rotated_at
    added = annotations_of(site.cluster).items() - before.items() if words[0] == "kubectl" else set()
    if tenant.repository.tool == "flux" and added:
        tenant.repository.apply(CLUSTERS, CLUSTER)
    undone = not added <= annotations_of(site.cluster).items()
    simulation.pass_time(MINUTE)
    # A command for another cluster sends this one no event, and the functions sweep each minute.
    simulation.functions.sweep_soon()
    simulation.pass_time(MINUTE)
    simulation.reached["printed command run"] += 1
    afterwards = ask_doctor(simulation, tenant, CLUSTER)
    followed = Followed(finding, words, code, failure, undone, sound, tenant.rotated_at != rotated_at, afterwards)
    simulation.check(ON_ADVICE, tenant, followed)
