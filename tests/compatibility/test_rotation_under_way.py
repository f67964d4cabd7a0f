"""A rotation that release 0.1.0 left in any phase carries on. That release itself writes the record and the Lease."""

import subprocess
import sys
from datetime import timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import LEASE
from tests.support.releases import environment_of
from tests.support.rotation import Fleet, passwords

ASK = {"rotate-passwords": "first"}
# One process serves all tests, and answers each line. A pass may be killed after some of its writes.
OLD_FUNCTIONS = """
import sys
from datetime import UTC, datetime, timedelta
from click.testing import CliRunner
from psmdb_reconciler.cli.main import main
from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.engine.catalog import load_functions
from psmdb_reconciler.engine.reconciler import Reconciler
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.model.settings import Settings

for line in sys.stdin:
    kubeconfig, namespace, verb, *rest = line.split()
    if verb == "pass":
        settings = Settings(probes=(), namespaces=(namespace,))
        reconciler = Reconciler(Kube.from_kubeconfig(kubeconfig), settings, load_functions())
        reconciler.clock = lambda: datetime.now(UTC) + timedelta(seconds=int(rest[0]))
        try:
            reconciler.reconcile(namespace, "mdb")
        except Failure:
            pass
    else:
        CliRunner().invoke(main, [verb, "mdb", *rest, "-n", namespace, "--kubeconfig", kubeconfig])
    print(sys.modules["psmdb_reconciler"].__file__, flush=True)
"""


@pytest.fixture(scope="module")
def old_process(last_source):
    env, pipe = environment_of(last_source), subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", OLD_FUNCTIONS], env=env, stdin=pipe, stdout=pipe, text=True
    ) as process:

        def run(*words):
            print(*words, file=process.stdin, flush=True)
            assert str(last_source) in process.stdout.readline()

        yield run


@pytest.fixture
def fleet(world, operator):
    return Fleet(world, operator)


@pytest.fixture
def old(old_process, world, proxy):
    def run(*words, writes=None):
        if writes:
            proxy.fail_after_writes(writes)
        old_process(proxy.kubeconfig, world.name, *words)
        proxy.heal()

    return run


def targets(world):
    return {value for key, value in world.data("mdb-reconciler-rotation").items() if key.startswith("TARGET_")}


@pytest.mark.parametrize(
    ("writes", "left_in"),
    [(0, "requested"), (1, "requested"), (2, "begun"), (5, "begun"), (None, "written")],
    ids=["requested", "with the turn", "begun", "written and not noted", "written"],
)
def test_one_under_way_ends_with_the_passwords_that_it_kept(fleet, world, old, writes, left_in):
    first = fleet.add(asks=ASK)
    old("pass", 0)
    if writes != 0:
        old("pass", 16, writes=writes)
    assert fleet.phase() == left_in
    assert (fleet.users() != first) == (writes in (5, None))
    name, kept = fleet.record().current.id, targets(world)
    fleet.later(seconds=20)
    fleet.finish()
    assert fleet.record().current.id == name
    assert kept <= set(fleet.users().values())
    assert passwords(fleet.users()).isdisjoint(passwords(first))
    (lease,) = world.kube.each(LEASE, world.name)
    assert "mdb" not in lease["metadata"]["annotations"]["psmdb-reconciler/holders"].replace("psmdb", "")


def completed(fleet, old):
    fleet.operator_rotates()
    old("pass", 20)


def failed(fleet, old):
    old("pass", 700)


def resumed(fleet, old):
    failed(fleet, old)
    old("rotate", "--resume")


def undone(fleet, old):
    completed(fleet, old)
    old("recover", "--undo-rotation", "--yes")
    fleet.operator_rotates()


@pytest.mark.parametrize(
    ("end", "phase", "next_one"),
    [
        (completed, "unverified", "written"),
        (failed, "failed", "requested"),
        (resumed, "resumed", "written"),
        (undone, "undone", "requested"),
    ],
)
def test_one_that_has_ended_is_not_repeated_and_halts_what_it_halted(fleet, old, end, phase, next_one):
    fleet.add(asks=ASK)
    old("pass", 0)
    old("pass", 16)
    end(fleet, old)
    before, fleet.ahead = fleet.users(), timedelta(seconds=700)
    fleet.add("next", ASK)
    fleet.start("mdb", "next")
    assert fleet.phases() == [phase, next_one]
    assert fleet.users() == before


def test_a_revert_of_its_rotation_is_seen(fleet, world, old):
    first = fleet.add(asks=ASK)
    old("pass", 0)
    old("pass", 16)
    completed(fleet, old)
    world.put_secret("mdb-users", first)
    fleet.later()
    assert "RotationReverted" in world.found()
