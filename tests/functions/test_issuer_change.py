"""Changes of issuer, holds and the published bundle. The operator, cert-manager and the pods are stand-ins here."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.issuer_stages import STAGE_KEY
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CONFIG_MAP, RESTORE, SECRET
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER, name_of
from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.chart import install_roles
from tests.support.issuers import AUTHORITIES, ask, assert_issued_by, cert_manager, mounted, settle, start_from, trusted
from tests.support.samples import external_secret, leaf_of, tls_data


@pytest.mark.parametrize(
    ("source", "issuer"),
    [
        ("the operator's", "builtin"),
        ("the operator's", "Issuer/one"),
        ("the operator's cert-manager", "builtin"),
        ("the operator's cert-manager", "Issuer/one"),
        ("the user's", "builtin"),
        ("builtin", "Issuer/one"),
        ("Issuer/one", "Issuer/two"),
        ("Issuer/one", "builtin"),
    ],
)
def test_each_direction_keeps_the_pods_talking(world, operator, source, issuer):
    start_from(world, operator, source)
    ask(world, issuer)
    settle(world, rounds=5)
    assert_issued_by(world, issuer)


def test_the_issuer_alone_changes_nothing(world, operator):
    start_from(world, operator, "the operator's")
    before = world.secrets()
    world.annotate({"tls-issuer": "builtin", "mode": "auto"})
    world.reconcile()
    assert world.secrets() == before
    assert "change-issuer" in world.doctor()["CertificateNotIssued"]["fix"]


@pytest.mark.parametrize("issuer", ["builtin", "Issuer/one"])
def test_with_nothing_installed_each_fix_takes_a_stage(world, operator, issuer):
    start_from(world, operator, "the operator's cert-manager")
    ask(world, issuer, **{"publish-ca": "true"})

    def fix():
        result = world.cli("fix", "mdb", "--yes")
        assert result.exit_code == 0, result.output

    settle(world, fix, rounds=5)
    assert_issued_by(world, issuer)
    assert world.shell(world.doctor()["LeftoverOldSecret"]["fix"]).returncode == 0


@pytest.mark.parametrize("issued", [False, True])
def test_the_leftovers_of_a_change_that_was_given_up_do_not_come_back(world, operator, issued):
    start_from(world, operator, "builtin")
    ask(world, "Issuer/one")
    settle(world, rounds=1)
    world.delete(SECRET, "mdb-ssl")
    world.put_secret("mdb-ssl", tls_data())
    if not issued:
        world.delete(SECRET, world.cluster().staged_ssl_secret)
    assert world.shell(world.doctor()["LeftoverOldSecret"]["fix"]).returncode == 0
    cert_manager(world)
    assert "LeftoverOldSecret" not in world.doctor()


def test_a_turn_back_names_what_the_other_issuer_left(world, operator):
    start_from(world, operator, "builtin")
    ask(world, "Issuer/one")
    world.reconcile()
    staged = world.cluster().staged_ssl_secret
    ask(world, "builtin")
    assert f"certificate/{staged}" in world.doctor()["LeftoverOldSecret"]["fix"]


@pytest.mark.parametrize("difference", ["no label", "another name", "another Secret"])
def test_a_certificate_that_only_resembles_a_staged_one_is_no_leftover(world, operator, difference):
    start_from(world, operator, "builtin")
    ask(world, "builtin")
    name = "other-reconciler-ssl-0a1b2c" if difference == "another name" else world.cluster().staged_ssl_secret
    secret = "elsewhere" if difference == "another Secret" else name
    labels = {} if difference == "no label" else {MANAGED_BY: RECONCILER}
    spec = {"secretName": secret, "dnsNames": ["localhost"], "issuerRef": {"kind": "Issuer", "name": "one"}}
    world.create(CERTIFICATE, name, spec, labels=labels)
    cert_manager(world)
    assert "LeftoverOldSecret" not in world.doctor()


@pytest.mark.parametrize("requested", [False, True])
def test_a_staged_secret_that_a_cluster_uses_is_no_leftover(world, operator, requested):
    start_from(world, operator, "builtin")
    ask(world, "Issuer/one")
    settle(world, rounds=1)
    staged = world.cluster().staged_ssl_secret
    world.patch_spec({"secrets": {"ssl": staged}})
    if not requested:
        world.delete(CERTIFICATE, staged)
    assert "LeftoverOldSecret" not in world.doctor()


def test_a_kill_after_each_write_heals(world, operator, proxy):
    start_from(world, operator, "the operator's cert-manager")
    ask(world, "Issuer/one")

    def killed():
        proxy.fail_after_writes(1)
        try:
            world.reconcile(kubeconfig=proxy.kubeconfig)
        except Failure:
            return

    settle(world, killed)
    assert_issued_by(world, "Issuer/one")


def test_no_stage_begins_before_the_pods_have_rolled(world, operator):
    start_from(world, operator, "the operator's")
    ask(world, "builtin")
    for stage in ("trust", "issue"):
        world.reconcile()
        world.roll(updated=2)
        world.reconcile()
        assert world.secret("mdb-ssl").annotations[STAGE_KEY] == f"{stage} builtin"
        world.roll()


def test_where_the_operator_takes_it_back_it_is_taken_over_again(world, operator):
    start_from(world, operator, "the operator's cert-manager")
    ask(world, "builtin")
    world.reconcile()
    world.kube.patch(CERTIFICATE, world.name, "mdb-ssl", {"spec": {"secretName": "mdb-ssl"}})
    cert_manager(world)
    settle(world, rounds=4)
    assert_issued_by(world, "builtin")


@pytest.mark.parametrize("hold", ["trust", "issue"])
def test_it_can_be_held_and_turned_round(world, operator, hold):
    start_from(world, operator, "builtin")
    ask(world, "Issuer/one", **{"rotate-ca-hold": hold})
    settle(world, rounds=4)
    assert world.secret("mdb-ssl").annotations[STAGE_KEY] == f"{hold} Issuer/one"
    world.annotate({"change-issuer": None})
    world.reconcile()
    assert "nobody renews it" in world.found()["CertificateNotIssued"]
    ask(world, "builtin", **{"rotate-ca-hold": None})
    settle(world, rounds=4)
    assert_issued_by(world, "builtin")


def test_a_hold_that_comes_after_the_swap_does_not_stop_renewals(world, operator):
    start_from(world, operator, "the operator's")
    ask(world, "builtin", **{"rotate-ca-hold": "issue"})
    settle(world, rounds=3)
    world.annotate({"rotate-ca-hold": "trust", "tls-extra-names": "db.example.test"})
    settle(world, rounds=1)
    assert all("db.example.test" in pki.names_of(leaf_of(secret)) for secret in mounted(world))


def other_subject(world):
    authority = pki.new_authority("theirs", datetime.now(UTC))
    leaf = pki.new_client(authority, "mdb", datetime.now(UTC), timedelta(days=90))
    world.put_secret(
        "mdb-ssl", {"ca.crt": authority.certificate_pem, "tls.crt": leaf.certificate_pem, "tls.key": leaf.key_pem}
    )


REFUSALS = {
    "is written by ExternalSecret/supply": lambda w: w.create(EXTERNAL_SECRET, "supply", external_secret("mdb-ssl")),
    "is written by Helm": lambda w: w.put_secret("mdb-ssl", {}, annotations={"meta.helm.sh/release-name": "db"}),
    "is written by Certificate theirs": lambda w: w.create(
        CERTIFICATE,
        "theirs",
        {"secretName": "mdb-ssl", "dnsNames": ["x"], "issuerRef": {"kind": "Issuer", "name": "two"}},
    ),
    "also serves twin": lambda w: w.create_cluster({"secrets": {"ssl": "mdb-ssl"}}, name="twin"),
    "would lack db.example.test": lambda w: w.put_secret("mdb-ssl", tls_data(["db.example.test"])),
    "another O, OU or DC": other_subject,
    "would drop CN=clients": lambda w: w.put_secret(
        "mdb-ssl",
        {"ca.crt": w.data("mdb-ssl")["ca.crt"] + pki.new_authority("clients", datetime.now(UTC)).certificate_pem},
    ),
    "is in the way": lambda w: w.put_secret(w.cluster().staged_ssl_secret, {"mine": b"own"}),
    "unmanaged": lambda w: w.patch_spec({"unmanaged": True}),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_it_is_refused_before_the_secret_is_touched(world, operator, reason):
    start_from(world, operator, "the user's")
    ask(world, "Issuer/one")
    REFUSALS[reason](world)
    before = world.secret("mdb-ssl").version
    world.reconcile()
    if "Certificate" not in reason:
        cert_manager(world)
    world.reconcile()
    assert world.secret("mdb-ssl").version == before
    assert reason in world.found()["CertificateNotIssued"]


def test_a_ca_that_the_user_added_for_clients_stays_beside_ours(world, operator):
    start_from(world, operator, "the user's")
    clients = AUTHORITIES["Issuer/two"]
    world.put_secret("mdb-ssl", {"ca.crt": world.data("mdb-ssl")["ca.crt"] + clients.certificate_pem})
    ask(world, "builtin")
    settle(world, rounds=4)
    assert trusted(world) == [*trusted(world, "mdb-reconciler-ca"), clients.certificate]


def test_cert_manager_does_not_get_a_cluster_whose_ssl_internal_alone_trusts_a_clients_ca(world, operator):
    start_from(world, operator, "the operator's")
    clients = AUTHORITIES["Issuer/two"].certificate_pem
    world.put_secret("mdb-ssl-internal", {"ca.crt": world.data("mdb-ssl-internal")["ca.crt"] + clients})
    before = [secret.version for secret in mounted(world)]
    ask(world, "Issuer/one")
    settle(world, rounds=2)
    assert [secret.version for secret in mounted(world)] == before
    assert "CertificateNotIssued" in world.found()


def kubectl(world, verb, obj):
    result = world.shell(f"kubectl {verb} -n {world.name} -f -", input=json.dumps(obj))
    assert result.returncode == 0, result.stderr


def supply(world, verb):
    own = tls_data()
    manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mdb-ssl"}, "data": encode(own)}
    kubectl(world, verb, manifest | {"type": world.secret("mdb-ssl").raw["type"]})
    return own


def follow_next(world, code):
    assert world.shell(world.doctor()[code]["fix"].splitlines()[-1]).returncode == 0


@pytest.mark.parametrize(("issuer", "verb"), [("builtin", "apply"), ("builtin", "replace"), ("Issuer/one", "apply")])
def test_left_set_it_keeps_a_certificate_that_is_applied_later_until_asked_again(world, operator, issuer, verb):
    start_from(world, operator, "the operator's")
    ask(world, issuer)
    settle(world, rounds=4)
    world.delete(CERTIFICATE, *map(name_of, world.kube.each(CERTIFICATE, world.name)))
    own = supply(world, verb)
    cluster = world.cluster().obj
    asks = {"psmdb-reconciler/tls-issuer": issuer, "psmdb-reconciler/change-issuer": "true"}
    kubectl(world, "replace", cluster | {"metadata": {"name": "mdb", "annotations": asks}})
    settle(world, rounds=1)
    world.cli("forget", "mdb", "--yes")
    settle(world, rounds=1)
    assert world.data("mdb-ssl") == own
    assert list(world.kube.each(CERTIFICATE, world.name)) == []
    follow_next(world, "CertificateNotIssued")
    settle(world, rounds=5)
    assert_issued_by(world, issuer)


def test_a_cluster_that_was_born_with_it_keeps_a_later_certificate_too(world, operator):
    start_from(world, operator, "builtin")
    ask(world, "builtin")
    world.reconcile()
    own = supply(world, "apply")
    settle(world, rounds=1)
    assert world.data("mdb-ssl") == own


@pytest.mark.parametrize("verb", ["apply", "replace"])
def test_a_certificate_that_is_applied_in_the_middle_is_kept(world, operator, verb):
    start_from(world, operator, "the user's")
    ask(world, "builtin")
    settle(world, rounds=2)
    own = supply(world, verb)
    settle(world, rounds=1)
    if verb == "apply":
        follow_next(world, "CertificateNotIssued")
        settle(world, rounds=1)
    assert world.data("mdb-ssl") == own
    assert STAGE_KEY not in world.secret("mdb-ssl").annotations


def test_a_stage_waits_for_a_restore_and_then_goes_on(world, operator):
    start_from(world, operator, "the operator's")
    before = world.data("mdb-ssl")
    world.add_restore("running")
    ask(world, "builtin")
    world.reconcile()
    assert world.data("mdb-ssl") == before
    assert "WriteDeferred" in world.found()
    world.delete(RESTORE, "restore")
    settle(world, rounds=4)
    assert_issued_by(world, "builtin")


@pytest.mark.parametrize("may_delete", [False, True])
def test_the_last_step_needs_the_charts_value_or_a_person(world, operator, may_delete):
    install_roles(world, tls={"changeIssuer": may_delete})
    kubeconfig = world.plane.account_kubeconfig(world.name, "psmdb-reconciler")
    start_from(world, operator, "the operator's")
    ask(world, "builtin", **{"publish-ca": "true"})
    settle(world, lambda: world.reconcile(kubeconfig=kubeconfig), rounds=4)
    assert (world.secret("mdb-ssl-internal") is None) == may_delete
    if not may_delete:
        world.delete(SECRET, "mdb-ssl-internal")
        world.reconcile(kubeconfig=kubeconfig)
    assert_issued_by(world, "builtin")


def published(world):
    return world.kube.get(CONFIG_MAP, world.name, "mdb-ca-bundle")["data"]["ca.crt"].encode()


@pytest.mark.parametrize(("hold", "swapped"), [("trust", False), ("issue", True), ("mistyped", False)])
def test_a_rotation_of_our_ca_stops_at_the_hold_and_the_bundle_follows(world, operator, hold, swapped):
    start_from(world, operator, "builtin")
    (old,) = trusted(world)
    world.annotate({"rotate-ca": "first", "rotate-ca-hold": hold, "publish-ca": "true"})
    settle(world, rounds=4)
    assert len(pki.load_certificates(published(world))) == 2
    assert pki.signed_by(leaf_of(world.secret("mdb-ssl")), old) == (not swapped)
    # A hold must not keep the certificate from being renewed.
    leaf = leaf_of(world.secret("mdb-ssl"))
    world.annotate({"tls-extra-names": "db.example.test"})
    settle(world, rounds=1)
    assert leaf_of(world.secret("mdb-ssl")) != leaf
    world.annotate({"rotate-ca-hold": None})
    settle(world, rounds=4)
    assert pki.load_certificates(published(world)) == trusted(world) != [old]
    assert len(trusted(world)) == 1


def test_a_config_map_of_that_name_is_left_alone_and_holds_the_swap(world, operator):
    start_from(world, operator, "builtin")
    (old,) = trusted(world)
    world.kube.create(CONFIG_MAP, world.name, {"metadata": {"name": "mdb-ca-bundle"}, "data": {"ca.crt": "mine"}})
    world.annotate({"rotate-ca": "first", "publish-ca": "true"})
    settle(world, rounds=3)
    assert published(world) == b"mine"
    assert pki.signed_by(leaf_of(world.secret("mdb-ssl")), old) is True


def test_only_certificates_are_published_and_only_when_asked(world):
    data = tls_data()
    world.put_secret("mdb-ssl", data | {"ca.crt": data["ca.crt"] + data["tls.key"]})
    world.create_cluster(asks={"mode": "auto"})
    world.reconcile()
    assert world.kube.get(CONFIG_MAP, world.name, "mdb-ca-bundle") is None
    world.annotate({"publish-ca": "true"})
    world.reconcile()
    assert published(world) == data["ca.crt"]


def test_a_ca_that_is_lost_in_a_change_is_replaced_only_by_a_person(world, operator):
    start_from(world, operator, "the operator's")
    ask(world, "builtin", **{"rotate-ca-hold": "issue"})
    settle(world, rounds=3)
    world.delete(SECRET, "mdb-reconciler-ca")
    world.reconcile()
    assert world.secret("mdb-reconciler-ca") is None
    world.shell(world.doctor()["CertificateNotIssued"]["fix"].splitlines()[-1] + " --yes")
    assert world.secret("mdb-reconciler-ca") is not None


@pytest.mark.parametrize("left", ["a rotation", "a request"])
def test_a_return_to_our_ca_ends_on_a_ca_that_the_clients_were_given(world, operator, left):
    start_from(world, operator, "builtin")
    if left == "a rotation":
        world.annotate({"rotate-ca": "now", "rotate-ca-hold": "trust"})
        settle(world, rounds=2)
    ask(world, "Issuer/one", **{"rotate-ca-hold": None})
    settle(world, rounds=5)
    ask(world, "builtin", **{"rotate-ca": "now", "rotate-ca-hold": "trust"})
    settle(world, rounds=3)
    given = trusted(world)
    world.annotate({"rotate-ca-hold": None})
    settle(world, rounds=7)
    assert pki.chain_to([leaf_of(world.secret("mdb-ssl"))], given)


def test_turning_back_with_a_request_for_another_ca_ends_on_one_that_the_clients_were_given(world, operator):
    start_from(world, operator, "builtin")
    first = trusted(world)
    ask(world, "Issuer/one", **{"rotate-ca-hold": "trust"})
    settle(world, rounds=3)
    ask(world, "builtin", **{"rotate-ca": "now"})
    settle(world, rounds=3)
    given = trusted(world)
    world.annotate({"rotate-ca-hold": None})
    settle(world, rounds=8)
    leaf = leaf_of(world.secret("mdb-ssl"))

    assert pki.chain_to([leaf], given)
    assert not pki.chain_to([leaf], first)
