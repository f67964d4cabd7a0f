from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from pymongo import MongoClient

from psmdb_reconciler.sandbox.processes import free_port, listens, running
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.mongodb import all_work, attach, awkward_users, replica_set_spec
from tests.support.programs import program
from tests.support.replica_set import LocalReplicaSet, tls_flags
from tests.support.samples import INTERNAL

OLD, NEW = awkward_users("old"), awkward_users("new")


@pytest.fixture(scope="module")
def sharded(ssl, tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("sharded"), free_port()
    with ExitStack() as stack:
        cfg = stack.enter_context(LocalReplicaSet(directory, "cfg", 1, ssl, ["--configsvr"]))
        shard = stack.enter_context(LocalReplicaSet(directory, "rs0", 1, ssl, ["--shardsvr"]))
        flags = [f"--configdb=cfg/{cfg.hosts[0]}", f"--port={port}", "--bind_ip=127.0.0.1", "--nounixsocket"]
        command = [program("mongos"), *flags, *tls_flags(directory, ssl)]
        stack.enter_context(running(command, directory / "mongos.log")).wait_until(lambda: listens(port))

        def router(**login):
            files = {"tlsCAFile": f"{directory}/ca.pem", "tlsCertificateKeyFile": f"{directory}/tls.pem"}
            return MongoClient("localhost", port, tls=True, timeoutMS=60000, **files, **login)

        with router(authMechanism="MONGODB-X509") as client:
            client.admin.command("addShard", f"rs0/{shard.hosts[0]}")
            client.shop.orders.insert_one({"_id": 1})
        config_servers = {key: value for key, value in replica_set_spec(cfg).items() if key != "name"}
        sharding = {"enabled": True, "configsvrReplSet": config_servers, "mongos": {"size": 1}}
        spec = {"replsets": [replica_set_spec(shard)], "sharding": sharding}
        yield SimpleNamespace(cfg=cfg, shard=shard, router=router, spec=spec)


def test_a_rotation_that_missed_cfg_is_not_recorded_and_recover_finishes_it(world, sharded, ssl):
    sharded.shard.set_users(NEW)
    sharded.cfg.set_users(OLD)
    attach(world, sharded.spec, ssl, NEW, OLD)
    world.reconcile(probes=("login",), default_mode="auto")
    assert "MongoDB (rs0) rejects" in world.found()["LoginRejected"]
    assert OLD.items() <= world.data(INTERNAL).items()

    assert world.cli("recover", "mdb", "--yes").exit_code == 0
    assert all_work(sharded.shard, NEW)
    assert all_work(sharded.cfg, NEW)
    assert NEW.items() <= world.data(INTERNAL).items()
    with sharded.router(username="databaseAdmin", password=NEW["MONGODB_DATABASE_ADMIN_PASSWORD"].decode()) as client:
        assert list(client.shop.orders.find()) == [{"_id": 1}]


def test_the_member_certificate_recovers_every_replica_set(world, sharded, ssl):
    for replica_set in (sharded.shard, sharded.cfg):
        replica_set.set_users(OLD)
    attach(world, sharded.spec, ssl, NEW, NEW)
    assert "MongoDB (cfg, rs0) rejects" in world.doctor("--login")["LoginRejected"]["message"]
    assert world.cli("recover", "mdb", "--with-member-certificate", "--yes").exit_code == 0
    assert all_work(sharded.shard, NEW)
    assert all_work(sharded.cfg, NEW)


def test_nothing_is_recorded_while_a_replica_set_is_silent(world, sharded, ssl):
    sharded.shard.set_users(NEW)
    silent = {"size": 1, "volumeSpec": VOLUME, "replsetOverrides": {"mdb-cfg-0": {"host": f"localhost:{free_port()}"}}}
    attach(world, sharded.spec | {"sharding": sharded.spec["sharding"] | {"configsvrReplSet": silent}}, ssl, NEW, OLD)
    world.reconcile(probes=("login",), default_mode="auto")
    assert {"LoginRejected", "LoginUnverified"} <= world.found().keys()
    assert OLD.items() <= world.data(INTERNAL).items()


def test_a_custom_user_that_was_made_through_mongos_is_proven(world, sharded, ssl):
    for replica_set in (sharded.shard, sharded.cfg):
        replica_set.set_users(NEW)
    with sharded.router(authMechanism="MONGODB-X509") as client:
        client.shop.command("createUser", "app", pwd="app-password", roles=["read"])
    world.put_secret("app", {"password": b"app-password"})
    user = {
        "name": "app",
        "db": "shop",
        "roles": [{"name": "read", "db": "shop"}],
        "passwordSecretRef": {"name": "app"},
    }
    attach(world, sharded.spec | {"users": [user]}, ssl, NEW, NEW, "ready")
    assert world.report("--login").marks["custom users"] == "ok"
