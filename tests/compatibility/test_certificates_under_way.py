"""A change of issuer or a CA's rotation that the last release left at any stage is carried on."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.issuer_stages import STAGE_KEY
from psmdb_reconciler.psmdb.kinds import SECRET
from tests.support.issuers import ask, assert_issued_by, cert_manager, settle, start_from, tls_pass, trusted
from tests.support.releases import environment_of
from tests.support.samples import leaf_of, tls_data

# Each line asks for a pass. Without the right to delete, a change of issuer stays at its last stage.
PASSES = """
import sys
from datetime import UTC, datetime, timedelta
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.catalog import load_functions
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.model.settings import Settings

def refuse(*arguments):
    raise Forbidden("403 Forbidden")

kube = Kube.from_kubeconfig(sys.argv[1])
kube.delete = refuse
for namespace, days in map(str.split, sys.stdin):
    reconciler = Reconciler(kube, Settings(probes=()), load_functions("tls"))
    reconciler.clock = lambda: datetime.now(UTC) + timedelta(days=int(days))
    reconciler.reconcile(namespace, "mdb")
    print("done", flush=True)
"""


@pytest.fixture(scope="module")
def last_release(plane, last_source):
    """Makes one pass of that release's tls function."""
    command = [sys.executable, "-c", PASSES, plane.kubeconfig]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment_of(last_source), **pipes) as process:

        def one_pass(world, days=0):
            print(world.name, days, file=process.stdin, flush=True)
            assert "done\n" in process.stdout

        yield one_pass


def begin_change(world, last_release, issuer, stage):
    ask(world, issuer)
    for _ in range(5):
        world.roll()
        last_release(world)
        cert_manager(world)
        if world.secret("mdb-ssl").annotations.get(STAGE_KEY) == f"{stage} {issuer}":
            return
    raise AssertionError(f"the last release did not reach {stage}")


@pytest.mark.parametrize("stage", ["trust", "issue", "drop"])
@pytest.mark.parametrize("issuer", ["builtin", "Issuer/one"])
def test_a_change_of_issuer_is_carried_on(world, operator, last_release, issuer, stage):
    start_from(world, operator, "the operator's cert-manager")
    begin_change(world, last_release, issuer, stage)
    settle(world, rounds=4)
    assert_issued_by(world, issuer)


@pytest.mark.parametrize("stage", ["trust", "drop"])
def test_it_keeps_a_clients_ca_that_is_only_in_ssl_internal(world, operator, last_release, stage):
    start_from(world, operator, "the operator's")
    clients = pki.new_authority("clients", datetime.now(UTC))
    world.put_secret("mdb-ssl-internal", {"ca.crt": world.data("mdb-ssl-internal")["ca.crt"] + clients.certificate_pem})
    begin_change(world, last_release, "builtin", stage)
    settle(world, rounds=4)
    assert world.secret("mdb-ssl-internal") is None
    assert trusted(world) == [*trusted(world, "mdb-reconciler-ca"), clients.certificate]


def test_a_change_that_it_finished_counts_as_answered(world, operator, last_release):
    start_from(world, operator, "the operator's")
    begin_change(world, last_release, "builtin", "drop")
    world.delete(SECRET, "mdb-ssl-internal")
    last_release(world)
    world.reconcile()
    world.put_secret("mdb-ssl", own := tls_data())
    settle(world, rounds=1)
    assert world.data("mdb-ssl") == own


def begin_rotation(world, operator, last_release, stages, days=0, asks=None):
    """Returns the old CA."""
    world.create_cluster(asks={"tls-issuer": "builtin", "rotate-ca": "long-ago"})
    last_release(world)
    operator.reconcile(world.cluster())
    (old,) = trusted(world)
    world.annotate(asks or {})
    for _ in range(stages):
        world.roll()
        last_release(world, days)
    return old


def assert_rotated(world, old):
    assert trusted(world) == trusted(world, "mdb-reconciler-ca") != [old]
    assert world.state("tls")["findings"] == []


@pytest.mark.parametrize("stages", [1, 2, 3])
def test_a_rotation_that_was_asked_for_is_carried_on(world, operator, last_release, stages):
    old = begin_rotation(world, operator, last_release, stages, asks={"rotate-ca": "now"})
    settle(world, rounds=4)
    assert_rotated(world, old)


@pytest.mark.parametrize("stages", [1, 2])
def test_one_that_began_by_itself_is_held_unless_the_members_have_moved(world, operator, last_release, stages):
    old = begin_rotation(world, operator, last_release, stages, days=2500)

    def later():
        tls_pass(world, later=timedelta(days=2500))

    settle(world, later, rounds=3)
    if stages == 1:
        assert pki.signed_by(leaf_of(world.secret("mdb-ssl")), old)
        assert "CaRotationHeld" in world.found()
        world.annotate({"rotate-ca": "now"})
        settle(world, later, rounds=3)
    assert_rotated(world, old)
