"""The steps that unseal prints bring a lost cluster back, and cost its bucket nothing."""

from typing import NamedTuple

from tests.simulation.invariants import unknowable
from tests.simulation.invariants.groups import ON_COMEBACK
from tests.simulation.world.api import RESTORES, dig
from tests.simulation.world.names import USERS
from tests.simulation.world.truth import Fault, logins_work


class Comeback(NamedTuple):
    said: str
    """unseal's notes."""
    failure: str
    """The printed command that failed and what it said, or nothing."""
    printed_cluster: dict
    objects_before: dict
    """The bucket's objects when the site was lost."""
    objects_once_restored: dict
    """The same, just before the patch that gives the cluster its tasks back."""
    first_backup_worked: bool


@ON_COMEBACK
def the_cluster_comes_back(simulation, tenant, comeback):
    site = tenant.site
    restore_states = [dig(restore, "status", "state") for restore in site.list(RESTORES)]
    if comeback.failure:
        if not unknowable.kit_lacks_the_key(simulation, tenant, comeback.said):
            yield "a printed command fails", comeback.failure
    elif restore_states != ["ready"]:
        yield "not restored", f"each printed command succeeded, and the Restore is {restore_states}"
    elif not logins_work(site, site.data(USERS)):
        yield "logins", "MongoDB rejects a login of the users Secret"
    elif Fault.CUSTOM_LOGIN in simulation.faults(tenant):
        yield "custom login", "MongoDB rejects the custom user's password"
    elif not comeback.first_backup_worked:
        yield "no backup", "the first backup of the new cluster did not succeed"
    else:
        simulation.reached["cluster brought back"] += 1


@ON_COMEBACK
def a_comeback_costs_the_bucket_nothing(simulation, tenant, comeback):
    objects = tenant.site.bucket.objects
    if lost := [path for path, content in comeback.objects_before.items() if objects.get(path) != content]:
        yield "lost", f"{lost[0]} was deleted or overwritten"
    # A backup of the empty cluster would be the newest, and so the one that the next unseal takes.
    if added := sorted(comeback.objects_once_restored.keys() - comeback.objects_before.keys()):
        yield "written too early", f"{added[0]} was written before the person had seen the data"
    # The model's agents copy no oplog before their own first backup, so only the manifest can show this.
    if dig(comeback.printed_cluster, "spec", "backup", "pitr", "enabled"):
        yield "oplog too early", "the empty cluster has point-in-time recovery enabled"
