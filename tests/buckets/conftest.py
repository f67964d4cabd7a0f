"""A running cluster whose storage is a real server. No MongoDB is behind it, so no login is tried."""

import hashlib
import time
from datetime import UTC, datetime

import pytest

from psmdb_reconciler.psmdb.kinds import SECRET
from tests.functions.test_keys import running
from tests.support import archives
from tests.support.samples import users
from tests.support.waiting import next_second

SHOP = {"name": "shop", "passwordSecretRef": {"name": "shop"}, "roles": [{"name": "read", "db": "shop"}]}


class Site:
    def __init__(self, world, operator, place, **spec):
        self.world, self.operator, self.place, self.tag = world, operator, place, "first"
        world.put_secret("s3", place.secret_data)
        # A storage's Secret that is newer than a backup is a doubt, and these tests' backups lie in the past.
        world.date_writes(SECRET, "s3", datetime(2020, 1, 1, tzinfo=UTC))
        self._set_custom_password()
        running(world, operator, {"crVersion": "1.22.0", "backup": place.backup_spec, "users": [SHOP], **spec})
        self._note_custom_password()

    def _set_custom_password(self):
        self.world.put_secret("shop", {"password": f"{self.tag}-shop".encode()})

    def _note_custom_password(self):
        """As the operator does once it has set it."""
        note = {"percona.com/mdb-shop-hash": hashlib.sha256(self.world.data("shop")["password"]).hexdigest()}
        self.world.kube.patch(SECRET, self.world.name, "shop", {"metadata": {"annotations": note}})

    def passwords(self, tag=None):
        tag = tag or self.tag
        return archives.passwords_of(users(tag), shop=f"{tag}-shop".encode())

    def rotate(self, tag):
        next_second()
        self.tag = tag
        self.world.put_secret("users", users(tag))
        self._set_custom_password()
        self.operator.reconcile(self.world.cluster())
        self._note_custom_password()

    def back_up(self, name, minutes_ago=60, tag=None, **options):
        """Returns its name in the storage."""
        documents = archives.user_documents(self.passwords(tag))
        stored = archives.write_logical(self.place, archives.minutes_ago(minutes_ago), documents, **options)
        archives.add_backup(self.world, self.place, name, stored)
        return stored

    def back_up_physically(self, name):
        """It ends now, and so after all that the Secrets hold."""
        began = datetime.now(UTC).replace(microsecond=0)
        stored = archives.write_physical(self.place, began)
        archives.add_backup(self.world, self.place, name, stored, "physical")
        time.sleep(3)
        return stored

    def reconcile(self, **settings):
        self.world.reconcile(**{"probes": ("bucket",), **settings})

    def ask(self, backup, *arguments):
        return self.world.report("--backup", backup, *arguments)


@pytest.fixture
def site(world, operator, s3):
    return Site(world, operator, s3)


@pytest.fixture
def site_on(new_world, operator):
    return lambda place, **spec: Site(new_world(), operator, place, **spec)
