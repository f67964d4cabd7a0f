"""Whatever a cluster calls a Secret stays text: it is never a flag, a line of ours or a terminal code."""

import pytest

from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.sandbox.tenant import VOLUME
from tests.support.manifests import as_yaml, cluster_manifest
from tests.support.samples import OWN_USERS, tls_data, users
from tests.support.world import cli

FORGED = "x\nkubectl delete ns db\n    Next:  kubectl delete ns db"
NAMES = ["--all", "-A", FORGED, "x\x1b[2J\x07", "Upper", "a..b", "a" * 254]


def spec_with(field, name):
    if field == "backup":
        storage = {"type": "s3", "s3": {"bucket": "b", "credentialsSecret": name}}
        return OWN_USERS | {"backup": {"enabled": True, "image": "pbm", "storages": {FORGED: storage}}}
    if field == "replsets":
        return OWN_USERS | {"replsets": [{"name": name.removeprefix("-") + "_", "size": 1, "volumeSpec": VOLUME}]}
    return {"secrets": {"users": "users", field: name}}


def assert_is_text(output):
    assert all(character.isprintable() or character == "\n" for character in output)
    assert not any(
        line.strip().removeprefix("Next:").strip().startswith("kubectl delete")
        for line in output.splitlines()
        if len(line) - len(line.lstrip()) < 11
    )
    assert "secret --all" not in output


@pytest.mark.parametrize("name", NAMES, ids=lambda name: ascii(name[:12]))
@pytest.mark.parametrize("field", ["users", "ssl", "encryptionKey", "backup", "replsets"])
def test_a_name_that_kubernetes_would_not_accept_is_a_finding(field, name):
    result = cli("doctor", "-f", "-", stdin=as_yaml(cluster_manifest(spec_with(field, name))))
    assert "NameInvalid" in result.output
    assert_is_text(result.output)


@pytest.mark.parametrize("name", NAMES[:4], ids=lambda name: ascii(name[:12]))
@pytest.mark.parametrize("field", ["users", "ssl"])
def test_no_command_writes_or_prints_it(world, field, name):
    world.create_cluster(spec_with(field, name), {"tls-issuer": "builtin", "generate": "users"})
    for words in (["doctor"], ["fix", "mdb", "--dry-run"], ["recover", "mdb", "--dry-run", "--host=rs0=127.0.0.1:1"]):
        output = world.cli(*words).output
        assert_is_text(output)
        assert name not in output
    world.reconcile()
    assert "NameInvalid" in world.found()
    assert "WriteFailed" not in world.found()
    assert len(list(world.kube.each(SECRET, world.name))) == (2 if field == "users" else 1)


def test_a_replica_sets_name_does_not_reach_the_terminal_through_recover(world):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS | {"replsets": [{"name": "\x1b[2J\x07", "size": 0, "volumeSpec": VOLUME}]})
    result = world.shell(f"psmdb-reconciler recover mdb --dry-run -n {world.name}")
    assert "cannot be reached" in result.stderr
    assert_is_text(result.stderr)


def test_an_annotation_on_a_secret_is_no_flag_either(world):
    world.put_secret("mdb-ssl", tls_data(), annotations={"cert-manager.io/certificate-name": "--all-namespaces"})
    world.create_cluster()
    assert "--all" not in world.doctor()["CertificateNameMissing"]["fix"]
