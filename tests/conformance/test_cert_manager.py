"""The real operator beside the real cert-manager, run with --enable-certificate-owner-ref."""

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, ISSUER, NAMESPACE
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.versions import Feature, Versions, parse_version
from psmdb_reconciler.sandbox.operator import owner_conflict_message
from tests.support.real_operator import containers
from tests.support.samples import BACKUPS, OWN_USERS, leaf_of, users
from tests.support.waiting import eventually

CERT_MANAGER_FLAGS = ["--enable-certificate-owner-ref"]


def has_the_fix(world):
    return Versions(parse_version(world.version)).has(Feature.CERT_OWNER_FIX)


def message(world):
    return text(world.cluster().obj, "status", "message")


@pytest.mark.parametrize("cure", ["run", "fix"])
def test_the_owner_conflict_is_cured_where_it_occurs_and_nothing_is_done_elsewhere(world, install, cure):
    world.create_cluster()
    if has_the_fix(world):
        eventually(lambda: containers(world))
    else:
        eventually(lambda: "is already owned by another Certificate controller" in message(world))
        assert not containers(world)
        assert message(world).endswith(owner_conflict_message(world.cluster()))
    assert ("CertManagerOwnerConflict" in world.doctor()) != has_the_fix(world)
    authority = world.secret("mdb-ca-cert")
    if cure == "run":
        install(world, "--default-mode=auto")
        eventually(lambda: world.status("tls") == "Ready")
    else:
        assert world.cli("fix", "mdb", "--yes").exit_code == 0
    eventually(lambda: containers(world))
    assert world.secret("mdb-ssl").made_by_us != has_the_fix(world)
    assert len(pki.names_of(leaf_of(world.secret("mdb-ssl")))) == 26
    assert world.secret("mdb-ca-cert").version == authority.version


def test_a_failed_webhook_check_is_not_taken_for_the_conflict(world):
    world.kube.patch(NAMESPACE, None, world.name, {"metadata": {"labels": {"no-webhook": "true"}}})
    world.create_cluster()
    eventually(lambda: "did not mutate" in message(world))
    assert "setup cert-manager correctly" in message(world)
    assert "CertManagerOwnerConflict" not in world.doctor()


def add_team_issuer(world):
    world.create(ISSUER, "root", {"selfSigned": {}})
    world.create(
        CERTIFICATE, "ca", {"isCA": True, "commonName": "ca", "secretName": "ca", "issuerRef": {"name": "root"}}
    )
    world.create(ISSUER, "team", {"ca": {"secretName": "ca"}})


def test_cert_manager_issues_our_certificate_while_the_gate_holds_the_operators(new_world, install):
    world = new_world("users", "tls")
    world.put_secret("users", users())
    add_team_issuer(world)
    install(world)
    world.create_cluster(OWN_USERS)
    eventually(lambda: "holding TLS Secret" in message(world))
    world.annotate({"tls-issuer": "Issuer/team"})
    eventually(lambda: containers(world))
    assert world.secret("mdb-ssl").controller["name"] == "mdb-reconciler-ssl"
    world.annotate({"tls-extra-names": "db.example.test, 192.0.2.7"})
    eventually(lambda: {"db.example.test", "192.0.2.7"} <= set(pki.names_of(leaf_of(world.secret("mdb-ssl")))))
    eventually(lambda: world.cli("doctor", "--fail-on", "warning").exit_code == 0)


def test_cert_manager_issues_the_backup_agents_certificate_ahead_of_1_24(new_world):
    world = new_world("users", "tls")
    world.put_secret("users", users())
    add_team_issuer(world)
    world.create_cluster(OWN_USERS | BACKUPS, {"tls-issuer": "Issuer/team"})
    eventually(lambda: "holding TLS Secret" in message(world) and world.secret("ca"))
    # Its exit code depends on whether cert-manager has issued by the time that it looks again.
    assert "Applied 2 steps" in world.cli("fix", "mdb", "--yes", "--operator-version=1.23.1").output
    eventually(lambda: containers(world))
    leaf = leaf_of(eventually(lambda: world.secret("mdb-pbm")))
    assert leaf.subject.rfc4514_string() == "CN=mdb-pbm,O=PBM"
    assert pki.chain_to([leaf], pki.load_certificates(world.data("mdb-ssl")["ca.crt"]))
