"""What the last release remembered of an encryption key still counts, and an upgrade disturbs nothing."""

from psmdb_reconciler.model.settings import FUNCTION_NAMES
from tests.support.samples import KEY, KEY_SECRET, OTHER_KEY, OWN_USERS, users
from tests.support.waiting import next_second

ONE_PASS = """
import sys
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.catalog import load_functions
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.model.settings import Settings
Reconciler(Kube.from_kubeconfig(sys.argv[1]), Settings(probes=()), load_functions()).reconcile(sys.argv[2], "mdb")
"""


def seen_by_the_last_release(world, operator, last_python):
    world.put_secret("users", users())
    world.put_secret(KEY_SECRET, KEY)
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.add_volume_claim()
    world.set_state("ready")
    last_python("-c", ONE_PASS, world.plane.kubeconfig, world.name)
    # The API server's times are whole seconds, and what follows must be later than the volume.
    next_second()


def standing(world):
    return [(world.state(function)["status"], world.state(function)["since"]) for function in FUNCTION_NAMES]


def test_a_proven_key_is_kept_though_it_looks_newer_than_its_volume(world, operator, last_python):
    seen_by_the_last_release(world, operator, last_python)
    world.put_secret(KEY_SECRET, {"encryption-key": KEY["encryption-key"] + b"\n"})
    states, secrets = standing(world), world.secrets()
    world.reconcile()
    assert standing(world) == states
    assert world.secrets() == secrets | {"mdb-reconciler-key": {"encryption-key-1": KEY["encryption-key"] + b"\n"}}


def test_a_key_that_was_replaced_before_the_upgrade_is_still_the_wrong_one(world, operator, last_python):
    seen_by_the_last_release(world, operator, last_python)
    world.put_secret(KEY_SECRET, OTHER_KEY)
    world.reconcile()
    assert "EncryptionKeyReplaced" in world.found()
    assert world.secret("mdb-reconciler-key") is None
    world.put_secret(KEY_SECRET, KEY)
    world.reconcile()
    assert world.status("restore-guard") == "Ready"
