"""Our CA beside copies, restores and deletions: the pods never meet a CA that they do not trust."""

from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, ISSUER, NAMESPACE, SECRET
from psmdb_reconciler.psmdb.objects import PREFIX
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.issuers import tls_pass
from tests.support.samples import external_secret, leaf_of, tls_data

CA = "mdb-reconciler-ca"


@pytest.fixture
def issued(world, operator):
    world.create_cluster(asks={"tls-issuer": "builtin"})
    world.reconcile()
    operator.reconcile(world.cluster())
    world.roll()
    world.reconcile()
    return world


def trusted(world):
    return pki.load_certificates(world.data("mdb-ssl")["ca.crt"])


def settle(world, by=None):
    """Rolls the pods after each change, and sees that those on the Secret before can talk to those on this one."""
    for _ in range(8):
        before = world.secret("mdb-ssl")
        (by or world.reconcile)()
        after = world.secret("mdb-ssl")
        for one, other in ((before, after), (after, before)):
            assert pki.chain_to([leaf_of(one)], pki.load_certificates(other.data["ca.crt"]))
        world.roll()
    assert after.data == before.data


def restore(world, saved):
    world.delete(SECRET, saved.name)
    world.put_secret(saved.name, saved.data, labels=saved.labels, annotations=saved.annotations)


@pytest.mark.parametrize("issuer", ["builtin", "Issuer/team"])
def test_a_copy_of_the_cluster_that_keeps_its_ssl_secret_is_reported_and_nothing_is_written(issued, issuer):
    issued.create(ISSUER, "team", {"selfSigned": {}})
    before = issued.secrets()
    issued.create_cluster({"secrets": {"ssl": "mdb-ssl"}}, {"tls-issuer": issuer}, "copy")
    for name in ("copy", "mdb", "copy"):
        issued.reconcile(name)
    issued.cli("fix", "copy", "--yes")
    assert issued.secrets() == before
    assert list(issued.kube.each(CERTIFICATE, issued.name)) == []
    assert ["SharedTlsSecret" in issued.found(name) for name in ("mdb", "copy")] == [True, True]


@pytest.mark.parametrize("issuer", [None, "builtin"])
@pytest.mark.parametrize("watched", [True, False], ids=["we saw it", "we were down"])
def test_a_cluster_that_moved_to_its_own_certificate_does_not_get_ours_back(issued, issuer, watched):
    issued.annotate({"mode": "auto", "tls-issuer": issuer})
    issued.delete(SECRET, "mdb-ssl")
    issued.put_secret("mdb-ssl", tls_data())
    issued.roll()
    if watched:
        issued.reconcile()
    issued.delete(SECRET, "mdb-ssl")
    issued.reconcile()
    issued.cli("fix", "mdb", "--yes")
    assert issued.secret("mdb-ssl") is None


def test_in_auto_our_own_comes_back(issued):
    before = trusted(issued)
    issued.annotate({"mode": "auto", "tls-issuer": None})
    issued.delete(SECRET, "mdb-ssl")
    issued.reconcile()
    assert trusted(issued) == before


def test_a_certificate_that_was_applied_over_ours_is_the_users(issued):
    issued.annotate({"mode": "auto", "tls-issuer": None})
    issued.put_secret("mdb-ssl", own := tls_data())
    settle(issued)
    assert issued.data("mdb-ssl") == own


@pytest.mark.parametrize("owner", ["a mark", "a supplier"])
def test_a_certificate_that_another_controller_writes_is_not_renewed(issued, owner):
    if owner == "a mark":
        issued.put_secret("mdb-ssl", {}, annotations={"cert-manager.io/certificate-name": "theirs"})
    else:
        issued.create(EXTERNAL_SECRET, "theirs", external_secret("mdb-ssl"))
    before = issued.secrets()
    issued.reconcile(later=timedelta(days=300))
    assert issued.secrets() == before


@pytest.mark.parametrize("moment", ["after a rotation", "in its first stage", "with no note on the ssl Secret"])
def test_restoring_an_older_ca_secret_ends_with_one_trusted_ca_and_keeps_the_users_own(issued, moment):
    saved, clients_ca = issued.secret(CA), tls_data()["ca.crt"]
    issued.put_secret("mdb-ssl", {"ca.crt": issued.data("mdb-ssl")["ca.crt"] + clients_ca})
    issued.annotate({"rotate-ca": "once"})
    if moment == "in its first stage":
        issued.reconcile()
    else:
        settle(issued)
    if moment == "with no note on the ssl Secret":
        issued.put_secret("mdb-ssl", {}, annotations={PREFIX + "authorities": None})
    restore(issued, saved)
    if moment != "in its first stage":
        issued.annotate({"rotate-ca": "back"})
    settle(issued)
    assert set(trusted(issued)) == set(pki.load_certificates(issued.data(CA)["ca.crt"] + clients_ca))


def test_the_rotation_after_a_lost_ca_keeps_the_users_own(issued):
    (old,), clients_ca = trusted(issued), tls_data()["ca.crt"]
    issued.put_secret("mdb-ssl", {"ca.crt": issued.data("mdb-ssl")["ca.crt"] + clients_ca})
    issued.delete(SECRET, CA)
    issued.annotate({"rotate-ca": "new"})
    settle(issued)
    assert set(trusted(issued)) == set(pki.load_certificates(issued.data(CA)["ca.crt"] + clients_ca))
    assert old not in trusted(issued)


@pytest.mark.parametrize("by", ["the function", "fix"])
def test_deleting_the_ca_beside_an_old_request_starts_nothing_and_a_new_request_does(issued, by):
    act = issued.reconcile if by == "the function" else lambda: issued.cli("fix", "mdb", "--yes")
    issued.annotate({"rotate-ca": "old"})
    settle(issued, act)
    issued.delete(SECRET, CA)
    before, (old,) = issued.secrets(), trusted(issued)
    settle(issued, act)
    assert issued.secrets() == before
    issued.annotate({"rotate-ca": "new"})
    settle(issued, act)
    assert len(trusted(issued)) == 1
    assert old not in trusted(issued)


def test_an_address_with_a_zone_is_refused_and_costs_no_name(issued):
    issued.annotate({"tls-extra-names": "db.example.test"})
    issued.reconcile()
    before = issued.secret("mdb-ssl")
    issued.annotate({"tls-extra-names": "db.example.test, fe80::1%eth0"})
    issued.reconcile()
    assert issued.secret("mdb-ssl").version == before.version
    assert "AnnotationInvalid" in issued.found()
    issued.reconcile(later=timedelta(days=300))
    assert issued.secret("mdb-ssl").version != before.version
    assert "db.example.test" in pki.names_of(leaf_of(issued.secret("mdb-ssl")))


def test_another_issuer_is_refused_once_a_certificate_was_issued(world):
    world.create_cluster(asks={"tls-issuer": "ClusterIssuer/first"})
    world.reconcile()
    world.put_secret("mdb-ssl", tls_data())
    world.annotate({"tls-issuer": "ClusterIssuer/second"})
    world.reconcile()
    (certificate,) = world.kube.each(CERTIFICATE, world.name)
    assert certificate["spec"]["issuerRef"]["name"] == "first"
    assert "swap the CA in one step" in world.found()["CertificateNotIssued"]


def test_restoring_an_older_ca_secret_does_not_make_an_answered_request_new(issued):
    saved, before = issued.secret(CA), trusted(issued)
    issued.annotate({"rotate-ca": "once"})
    settle(issued)
    rotated_to, leaf = trusted(issued), leaf_of(issued.secret("mdb-ssl"))
    restore(issued, saved)
    settle(issued)
    assert trusted(issued) == rotated_to + before
    assert leaf_of(issued.secret("mdb-ssl")) == leaf
    assert "CaRotationHeld" in issued.found()


def test_a_ca_of_ours_that_nothing_accounts_for_is_named_and_left(issued):
    unknown = pki.new_authority("mdb", datetime.now(UTC))
    issued.put_secret("mdb-ssl", {"ca.crt": issued.data("mdb-ssl")["ca.crt"] + unknown.certificate_pem})
    settle(issued)
    assert unknown.certificate in trusted(issued)
    assert "LeftoverCa" in issued.found()


def pass_time(world, days, rounds=3):
    """Returns the severity of CaRotationHeld."""
    for _ in range(rounds):
        tls_pass(world, later=timedelta(days=days))
        world.roll()
    return next((f["severity"] for f in world.state("tls")["findings"] if f["code"] == "CaRotationHeld"), None)


def ask_as_printed(world):
    assert world.shell(world.doctor()["CaRotationHeld"]["fix"].splitlines()[-1]).returncode == 0


def test_the_rotation_of_an_ageing_ca_is_held_until_a_person_asks_and_renewals_go_on(issued):
    (old,) = trusted(issued)
    for days, severity in ((2500, "warning"), (3000, "warning"), (3600, "error")):
        assert pass_time(issued, days) == severity
        leaf = leaf_of(issued.secret("mdb-ssl"))
        assert pki.signed_by(leaf, old)
        assert leaf.not_valid_after_utc > datetime.now(UTC) + timedelta(days=days + 300)
    _, new = trusted(issued)
    ask_as_printed(issued)
    assert pass_time(issued, 3600, rounds=4) is None
    assert trusted(issued) == [new]


def test_the_rotation_after_a_lost_ca_is_held_and_is_an_error_well_before_the_certificate_expires(issued):
    leaf = leaf_of(issued.secret("mdb-ssl"))
    issued.delete(SECRET, CA)
    assert pass_time(issued, 250) == "warning"
    assert pass_time(issued, 310) == "error"
    assert leaf_of(issued.secret("mdb-ssl")) == leaf
    _, new = trusted(issued)
    ask_as_printed(issued)
    pass_time(issued, 310)
    assert trusted(issued) == [new]


def test_a_value_that_git_puts_back_starts_no_second_rotation(issued):
    for value in ("in-git", "by-hand"):
        issued.annotate({"rotate-ca": value})
        pass_time(issued, 0, rounds=4)
    before = issued.secrets()
    issued.annotate({"rotate-ca": "in-git"})
    issued.reconcile()
    assert issued.secrets() == before


def test_the_swap_waits_for_pods_that_still_run_with_a_deleted_ssl_internal(issued):
    issued.put_secret("mdb-ssl-internal", issued.data("mdb-ssl"))
    issued.annotate({"rotate-ca": "once"})
    pass_time(issued, 0, rounds=1)
    before = issued.data("mdb-ssl")
    issued.delete(SECRET, "mdb-ssl-internal")
    issued.reconcile()
    assert issued.data("mdb-ssl") == before


def test_rotate_ca_on_the_operators_certificates_is_answered(world, operator):
    operator.reconcile(world.create_cluster(asks={"rotate-ca": "now"}))
    world.reconcile()
    assert "SettingIgnored" in world.found()
    assert world.shell(world.doctor()["SettingIgnored"]["fix"].splitlines()[-1]).returncode == 0
    assert "SettingIgnored" not in world.doctor()


@pytest.mark.parametrize("reverted_to", [None, "earlier"])
def test_a_revert_of_the_request_and_its_hold_does_not_let_the_rotation_go_on(issued, reverted_to):
    issued.annotate({"rotate-ca": "earlier"})
    pass_time(issued, 0, rounds=4)
    leaf = leaf_of(issued.secret("mdb-ssl"))
    issued.annotate({"rotate-ca": "now", "rotate-ca-hold": "trust"})
    pass_time(issued, 0, rounds=2)
    issued.annotate({"rotate-ca": reverted_to, "rotate-ca-hold": None})
    assert pass_time(issued, 0) == "warning"
    assert leaf_of(issued.secret("mdb-ssl")) == leaf


def test_a_value_that_git_puts_back_starts_nothing_after_the_ca_is_lost(issued):
    for value in ("in-git", "by-hand"):
        issued.annotate({"rotate-ca": value})
        pass_time(issued, 0, rounds=4)
    issued.delete(SECRET, CA)
    issued.annotate({"rotate-ca": "in-git"})
    issued.reconcile()
    assert issued.secret(CA) is None


@pytest.mark.parametrize("removed_again", [False, True])
def test_a_clients_ca_returns_with_a_deleted_certificate_unless_it_was_removed(issued, removed_again):
    ours, clients_ca = issued.data("mdb-ssl")["ca.crt"], tls_data()["ca.crt"]
    bundles = [ours + clients_ca, ours] if removed_again else [ours + clients_ca]
    for bundle in bundles:
        issued.put_secret("mdb-ssl", {"ca.crt": bundle})
        pass_time(issued, 0, rounds=2)
    issued.delete(SECRET, "mdb-ssl")
    issued.reconcile()
    assert trusted(issued) == pki.load_certificates(bundle)


def test_behind_the_gate_a_deleted_certificate_skips_no_consent_to_another_ca(gated, operator):
    gated.kube.patch(NAMESPACE, None, gated.name, {"metadata": {"labels": {PREFIX + "wait-for-tls": "true"}}})
    gated.create_cluster(asks={"tls-issuer": "builtin", "generate": "users,keys"})
    gated.reconcile()
    operator.reconcile(gated.cluster())
    pass_time(gated, 0, rounds=2)
    gated.delete(SECRET, CA)
    assert pass_time(gated, 250) == "warning"
    _, new = trusted(gated)

    gated.delete(SECRET, "mdb-ssl")
    tls_pass(gated, later=timedelta(days=250))
    assert gated.secret("mdb-ssl") is None

    gated.shell(gated.doctor()["CertificateNotIssued"]["fix"].splitlines()[-1], check=True)
    pass_time(gated, 250, rounds=4)
    assert trusted(gated) == [new]
