"""The CA bundles for Vault, LDAP and backup storages."""

from datetime import timedelta

import pytest

from psmdb_reconciler.certificates import pki
from tests.support.memory import NOW, cluster, codes, decision_of, secret, snapshot_of
from tests.support.samples import BACKUPS

VALID, EXPIRED = (pki.new_authority("it", NOW - age).certificate_pem for age in (timedelta(0), timedelta(days=4000)))
MINIO = {"type": "minio", "minio": {"bucket": "backups", "caBundle": {"name": "bundle", "key": "root.pem"}}}
PLACES = {
    "LDAP": ({"secrets": {"ldapSecret": "bundle"}}, "ca.crt"),
    "Vault for the key": ({"secrets": {"vault": "bundle"}}, "ca.crt"),
    "a storage": ({"backup": BACKUPS["backup"] | {"storages": {"main": MINIO}}}, "root.pem"),
}


@pytest.mark.parametrize(("spec", "key"), PLACES.values(), ids=PLACES)
@pytest.mark.parametrize(("bundle", "is_expired"), [(EXPIRED, True), (EXPIRED + VALID, False)], ids=["all", "one"])
def test_a_bundle_has_expired_once_its_last_ca_has(spec, key, bundle, is_expired):
    decision = decision_of("tls", snapshot_of(cluster(spec), secret("bundle", {key: bundle})))
    assert ("CertificateExpired" in codes(decision)) == is_expired
