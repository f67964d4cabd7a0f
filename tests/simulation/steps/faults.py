"""Faults of the machinery. Each lasts until its step ends it, or until the faults stop."""

from contextlib import suppress
from functools import partial

from tests.simulation.product.functions import NAMES
from tests.simulation.steps.people import edit_the_stores_note
from tests.simulation.steps.registry import always, has_cluster, step
from tests.simulation.world.api import (
    ANNOTATION_BYTES,
    BACKUPS,
    CLAIMS,
    CLUSTERS,
    KINDS,
    RESTORES,
    Refused,
    annotation_bytes,
)
from tests.simulation.world.names import CLUSTER

_FILLER = "example.com/filler"
_KINDS = (*[BACKUPS, RESTORES, CLAIMS, "secrets"] * 2, *(plural for plural in KINDS if plural != "clusterissuers"))


@step(when=always, weight=2, writes=(1, 1, 2, 3, 4, 6), records_count=(False, False, True))
def kill_after_a_write(simulation, tenant, writes, records_count):
    simulation.interference.kill_after, simulation.interference.kill_counts_records = writes, records_count


@step(when=always, weight=2, writes=(1, 1, 2, 3, 4), who=("second replica", "second replica", "operator", "colleague"))
def race_a_write(simulation, tenant, writes, who):
    """Someone else acts between the product's last read and its write."""
    events = {
        "second replica": partial(simulation.functions.look_at, tenant, poll=True, replica=1),
        "operator": partial(simulation.world.run_operator, tenant.site),
        "colleague": partial(edit_the_stores_note, simulation, tenant),
    }
    simulation.interference.meanwhile = writes, events[who]


@step(weight=2, disturbs=False, replica=(0, 1), poll=(False, True))
def functions_look(simulation, tenant, replica, poll):
    """At once, before any controller has reacted to the last step."""
    simulation.functions.look_at(tenant, poll=poll, replica=replica)


@step(when=always, weight=2, plural=_KINDS, access=("read", "read", "write"))
def forbid(simulation, tenant, plural, access):
    namespace = "psmdb-reconciler" if plural == "leases" else tenant.site.namespace
    simulation.interference.forbidden = {(namespace, plural, access)}


@step(when=lambda simulation, tenant: simulation.functions.stopped or not simulation.world.operator_runs, weight=2)
def start_what_was_stopped(simulation, tenant):
    simulation.functions.stopped = set()
    simulation.world.scale_operator(1)


@step(when=lambda simulation, tenant: simulation.interference.forbidden, weight=2)
def allow(simulation, tenant):
    simulation.interference.forbidden = set()


@step(when=always, stale=(True, False))
def serve_stale_reads(simulation, tenant, stale):
    simulation.interference.stale_reads = stale


@step(when=always, which=(*["all"] * 5, *NAMES))
def stop_functions(simulation, tenant, which):
    simulation.functions.stopped = set(NAMES) if which == "all" else {which}


@step(when=always)
def stop_operator(simulation, tenant):
    simulation.world.scale_operator(0)


@step("rotation", "tenants", "passwords", when=always, after_users=(1, 2, 4, 5))
def cut_off_the_operator(simulation, tenant, after_users):
    """In the middle of its next rotation."""
    simulation.world.operator_cut_off_after = after_users


@step("rotation", "passwords", when=always, start_takes=(0, 1, 4))
def hurry_the_kubelet(simulation, tenant, start_takes):
    """Sidecars start again just too soon to read the next passwords."""
    simulation.world.kubelet_is_quick, simulation.world.sidecar_start_takes = True, start_takes


@step("store", when=lambda simulation, tenant: tenant.store_path, down=(False, False, True))
def stop_the_store(simulation, tenant, down):
    simulation.world.store.down = down


@step(
    "passwords", "rotation", when=lambda simulation, tenant: simulation.shape.users == "supplier", fails=(True, False)
)
def fail_the_supplier(simulation, tenant, fails):
    """Its error quotes a password of plain letters, which no Secret holds yet."""
    word = "".join(simulation.world.random.choices(("correct", "horse", "battery", "staple", "garden"), k=3))
    simulation.world.note_secrets({"password": word.encode()})
    error = f"could not apply template: unable to parse value {word} as a number"
    simulation.world.external_secrets.errors[tenant.site.namespace] = error if fails else None


@step("passwords", "keys", when=has_cluster, room=(None, None, 0, 100))
def fill_annotations(simulation, tenant, room):
    """Another tool leaves this many bytes of the cluster's annotations free."""

    def fill(text):
        patch = {"metadata": {"annotations": {_FILLER: text}}}
        return simulation.world.api.patch(CLUSTERS, tenant.site.namespace, CLUSTER, patch, "another-tool")

    used = annotation_bytes(fill(None))
    if room is not None:
        with suppress(Refused):
            fill("x" * (ANNOTATION_BYTES - used - len(_FILLER) - room))
