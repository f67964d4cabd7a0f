"""What happens to applications, and to the Secrets of their users."""

from contextlib import suppress

from tests.simulation.steps.registry import has_database, step
from tests.simulation.world import applications
from tests.simulation.world.api import Refused, encoded
from tests.simulation.world.applications import NEVER_RELOADING, OUTSIDER, WORKLOADS
from tests.simulation.world.clock import MINUTE
from tests.simulation.world.names import BINDING, PAIR, PAIRED_USERS

_THEMES = ("applications", "certificates", "issuers", "rotation")


def _has_workloads(simulation, tenant):
    return has_database(simulation, tenant) and bool(tenant.site.workloads)


def _has_a_pair(simulation, tenant):
    return has_database(simulation, tenant) and bool(tenant.site.data(PAIR))


@step(
    *_THEMES, when=_has_workloads, weight=3, disturbs=False, which=("all", "all", NEVER_RELOADING, OUTSIDER, *WORKLOADS)
)
def restart_workload(simulation, tenant, which):
    for name, workload in tenant.site.workloads.items():
        if which in (name, "all"):
            applications.restart(simulation.world, tenant.site, workload)


@step("applications", when=_has_workloads, disturbs=False, which=WORKLOADS, is_idle=(True, False))
def let_a_workload_rest(simulation, tenant, which, is_idle):
    if workload := tenant.site.workloads.get(which):
        workload.is_idle = is_idle


@step("applications", when=_has_a_pair, weight=3, restarts=(True, True, False), minutes=(12, 12, 1))
def rotate_the_application(simulation, tenant, restarts, minutes):
    """A whole rotation, so that runs reach a second and a third."""
    tenant.annotate("rotate-applications", "orders")
    tenant.annotate("rotate-passwords", f"t{simulation.world.clock.seconds}")
    simulation.pass_time(4 * MINUTE)
    if restarts:
        restart_workload(simulation, tenant, "all")
    simulation.pass_time(2 * MINUTE)
    simulation.pass_time(minutes * MINUTE)


def _edit(tenant, name, data):
    with suppress(Refused):
        tenant.site.api.patch("secrets", tenant.site.namespace, name, {"data": encoded(data)}, "kubectl-edit")


@step("applications", when=_has_a_pair, whose=tuple(PAIRED_USERS))
def change_a_paired_password(simulation, tenant, whose):
    _edit(tenant, PAIR, {PAIRED_USERS[whose]: simulation.world.new_password()})


@step("applications", when=_has_a_pair)
def apply_the_first_paired_passwords(simulation, tenant):
    _edit(tenant, PAIR, tenant.first_paired_passwords)


@step("applications", when=_has_a_pair, which=(BINDING, "mdb-reconciler-holders", "mdb-reconciler-rotation"))
def delete_an_applications_secret(simulation, tenant, which):
    if tenant.site.get("secrets", which):
        tenant.lost_its_record |= which == "mdb-reconciler-rotation"
        simulation.world.api.delete("secrets", tenant.site.namespace, which, "kubectl")
