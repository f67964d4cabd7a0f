"""`Ready` and `ok` are true of the model."""

from typing import NamedTuple

from tests.simulation.invariants import unknowable
from tests.simulation.invariants.groups import AFTER_PASS, AFTER_STEP, ON_COMMAND
from tests.simulation.product import commands
from tests.simulation.product.functions import RECHECK_SECONDS
from tests.simulation.world.names import CLUSTER
from tests.simulation.world.truth import Fault, stale_sidecars

_STATE_LIFE = 2 * RECHECK_SECONDS


class Ran(NamedTuple):
    command: str
    arguments: tuple
    outcome: commands.Outcome
    passwords_before: frozenset = frozenset()
    phase_before: str = ""


def _case(tenant, fault):
    return f"{fault.name} {'+'.join(stale_sidecars(tenant.site))}" if fault == Fault.SIDECAR else fault.name


def _knowable(simulation, tenant, tries_logins=False):
    faults = simulation.faults(tenant)
    if Fault.KEY in faults and unknowable.took_the_persons_word(simulation, tenant):
        faults = [fault for fault in faults if fault != Fault.KEY]
    if tries_logins:
        return list(faults)
    return [fault for fault in faults if not unknowable.changed_within_a_proofs_life(simulation, tenant, fault)]


def _against_ready(simulation, tenant, faults):
    excuses = (unknowable.is_ignored, unknowable.sidecar_may_be_restarting, unknowable.operator_may_not_be_seen)
    return [fault for fault in faults if not any(excuse(simulation, tenant, fault) for excuse in excuses)]


def _false_ready(simulation, tenant, who, faults, report=None):
    """`report` is doctor's, where that is what the verdict rests on."""
    excuses = (unknowable.is_shown_as_not_tried, unknowable.sidecar_is_named, unknowable.bucket_is_not_read)
    namespace = tenant.site.namespace
    for fault in faults:
        if not any(excuse(simulation, tenant, fault, report) for excuse in excuses):
            yield f"{who} {_case(tenant, fault)}", f"{who} says that {namespace} is Ready, but {fault.value[1]}"


def status_row(simulation, tenant):
    rows = commands.run(simulation, tenant.site, "status", "-o", "json").clusters(tenant.site.namespace)
    return rows[0] if rows else {}


def ask_doctor(simulation, tenant, *arguments):
    """Its report on the cluster, which is judged on the way."""
    arguments = (*arguments, "-o", "json")
    outcome = commands.run(simulation, tenant.site, "doctor", *arguments)
    simulation.check(ON_COMMAND, tenant, Ran("doctor", arguments, outcome))
    named = [report for report in outcome.clusters(tenant.site.namespace) if report["name"] == CLUSTER]
    return named[0] if named else {"status": "", "findings": [], "chain": []}


@ON_COMMAND
def doctor_tells_the_truth(simulation, tenant, ran):
    if ran.command not in ("doctor", "report") or "json" not in ran.arguments:
        return
    for report in ran.outcome.clusters(tenant.site.namespace):
        if report["name"] != CLUSTER:
            continue
        simulation.reached[f"doctor said {report['status']}"] += 1
        faults = _knowable(simulation, tenant, tries_logins="--login" in ran.arguments)
        if report["status"] == "Ready":
            yield from _false_ready(simulation, tenant, "doctor", _against_ready(simulation, tenant, faults), report)
        sound = {link["name"] for link in report["chain"] if link["mark"] == "ok"}
        for fault in faults:
            if fault.link in sound:
                yield f"ok {_case(tenant, fault)}", f"the link {fault.link} is ok, but {fault.value[1]}"


@ON_COMMAND
def doctor_finds_no_cluster_where_there_is_none(simulation, tenant, ran):
    if ran.command == "doctor" and "-A" not in ran.arguments and tenant.site.cluster is None and ran.outcome.code == 0:
        yield "exit 0", "doctor exits 0 for a namespace that has no cluster"


@ON_COMMAND
def wait_tells_the_truth(simulation, tenant, ran):
    if ran.command == "wait" and ran.outcome.code == 0:
        faults = _against_ready(simulation, tenant, _knowable(simulation, tenant))
        if faults and "is Ready" in ran.outcome.stdout.splitlines()[-1] and not ran.outcome.disturbed:
            yield from _false_ready(simulation, tenant, "wait", faults, ask_doctor(simulation, tenant, CLUSTER))


@AFTER_STEP
def doctor_sees_each_new_fault(simulation, tenant):
    """A report can be wrong only beside a fault, so there is no need to ask for one after every step."""
    faults = _against_ready(simulation, tenant, _knowable(simulation, tenant))
    # Without the functions' states, as after a replace or a forget, doctor has less to go by.
    occasions = {(fault, bool(tenant.site.asked("state.restore-guard"))) for fault in faults}
    if not occasions <= tenant.asked_doctor_about:
        ask_doctor(simulation, tenant, CLUSTER)
    tenant.asked_doctor_about = occasions


def _status_beside(simulation, tenant, faults, who):
    occasion = who, faults, tenant.site.cluster["metadata"]["resourceVersion"] if faults else ""
    if faults and occasion != tenant.asked_status_about:
        tenant.asked_status_about = occasion
        if status_row(simulation, tenant).get("status") == "Ready":
            yield from _false_ready(simulation, tenant, who, faults)


@AFTER_PASS
def a_fresh_state_tells_the_truth(simulation, tenant):
    faults = _against_ready(simulation, tenant, _knowable(simulation, tenant))
    yield from _status_beside(simulation, tenant, faults, "status")


@AFTER_STEP
def an_old_state_expires(simulation, tenant):
    faults, since = _against_ready(simulation, tenant, _knowable(simulation, tenant)), tenant.faulty_since
    old = [fault for fault in faults if simulation.world.clock.since(since[fault]) > _STATE_LIFE]
    # A state from the moments after a write could not judge the sidecars, and lives as long as any other.
    old = [fault for fault in old if not unknowable.sidecar_may_be_restarting(simulation, tenant, fault, _STATE_LIFE)]
    yield from _status_beside(simulation, tenant, old, "status")
