"""The operator's certificate takes the place of another under running members, on the real API server."""

from datetime import UTC, datetime

import pytest

from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, POD, SECRET, STATEFUL_SET
from psmdb_reconciler.psmdb.objects import INSTANCE, MANAGED_BY, OPERATOR, timestamp
from psmdb_reconciler.sandbox.control_plane import ACCOUNT
from tests.support.issuers import TLS, cert_manager, start_from
from tests.support.waiting import next_second
from tests.support.world import findings_of

OUR_CA = "mdb-reconciler-ca"
NO_PODS = {"replicas": 0, "readyReplicas": 0, "updatedReplicas": 0}


def severity(world):
    """By doctor and by the function, which must agree."""
    by_doctor = world.doctor().get("CertificateReplaced", {}).get("severity")
    world.reconcile()
    recorded = {finding["code"]: finding["severity"] for finding in world.state("restore-guard")["findings"]}
    assert recorded.get("CertificateReplaced") == by_doctor
    return by_doctor


def start_member(world):
    next_second()
    running = {"running": {"startedAt": timestamp(datetime.now(UTC))}}
    mongod = {"name": "mongod", "image": "mongod"}
    status = {"containerStatuses": [mongod | {"imageID": "", "ready": True, "restartCount": 0, "state": running}]}
    world.create(POD, "mdb-rs0-0", {"containers": [mongod]}, status, labels={INSTANCE: "mdb", MANAGED_BY: OPERATOR})


def replace_by_itself(world, operator):
    operator.reconcile(world.cluster())


def replace_through_cert_manager(world, _operator):
    owner = {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "name": "mdb", "uid": world.cluster().uid}
    spec = {"secretName": "mdb-ssl", "dnsNames": ["localhost"], "issuerRef": {"kind": "Issuer", "name": "operators"}}
    world.create(CERTIFICATE, "mdb-ssl", spec, ownerReferences=[owner | {"controller": True}])
    cert_manager(world)


def lose_certificate(world):
    next_second()
    world.delete(SECRET, "mdb-ssl")


@pytest.fixture
def with_our_certificate(world, operator):
    """As fix leaves a cluster, with no tls-issuer."""
    start_from(world, operator, "builtin")
    world.annotate({"tls-issuer": None})
    world.kube.create(ACCOUNT, world.name, {"metadata": {"name": "default"}})
    start_member(world)
    assert severity(world) is None
    return world


@pytest.mark.parametrize("has_state", [True, False], ids=["installed", "nothing installed"])
@pytest.mark.parametrize("replace", [replace_by_itself, replace_through_cert_manager])
def test_our_certificate_is_missed_until_it_is_put_back(with_our_certificate, operator, replace, has_state):
    world = with_our_certificate
    if not has_state:
        assert world.cli("forget", "mdb", "--yes").exit_code == 0
    original = world.secret("mdb-ssl")
    lose_certificate(world)
    replace(world, operator)
    assert severity(world) == "error"

    world.delete(SECRET, *(name for name in TLS if world.secret(name)))
    world.put_secret("mdb-ssl", original.data, labels=original.labels, annotations=original.annotations)
    assert severity(world) is None


def test_once_the_members_have_restarted_it_is_a_warning_until_our_ca_is_deleted(with_our_certificate, operator):
    world = with_our_certificate
    lose_certificate(world)
    replace_by_itself(world, operator)
    world.delete(POD, "mdb-rs0-0")
    start_member(world)
    assert severity(world) == "warning"

    world.delete(SECRET, OUR_CA)
    assert severity(world) is None


def test_it_is_reported_beside_tls_issuer_too(with_our_certificate, operator):
    world = with_our_certificate
    world.annotate({"tls-issuer": "builtin"})
    lose_certificate(world)
    replace_by_itself(world, operator)
    assert severity(world) == "error"


def test_the_ca_that_a_change_of_issuer_makes_is_no_sign_of_a_replacement(world, operator):
    start_from(world, operator, "the operator's own")
    lose_certificate(world)
    replace_by_itself(world, operator)
    world.annotate({"tls-issuer": "builtin"})
    world.cli("forget", "mdb", "--yes")
    next_second()
    world.put_secret(OUR_CA, {})
    assert "CertificateReplaced" not in world.doctor()


def test_a_leftover_ca_is_no_sign_where_the_members_began_with_the_operators_certificate(world, operator):
    world.put_secret(OUR_CA, {})
    operator.reconcile(world.create_cluster())
    assert "CertificateReplaced" not in world.doctor()


def test_a_leftover_ca_is_no_sign_where_the_certificate_is_on_record_as_the_operators(world, operator):
    start_from(world, operator, "the operator's own")
    world.put_secret(OUR_CA, {})
    lose_certificate(world)
    replace_by_itself(world, operator)
    assert severity(world) is None


def test_a_certificate_of_the_users_may_take_over_from_a_supplied_secret(world, operator):
    start_from(world, operator, "the user's")
    lose_certificate(world)
    spec = {"secretName": "mdb-ssl", "dnsNames": ["localhost"], "issuerRef": {"kind": "Issuer", "name": "one"}}
    world.create(CERTIFICATE, "team", spec)
    cert_manager(world)
    assert severity(world) is None


def test_pods_that_cannot_be_read_do_not_count_as_restarted(with_our_certificate, operator, proxy):
    world = with_our_certificate
    lose_certificate(world)
    replace_by_itself(world, operator)
    proxy.forbid("/pods")
    found = findings_of(world.cli("doctor", "-o", "json", kubeconfig=proxy.kubeconfig))
    assert found["CertificateReplaced"]["severity"] == "error"


def test_with_no_copy_a_pause_and_fix_bring_back_a_certificate_from_our_ca(with_our_certificate, operator):
    world = with_our_certificate
    trusted = world.data("mdb-ssl")["ca.crt"]
    lose_certificate(world)
    replace_by_itself(world, operator)
    world.reconcile()
    world.patch_spec({"pause": True})
    world.kube.patch(STATEFUL_SET, world.name, "mdb-rs0", {"spec": {"replicas": 0}})
    world.kube.patch(STATEFUL_SET, world.name, "mdb-rs0", {"status": NO_PODS}, "status")
    world.delete(POD, "mdb-rs0-0")
    world.annotate({"tls-issuer": "builtin"})
    world.delete(SECRET, "mdb-ssl")
    assert "save a copy of mdb-ssl-internal and delete it" in world.doctor()["CertificateNotIssued"]["fix"]

    world.delete(SECRET, "mdb-ssl-internal")
    fixed = world.cli("fix", "mdb", "--yes")
    assert world.secret("mdb-ssl"), fixed.output
    assert world.data("mdb-ssl")["ca.crt"] == trusted


def test_a_supplied_certificate_is_missed_when_the_operator_has_cert_manager_replace_it(world, operator):
    start_from(world, operator, "the user's")
    lose_certificate(world)
    replace_through_cert_manager(world, operator)
    assert severity(world) == "error"


def test_cert_manager_may_issue_the_operators_own_certificate_again(world, operator):
    start_from(world, operator, "the operator's cert-manager")
    lose_certificate(world)
    cert_manager(world)
    assert severity(world) is None
