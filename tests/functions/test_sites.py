"""Clusters with members at more than one site. Each site is a namespace."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, SECRET
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.real_operator import containers
from tests.support.samples import BACKUPS, INTERNAL, OWN_USERS, PMM2, leaf_of, tls_data, users

BUILTIN, CA, KEYFILE = {"tls-issuer": "builtin"}, "mdb-reconciler-ca", "mdb-mongodb-keyfile"
MAIN = {
    "replsets": [
        {
            "name": "rs0",
            "size": 3,
            "volumeSpec": VOLUME,
            "externalNodes": [{"host": "far.test", "priority": 0, "votes": 0}],
        }
    ]
}
UNMANAGED = OWN_USERS | {"unmanaged": True, "updateStrategy": "OnDelete"}


@pytest.fixture
def main(new_world, operator):
    world = new_world()
    world.create_cluster(MAIN, BUILTIN)
    world.reconcile()
    operator.reconcile(world.cluster())
    world.roll()
    return world


@pytest.fixture
def site(new_world):
    world = new_world()
    world.put_secret("users", users())
    return world


def copy(source, target, name, verb=None):
    """As docs/guides/sites.md does it. kubectl leaves its own name in managedFields."""
    original, verb = source.secret(name), verb or ("replace" if target.secret(name) else "create")
    metadata = {"name": name, "labels": original.labels if original.made_by_us else {}}
    result = target.shell(
        f"kubectl {verb} -n {target.name} -f -", input=json.dumps(original.raw | {"metadata": metadata})
    )
    assert result.returncode == 0, result.stderr


def stage(world, old):
    world.reconcile()
    ssl = world.secret("mdb-ssl")
    trusted = pki.load_certificates(ssl.data["ca.crt"])
    return len(trusted), old in trusted, pki.signed_by(leaf_of(ssl), old)


def give_word(world):
    command = world.doctor()["OtherSitesUnconfirmed"]["fix"].splitlines()[-1]
    assert world.shell(command).returncode == 0
    return re.search(r"other-sites-have=(\w+)-", command)[1]


def test_each_stage_waits_for_a_word_that_names_it(main):
    for token in ("first", "second"):
        (old,) = pki.load_certificates(main.data("mdb-ssl")["ca.crt"])
        main.annotate({"rotate-ca": token})
        for expected, word in (((2, True, True), "trust"), ((2, True, False), "issue")):
            assert stage(main, old) == expected
            main.roll()
            signer = main.data(CA)["ca.crt"]
            assert stage(main, old) == expected
            assert main.cli("fix", "mdb", "--yes").exit_code in (0, 1)
            assert stage(main, old) == expected
            assert main.status("tls") == "Waiting"
            assert main.data(CA)["ca.crt"] == signer
            assert give_word(main) == word
        assert stage(main, old) == (1, False, False)
        main.roll()
        main.reconcile()
        assert main.status("tls") == "Ready"


def test_the_successor_to_a_lost_ca_waits_as_well(main):
    (old,) = pki.load_certificates(main.data("mdb-ssl")["ca.crt"])
    main.delete(SECRET, CA)
    main.annotate({"rotate-ca": "first"})
    main.reconcile()
    main.roll()
    assert stage(main, old) == (2, True, True)
    assert give_word(main) == "trust"
    assert stage(main, old) == (2, True, False)


def test_an_unmanaged_site_gets_no_ca_of_its_own(site):
    site.create_cluster(UNMANAGED, BUILTIN)
    site.reconcile()
    site.cli("fix", "mdb", "--yes")
    assert set(site.secrets()) == {"users"}
    assert site.status("tls") == "Blocked"
    assert site.status("secret-wait") == "Waiting"
    assert "Copy it from the main site" in site.doctor()["SecretMissing"]["fix"]


def test_a_copy_of_our_certificate_is_checked_and_never_renewed(main, site):
    copy(main, site, "mdb-ssl")
    site.create_cluster(UNMANAGED, BUILTIN | {"rotate-ca": "first", "mode": "auto"})
    site.reconcile()
    assert site.status("tls") == "Ready"
    site.reconcile(later=timedelta(days=300))
    assert site.data("mdb-ssl") == main.data("mdb-ssl")
    assert site.secret(CA) is None
    assert "CertificateExpiring" in site.found()


def test_with_a_copy_of_our_ca_it_issues_its_own_and_follows_the_main_sites_rotation(main, site, operator):
    copy(main, site, CA)
    site.create_cluster(UNMANAGED, BUILTIN)
    site.reconcile()
    operator.reconcile(site.cluster())
    site.roll()
    (old,) = pki.load_certificates(main.data("mdb-ssl")["ca.crt"])
    for place in (main, site):
        place.annotate({"rotate-ca": "first"})
    assert stage(site, old) == (1, True, True)
    assert [(found["code"], found["severity"]) for found in site.state("tls")["findings"]] == [
        ("SettingIgnored", "info")
    ]

    main.reconcile()
    copy(main, site, CA)
    for expected in ((2, True, True), (2, True, False), (1, False, False)):
        for place in (main, site):
            assert stage(place, old) == expected
            place.roll()
            assert stage(place, old) == expected
        if expected[1]:
            give_word(main)
            give_word(site)
    assert site.data("mdb-ssl")["ca.crt"] == main.data("mdb-ssl")["ca.crt"]
    site.patch_spec({"unmanaged": False})
    site.annotate({"other-sites-have": None})
    site.reconcile()
    assert site.state("tls")["findings"] == []


def test_an_unmanaged_site_does_not_rotate_an_ageing_copy_of_our_ca(main, site):
    copy(main, site, CA)
    site.create_cluster(UNMANAGED, BUILTIN)
    (ca,) = pki.load_certificates(main.data(CA)["ca.crt"])
    site.reconcile(later=pki.renewal_time(ca) - datetime.now(UTC) + timedelta(days=1))
    assert site.data(CA) == main.data(CA)
    assert site.status("tls") == "Ready"
    assert [finding["code"] for finding in site.state("tls")["findings"]] == ["CertificateExpiring"]


@pytest.mark.parametrize("spec", [{}, MAIN], ids=["alone", "with external nodes"])
def test_after_a_failover_a_copied_certificate_gets_no_new_ca_unasked(main, site, spec):
    copy(main, site, "mdb-ssl")
    site.create_cluster(UNMANAGED, BUILTIN | {"mode": "auto"})
    site.reconcile()
    site.patch_spec(spec | {"unmanaged": False})
    site.reconcile(later=timedelta(days=250))
    site.cli("fix", "mdb", "--yes")
    assert site.data("mdb-ssl") == main.data("mdb-ssl")
    assert site.secret(CA) is None
    assert "Copy the CA Secret here" in site.doctor()["CertificateNotIssued"]["fix"]
    site.annotate({"rotate-ca": "first"})
    site.reconcile()
    assert site.secret(CA)


def test_a_main_site_that_lost_its_ca_makes_none_unasked(main):
    main.delete(SECRET, CA)
    main.reconcile(later=timedelta(days=250))
    assert main.secret(CA) is None


def test_a_former_main_site_does_not_rotate_a_copy_back_to_its_own_ca(main, site):
    site.create_cluster(OWN_USERS, BUILTIN)
    site.reconcile()
    main.patch_spec({"unmanaged": True})
    copy(site, main, "mdb-ssl")
    main.reconcile()
    assert main.data("mdb-ssl") == site.data("mdb-ssl")


def test_a_local_issuer_of_the_same_name_does_not_take_over_a_copy(new_world, site):
    annotations = {"cert-manager.io/issuer-kind": "ClusterIssuer", "cert-manager.io/issuer-name": "company"}
    (main := new_world()).put_secret("mdb-ssl", tls_data())
    copy(main, site, "mdb-ssl")
    site.put_secret("mdb-ssl", {}, annotations=annotations)
    site.create_cluster(UNMANAGED | BACKUPS | {"crVersion": "1.24.0"}, {"tls-issuer": "ClusterIssuer/company"})
    site.reconcile()
    assert not list(site.kube.each(CERTIFICATE, site.name))


@pytest.mark.parametrize("version", ["1.19.1", "1.23.1"])
def test_certificates_that_the_operator_made_here_block_until_the_main_sites_replace_them(
    new_world, site, operator, version
):
    main = new_world()
    operator.reconcile(main.create_cluster({"crVersion": version}))
    operator.reconcile(site.create_cluster(UNMANAGED | {"crVersion": version}))
    site.set_state("ready")
    for name in ("mdb-ssl", "mdb-ssl-internal"):
        site.reconcile()
        assert f"in Secret {name} was made here" in site.found()["NotFromMainSite"]
        assert site.report().status == "Blocked"
        copy(main, site, name, "apply")
        site.reconcile()
        assert f"still counts Secret {name} as its own" in site.found()["NotFromMainSite"]
        copy(main, site, name)
    site.reconcile()
    assert site.status("tls") == "Ready"
    assert "NotFromMainSite" not in site.found()


def test_a_ca_that_an_earlier_release_made_here_blocks_but_not_at_a_former_main_site(main):
    main.patch_spec({"unmanaged": True})
    main.reconcile()
    assert "NotFromMainSite" in main.found()
    status = {"replsets": {"rs0": {"initialized": True, "ready": 3, "size": 3}}}
    main.kube.patch(CLUSTER, main.name, "mdb", {"status": status}, "status")
    main.reconcile()
    assert main.status("tls") == "Ready"


def test_the_keyfile_must_be_the_main_sites_where_members_use_it(new_world, site, operator):
    def verdict():
        site.reconcile()
        return site.status("secret-wait"), [
            f["code"] for f in site.state("secret-wait")["findings"] if KEYFILE in f["object"]
        ]

    site.create_cluster(UNMANAGED | {"tls": {"mode": "allowTLS"}})
    assert verdict() == ("Waiting", ["SecretMissing"])
    operator.reconcile(site.cluster())
    operator.kube.create(SECRET, site.name, {"metadata": {"name": KEYFILE}, "stringData": {"mongodb-key": "here"}})
    assert verdict() == ("Blocked", ["NotFromMainSite"])
    site.patch_spec({"tls": None})
    assert verdict() == ("Ready", [])
    site.patch_spec({"secrets": {"keyFile": KEYFILE}})
    assert verdict() == ("Blocked", ["NotFromMainSite"])
    (main := new_world()).put_secret(KEYFILE, {"mongodb-key": b"there"})
    copy(main, site, KEYFILE)
    assert verdict() == ("Ready", [])


@pytest.mark.parametrize("passwords", [users(), users("second")], ids=["same passwords", "new passwords"])
def test_fix_copies_a_late_pmm_key_that_the_operator_never_would(site, operator, passwords):
    operator.reconcile(site.create_cluster(UNMANAGED | PMM2))
    site.set_state("ready")
    site.put_secret("users", passwords | {"PMM_SERVER_API_KEY": b"late"})
    operator.reconcile(site.cluster())
    finding = site.doctor()["PmmCredentialPending"]
    assert "never copies it" in finding["message"]
    assert "psmdb-reconciler fix" in finding["fix"]
    site.cli("fix", "mdb", "--yes")
    operator.reconcile(site.cluster())
    assert containers(site) == ["mongod", "pmm-client"]
    assert "PmmCredentialPending" not in site.doctor()
    assert users().items() <= site.data(INTERNAL).items()
