"""Clusters with a past, for the report: a real mongod and a real bucket behind each, and a way to break each link.

A stand-in plays the operator. The past is made by running the functions with an earlier clock, on Secrets whose
times are dated back.
"""

import hashlib
from datetime import UTC, datetime, timedelta

from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.psmdb.kinds import BACKUP, POD, RESTORE, SECRET
from psmdb_reconciler.psmdb.objects import INSTANCE, MANAGED_BY, OPERATOR, timestamp
from psmdb_reconciler.psmdb.users import BACKUP as BACKUP_USER
from psmdb_reconciler.psmdb.users import USER_ADMIN, random_password
from psmdb_reconciler.rotation.values import PASSWORD_KEYS
from psmdb_reconciler.sandbox.control_plane import ACCOUNT
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support import archives
from tests.support.buckets import READ_ONLY_KEYS, s3_place
from tests.support.mongodb import ANY_SIZE
from tests.support.rotation import Fleet
from tests.support.samples import INTERNAL, KEY, KEY_SECRET, PMM3, external_secret, tls_data
from tests.support.waiting import next_second

# The public half of a key that nobody has kept.
RECIPIENT = "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"
SHOP = {"name": "shop", "passwordSecretRef": {"name": "shop"}, "roles": [{"name": "read", "db": "shop"}]}


def days_ago(days):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(days=days)


def date_back(world, name, days):
    world.date_writes(SECRET, name, days_ago(days))


class Life:
    """The cluster mdb of one namespace, which was made `age` days ago."""

    def __init__(self, world, operator, mongod, authority, s3_url, age=40, asks=None, **spec):
        self.world, self.place = world, s3_place(s3_url)
        services = f"{world.name}.svc.cluster.local"
        names = ["localhost", "127.0.0.1", f"*.{services}", f"*.mdb-rs0.{services}"]
        ssl = tls_data(names, age=timedelta(days=age), authority=authority)
        self.fleet = Fleet(world, operator, mongod, ssl, probes=("login", "bucket"))
        world.put_secret("s3", self.place.secret_data)
        world.put_secret(KEY_SECRET, KEY)
        self.fleet.add(asks=asks, spec=ANY_SIZE | {"crVersion": "1.22.0", "backup": self.place.backup_spec} | spec)
        world.add_volume_claim()
        for name in ("s3", KEY_SECRET, "mdb-users", INTERNAL):
            date_back(world, name, age)
        self.functions_ran(age)

    def functions_ran(self, days=0, **settings):
        self.fleet.ahead = -timedelta(days=days)
        self.fleet.reconcile(**({"probes": ()} if days else {}) | settings)

    def change_passwords(self, days, keys=PASSWORD_KEYS):
        """By hand, as a person does who edits the users Secret."""
        self.world.put_secret("mdb-users", {key: random_password() for key in keys})
        self.fleet.operator_rotates()
        for name in ("mdb-users", INTERNAL):
            date_back(self.world, name, days)

    def rotate(self, token="now"):
        """It ends unverified, since no backup agent runs."""
        self.world.annotate({"rotate-passwords": token})
        self.fleet.ahead = -timedelta(seconds=16)
        self.fleet.start()
        self.fleet.operator_rotates()
        self.fleet.reconcile()

    def back_up(self, name, days, oplog_days=0.0):
        """Returns its name in the storage."""
        documents = archives.user_documents(archives.passwords_of(self.world.data(INTERNAL)))
        stored = archives.write_logical(self.place, days_ago(days), documents)
        reach = {"latestRestorableTime": timestamp(days_ago(days - oplog_days))} if oplog_days else {}
        archives.add_backup(self.world, self.place, name, stored, **reach)
        return stored

    def fail_a_backup(self, name, days):
        status = {"state": "error", "start": timestamp(days_ago(days)), "error": "some of pbm-agents were lost"}
        self.world.create(BACKUP, name, {"clusterName": "mdb", "storageName": "main"}, status)

    def restore(self, backup, days, state="ready"):
        status = {"state": state, "pbmName": "restore", "completed": timestamp(days_ago(days))}
        self.world.create(RESTORE, f"of-{backup}", {"clusterName": "mdb", "backupName": backup}, status)

    def live_a_month(self):
        """Three generations of passwords, with backups of each, a failed backup and a restore."""
        for start, end, next_change in ((28, 19, 18), (16, 7, 6.5), (4, 0, 0)):
            for days in range(start, end, -3):
                self.newest = self.back_up(f"daily-{days}", days, oplog_days=2.99 if days < 11 else 0)
            self.functions_ran(end + 0.5)
            if next_change:
                self.change_passwords(next_change)
                self.functions_ran(next_change - 0.1)
        self.fail_a_backup("manual", 14.5)
        self.restore("daily-16", 11.5)
        return self

    def live_a_day(self):
        self.newest = self.back_up("daily", 1)
        return self


def _supplier_fails(life):
    failure = {"type": "Ready", "status": "False", "reason": "SecretSyncedError", "message": "Secret does not exist"}
    life.world.create(EXTERNAL_SECRET, "users", external_secret("mdb-users"), {"conditions": [failure]})


def _password_ends_in_a_newline(life):
    life.world.put_secret("mdb-users", {USER_ADMIN.password_key: random_password() + b"\n"})


def _rotation_stalls(life):
    life.world.put_secret("mdb-users", {USER_ADMIN.password_key: random_password()})
    life.world.set_state("error")


def _keyfile_is_invalid(life):
    life.world.put_secret("keyfile", {"mongodb-key": b"this is no key!"})
    life.world.patch_spec({"secrets": {"keyFile": "keyfile"}})


def _custom_user_is_rejected(life):
    password = random_password()
    noted_as_set = {"percona.com/mdb-shop-hash": hashlib.sha256(password).hexdigest()}
    life.world.put_secret("shop", {"password": password}, annotations=noted_as_set)
    life.world.patch_spec({"users": [SHOP]})


def _agent_misses_a_new_password(life):
    world, key = life.world, BACKUP_USER.password_key
    reads = {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": INTERNAL, "key": key}}}
    status = {"name": "backup-agent", "ready": True, "state": {"running": {"startedAt": timestamp(days_ago(2))}}}
    world.kube.create(ACCOUNT, world.name, {"metadata": {"name": "default"}})
    spec = {"containers": [{"name": "backup-agent", "image": "agent", "env": [reads]}]}
    world.create(
        POD, "mdb-rs0-0", spec, {"containerStatuses": [status]}, labels={INSTANCE: "mdb", MANAGED_BY: OPERATOR}
    )
    world.put_secret("mdb-users", {key: random_password()})
    life.functions_ran(probes=())
    next_second()
    life.fleet.operator_rotates()
    date_back(world, INTERNAL, 0.5)


def _kit_is_deleted_and_cannot_be_renewed(life):
    life.functions_ran(seal_to=(RECIPIENT,))
    life.place.store.delete(life.place.paths(f"{life.newest}/recovery-kits"))
    life.world.put_secret("s3", {name: value.encode() for name, value in READ_ONLY_KEYS.items()})


BREAKS = {
    Link.SUPPLIER: _supplier_fails,
    Link.USERS: _password_ends_in_a_newline,
    Link.INTERNAL: _rotation_stalls,
    Link.MONGODB: lambda life: life.fleet.set_in_mongodb("mdb", USER_ADMIN, random_password()),
    Link.PMM: lambda life: life.world.patch_spec(PMM3),
    Link.TLS: lambda life: life.world.put_secret("mdb-ssl", tls_data(age=timedelta(days=400))),
    Link.KEY: lambda life: life.world.delete(SECRET, KEY_SECRET),
    Link.KEYFILE: _keyfile_is_invalid,
    Link.CUSTOM_USERS: _custom_user_is_rejected,
    Link.APPLICATIONS: lambda life: life.world.annotate({"applications": "orders=orders_a+orders_b"}),
    Link.SIDECARS: _agent_misses_a_new_password,
    Link.BACKUPS: lambda life: life.fail_a_backup("last-night", 0.4),
    Link.BUCKET: lambda life: archives.delete(life.place, f"{life.newest}/rs0/shop.orders.gz"),
    Link.KIT: _kit_is_deleted_and_cannot_be_renewed,
    Link.RESTORE: lambda life: life.restore("daily", 0.2, "error"),
    Link.OTHER_SECRETS: lambda life: life.world.patch_spec({"secrets": {"ldapSecret": "ldap"}}),
    Link.OPERATOR: lambda life: life.world.set_state("error", message="something else went wrong"),
}
