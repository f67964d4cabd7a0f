"""A storage that encrypts with the customer's key (SSE-C), on SeaweedFS."""

import base64
import hashlib
import time

import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from psmdb_reconciler.kept.generations import Part
from psmdb_reconciler.psmdb.kinds import SECRET
from tests.buckets.conftest import Site
from tests.buckets.test_keeping import kept
from tests.buckets.test_kits import new_identity, unseal
from tests.support.buckets import READ_ONLY_KEYS
from tests.support.waiting import next_second

FIRST, SECOND = ({"SSE_CUSTOMER_KEY": base64.b64encode(hashlib.sha256(seed).digest())} for seed in (b"a", b"b"))


def encrypting(store, key):
    settings = {"aws_server_side_encryption": "sse-c", "aws_sse_customer_key_base64": key["SSE_CUSTOMER_KEY"].decode()}
    # The library takes its settings only under longer names than it reports.
    settings |= {f"aws_{name.removeprefix('aws_')}": value for name, value in store.config.items()}
    return S3Store(prefix=store.prefix, config=settings, client_options=store.client_options)


class Encrypted(Site):
    def __init__(self, world, operator, place, identity):
        self.identity, self.without_key = identity, place.store
        place.settings["serverSideEncryption"] = {"sseCustomerAlgorithm": "AES256"}
        place.store = encrypting(self.without_key, FIRST)
        world.put_secret("sse", FIRST)
        super().__init__(world, operator, place, secrets={"users": "users", "sse": "sse"})

    def back_up_now(self, name):
        next_second()
        stored = self.back_up(name, 0)
        # The backup's last write is dated two seconds after its start.
        time.sleep(3)
        self.reconcile()
        return stored

    def change_key(self):
        next_second()
        self.world.put_secret("sse", SECOND)
        self.place.store = encrypting(self.without_key, SECOND)
        self.reconcile()

    def reconcile(self):
        super().reconcile(seal_to=(self.identity.recipient,))

    def unseal(self, *arguments, **options):
        return unseal(self.place.url, self.identity, *arguments, place=self.place, **options)


@pytest.fixture
def site(world, operator, s3, tmp_path):
    return Encrypted(world, operator, s3, new_identity(tmp_path / "key.txt"))


def test_a_backup_is_read_and_comes_back_with_its_key(site):
    stored = site.back_up_now("nightly")
    with pytest.raises(BaseError):
        site.without_key.get(f"{stored}.pbm.json").bytes()
    assert site.ask("nightly", "--read-all").code == 0
    assert site.unseal().secrets["sse"] == FIRST
    assert site.unseal("--as", "try", keys=READ_ONLY_KEYS).secrets["try-sse"] == FIRST


def test_the_key_of_a_backup_outlives_its_change_and_the_secret(site):
    site.back_up_now("nightly")
    site.change_key()
    assert site.ask("nightly").code == 1
    assert site.unseal().secrets["sse"] == FIRST

    site.world.delete(SECRET, "sse")
    site.reconcile()
    assert kept(site.world, Part.CUSTOMER_KEY) == [FIRST]
    assert site.unseal().secrets["sse"] == FIRST


def test_a_later_backup_comes_back_with_the_later_key(site):
    site.back_up_now("first")
    site.change_key()
    site.back_up_now("second")
    assert site.unseal().secrets["sse"] == SECOND
