"""Seeded properties: however events arrive, and wherever a process dies, the end is the same."""

import itertools
import random

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.engine.router import handle
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.model.hints import ObjectChanged, Sweep
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.samples import INTERNAL, OWN_USERS, PMM2, leaf_of, users

ASKS = {"mode": "auto", "pmm-secret": "pmm", "tls-issuer": "builtin", "generate": "keys"}
SECRETS = {"users": users(), "pmm": {"PMM_SERVER_API_KEY": b"key"}, INTERNAL: users("stale")}
RANDOM = ("mdb-ssl", "mdb-reconciler-ca", "mdb-mongodb-encryption-key")


def change(world, name):
    if name == "mdb":
        world.create_cluster(OWN_USERS | PMM2, ASKS)
        return ObjectChanged(CLUSTER.api_version, CLUSTER.name, world.name, name)
    world.put_secret(name, SECRETS[name])
    return ObjectChanged("v1", "Secret", world.name, name)


def outcome(world):
    authority = pki.load_certificates(world.data("mdb-reconciler-ca")["ca.crt"])[0]
    assert pki.signed_by(leaf_of(world.secret("mdb-ssl")), authority)
    secrets = {name: set(data) if name in RANDOM else data for name, data in world.secrets().items()}
    return secrets, [world.status(function) for function in FUNCTION_NAMES], set(world.found())


def with_every_change(world):
    for name in ("mdb", *SECRETS):
        change(world, name)
    return world


@pytest.fixture
def expected(new_world):
    world = with_every_change(new_world())
    world.reconcile()
    assert outcome(world)[1] == ["Ready"] * 5
    return outcome(world)


@pytest.mark.parametrize("seed", range(10))
def test_events_may_be_repeated_shuffled_late_or_dropped(world, expected, proxy, seed):
    chance = random.Random(seed)
    functions = [world.reconciler(name, kubeconfig=proxy.kubeconfig) for name in FUNCTION_NAMES]
    in_flight = []
    for name in chance.sample(["mdb", *SECRETS], 4):
        hint = change(world, name)
        in_flight += [(function, hint) for function in functions for _ in range(chance.choice([0, 1, 1, 3]))]
        chance.shuffle(in_flight)
        for _ in range(chance.randint(0, len(in_flight))):
            handle(*in_flight.pop())
    for delivery in in_flight:
        handle(*delivery)
    # With every event lost, each sweep moves a chain of repairs on by at least one function.
    for _ in range(5):
        proxy.requests.clear()
        for function in chance.sample(functions, 4):
            handle(function, Sweep())
        if not proxy.writes:
            break
    assert proxy.writes == []
    assert outcome(world) == expected


def test_a_kill_after_each_single_write_heals(new_world, expected, proxy):
    for writes in itertools.count(1):
        world = with_every_change(new_world())
        proxy.fail_after_writes(writes)
        try:
            world.reconcile(kubeconfig=proxy.kubeconfig)
            break
        except Failure:
            world.reconcile()
        assert outcome(world) == expected
    assert writes > 10


def test_a_second_pass_and_a_sweep_write_nothing(world, proxy):
    with_every_change(world).reconcile()
    world.reconcile(kubeconfig=proxy.kubeconfig)
    handle(world.reconciler(kubeconfig=proxy.kubeconfig), Sweep())
    assert proxy.requests
    assert proxy.writes == []
