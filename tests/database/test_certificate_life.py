"""A real three-member replica set on our certificate, restarted member by member as the operator would."""

import threading
from contextlib import suppress
from datetime import timedelta
from itertools import count

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from psmdb_reconciler.certificates import pki
from tests.support.replica_set import LocalReplicaSet, tls_flags
from tests.support.samples import leaf_of, users
from tests.support.waiting import eventually


class Writer(threading.Thread):
    """An application that verifies chain and host name, and reads the Secret anew after each stage."""

    def __init__(self, replica_set, directory, ssl):
        super().__init__(daemon=True)
        self.acknowledged, self.ssl = [], ssl
        self.finished = threading.Event()
        self._hosts, self._directory = replica_set.hosts, directory

    def connect(self):
        tls_flags(self._directory, self.ssl)
        files = {"tlsCAFile": f"{self._directory}/ca.pem", "tlsCertificateKeyFile": f"{self._directory}/tls.pem"}
        login = {"username": "databaseAdmin", "password": "first-databaseAdmin"}
        return MongoClient(self._hosts, replicaSet="rs0", w="majority", tls=True, timeoutMS=20000, **files, **login)

    def run(self):
        numbers = count()
        while not self.finished.is_set():
            in_use = self.ssl
            with self.connect() as client:
                while self.ssl is in_use and not self.finished.wait(0.02):
                    with suppress(PyMongoError):
                        self.acknowledged.append(client.shop.orders.insert_one({"_id": next(numbers)}).inserted_id)

    def makes_progress(self):
        so_far = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > so_far + 1)


def test_a_renewal_and_a_whole_ca_rotation_lose_no_acknowledged_write(world, operator, tmp_path):
    world.create_cluster({"tls": {"certValidityDuration": "24h"}}, {"tls-issuer": "builtin"})
    world.reconcile(later=timedelta(hours=-17))
    operator.reconcile(world.cluster())
    world.roll()
    first = world.secret("mdb-ssl")
    (old_authority,) = pki.load_certificates(first.data["ca.crt"])

    with LocalReplicaSet(tmp_path, "rs0", 3, first.data) as replica_set:
        replica_set.set_users(users())
        writer = Writer(replica_set, tmp_path / "application", first.data)
        writer.start()

        def next_stage():
            world.reconcile()
            ssl = world.data("mdb-ssl")
            assert ssl != writer.ssl
            writer.ssl = ssl
            primary = eventually(lambda: (index := replica_set.primary()) is not None and [index])[0]
            for restarted, index in enumerate(sorted(range(3), key=lambda index: index == primary)):
                world.roll(updated=restarted)
                world.reconcile()
                assert world.data("mdb-ssl") == ssl
                replica_set.restart(index, ssl)
                writer.makes_progress()
            world.roll()
            trusted = pki.load_certificates(ssl["ca.crt"])
            return len(trusted), pki.signed_by(leaf_of(world.secret("mdb-ssl")), old_authority)

        try:
            assert next_stage() == (1, True)
            assert leaf_of(world.secret("mdb-ssl")).not_valid_after_utc > leaf_of(first).not_valid_after_utc
            world.annotate({"rotate-ca": "now"})
            assert [next_stage() for _ in range(3)] == [(2, True), (2, False), (1, False)]
        finally:
            writer.finished.set()
            writer.join()
        world.reconcile()
        assert world.status("tls") == "Ready"
        with writer.connect() as client:
            assert set(writer.acknowledged) <= {order["_id"] for order in client.shop.orders.find()}
