"""What we compute, and what the stand-in does, against what the real operator makes."""

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.kinds import STATEFUL_SET
from psmdb_reconciler.psmdb.tls import SSL_HASH, operator_names, ssl_hash
from psmdb_reconciler.psmdb.versions import Versions, parse_version
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.real_operator import containers
from tests.support.samples import leaf_of
from tests.support.waiting import eventually
from tests.support.world import World


def shard(name, **more):
    return {"name": name, "size": 3, "volumeSpec": VOLUME, **more}


HORIZONS = {f"mdb-rs0-{index}": {"outside": f"m{2 - index}.example.test:443"} for index in range(3)}
TOPOLOGIES = {
    "one replica set": {},
    "sharded": {
        "replsets": [shard("rs0"), shard("rs1")],
        "sharding": {"enabled": True, "configsvrReplSet": {"size": 3, "volumeSpec": VOLUME}, "mongos": {"size": 2}},
    },
    "multi-cluster": {
        "multiCluster": {"enabled": False, "DNSSuffix": "svc.fleet.test"},
        "clusterServiceDNSSuffix": "svc.own.test",
    },
    "split horizons": {
        "replsets": [
            shard(
                "rs0",
                splitHorizons=HORIZONS,
                replsetOverrides={"mdb-rs0-1": {"horizons": {"outside": "x.example.test"}}},
            )
        ]
    },
}


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_our_names_and_hash_are_the_operators(world, topology):
    cluster = world.create_cluster(TOPOLOGIES[topology])
    stateful_set = eventually(lambda: next(world.kube.each(STATEFUL_SET, world.name), None))
    ssl = world.secret("mdb-ssl")
    assert pki.names_of(leaf_of(ssl)) == operator_names(cluster, Versions(parse_version(world.version)))
    assert stateful_set["spec"]["template"]["metadata"]["annotations"][SSL_HASH] == ssl_hash(ssl.data)
    assert cluster.has_workload(stateful_set)
    assert "CertificateInvalid" not in world.doctor()


def test_the_stand_in_makes_the_secrets_that_the_operator_makes(world, plane, operator):
    def shapes(where):
        secrets = (where.secret(name) for name in where.secrets() if not name.endswith("-keyfile"))
        return {s.name: (s.raw["type"], set(s.data), s.made_by_operator, s.controller.get("kind")) for s in secrets}

    world.create_cluster()
    eventually(lambda: containers(world))
    imitation = World(plane, world.name)
    operator.reconcile(imitation.create_cluster({"crVersion": world.version}))
    assert shapes(imitation) == shapes(world)
