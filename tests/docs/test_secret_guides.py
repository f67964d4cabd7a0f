"""Follows the guides about late Secrets, PMM, certificates, secret managers and sites on a real API server.

The operator, its pods and PMM are stand-ins. Vault, helm and kubectl are real.
"""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.kinds import STATEFUL_SET
from psmdb_reconciler.sandbox import processes
from tests.support.chart import helm
from tests.support.guide_sections import in_namespace, section_of
from tests.support.paths import ROOT
from tests.support.pmm import ADMIN_PASSWORD, PmmStandIn
from tests.support.programs import program
from tests.support.samples import DEFAULT_USERS, INTERNAL, PMM2, PMM3, helm_users, leaf_of, users
from tests.support.services import call

NAMED_USERS = {"secrets": {"users": "mdb-users"}}
ROTATE_CA = section_of("certificates.md", "Rotate our CA")
VAULT = section_of("secret-managers.md", "Fill the users Secret from Vault")


def doctor(world):
    return world.cli("doctor", "mdb").output.replace(world.name, "db")


def test_the_gate_refuses_the_probe_and_holds_the_cluster_until_its_secret_arrives(world, operator):
    turn_on = section_of("late-secrets.md", "Turn the gate on")
    apply = section_of("late-secrets.md", "Apply the cluster")
    assert "secret/probe created" in turn_on.run(world, 1)

    turn_on.run(world)
    operator.await_gate(world.name)
    turn_on.assert_shows(turn_on.run(world, 1, exit_code=1))
    operator.reconcile(world.create_cluster(NAMED_USERS))
    world.reconcile()
    apply.assert_shows(apply.run(world))

    world.put_secret("mdb-users", users())
    operator.reconcile(world.cluster())
    assert users().items() <= world.data(INTERNAL).items()


def test_a_pmm_credential_is_copied_from_helms_secret(world, operator):
    section = section_of("pmm.md", "The credential is in another Secret")
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2))
    world.set_state("ready")
    before = world.data(DEFAULT_USERS)

    section.assert_shows(doctor(world))
    section.assert_shows(section.run(world), 1)
    assert world.data(DEFAULT_USERS) == before | {"PMM_SERVER_API_KEY": b"an-api-key"}


def test_a_pmm_token_is_minted(world, operator, tmp_path):
    (command,) = section_of("pmm.md", "There is no credential").blocks("sh")[:1]
    operator.reconcile(world.create_cluster(PMM3))
    assert "PmmCredentialMissing" in world.doctor()

    with PmmStandIn(3, tmp_path) as server:
        command = command.replace("localhost:8443", server.host).replace("pmm-ca.crt", server.ca_file)
        password = f"export PSMDB_RECONCILER_PMM_ADMIN_PASSWORD={shlex.quote(ADMIN_PASSWORD)}\n"
        result = world.shell(password + in_namespace(command, world), input="y\n")
    assert result.returncode == 0, result.stderr
    assert world.data(DEFAULT_USERS)["PMM_SERVER_TOKEN"] == b"glsa_minted"


def test_a_pmm_credential_is_copied_from_the_secret_that_is_named(world, operator):
    world.put_secret("pmm", {"PMM_SERVER_TOKEN": b"a-token"})
    operator.reconcile(world.create_cluster(PMM3))

    section_of("pmm.md", "There is no credential").run(world, 1)
    assert world.data(DEFAULT_USERS)["PMM_SERVER_TOKEN"] == b"a-token"


def test_the_cert_manager_conflict_is_cured(world, operator):
    section = section_of("certificates.md", "Cure the cert-manager conflict")
    operator.reconcile(world.create_cluster(), cert_manager=True)
    assert "CertManagerOwnerConflict" in world.doctor()

    section.assert_shows(section.run(world))
    operator.reconcile(world.cluster(), cert_manager=True)
    assert world.kube.get(STATEFUL_SET, world.name, "mdb-rs0") is not None


def test_a_new_cluster_gets_a_certificate_with_the_extra_name(new_world, operator):
    world = new_world("tls")
    metadata = section_of("certificates.md", "Issue a new cluster's certificate").manifest["metadata"]
    world.create_cluster(**metadata)

    world.cli("fix", "mdb", "--yes")
    operator.reconcile(world.cluster())
    assert "mongo.example.com" in pki.names_of(leaf_of(world.secret("mdb-ssl")))
    assert world.report().marks["TLS"] == "ok"


def finish_the_stages(world, directory):
    """From the hold after stage 1. Returns the CAs that the guide has the clients trust."""
    world.roll()
    assert "rotate-ca-hold holds it" in world.doctor()["CaRotationInProgress"]["message"]
    ROTATE_CA.run(world, 1, cwd=directory)
    ROTATE_CA.run(world, 2)
    for _ in range(2):
        world.roll()
        assert world.cli("fix", "mdb", "--yes").exit_code == 0
    assert "CaRotationInProgress" not in world.doctor()
    return pki.load_certificates((directory / "ca.crt").read_bytes())


def test_our_ca_is_rotated_with_nothing_installed(world, operator, tmp_path):
    world.create_cluster(asks={"tls-issuer": "builtin"})
    world.cli("fix", "mdb", "--yes")
    operator.reconcile(world.cluster())
    world.roll()

    ROTATE_CA.assert_shows(ROTATE_CA.run(world))
    _, new = finish_the_stages(world, tmp_path)
    assert pki.load_certificates(world.data("mdb-ssl")["ca.crt"]) == [new]


def test_the_issuer_is_changed_and_the_certificates_are_handed_back(world, operator, tmp_path):
    operator.reconcile(world.create_cluster())
    world.roll()

    section_of("certificates.md", "Change the issuer").run(world)
    _, new = finish_the_stages(world, tmp_path)
    assert world.secret("mdb-ssl").made_by_us is True
    assert pki.load_certificates(world.data("mdb-ssl")["ca.crt"]) == [new]

    hand_back = section_of("certificates.md", "Hand the certificates back to the operator")
    hand_back.run(world, 0)
    hand_back.run(world, 1)
    operator.reconcile(world.cluster())
    assert world.cluster().controls(world.secret("mdb-ssl").raw)
    assert world.cluster().paused is False
    assert "SettingIgnored" not in world.doctor()


def rendered_by(block):
    """The manifests for the flags of the block's `helm upgrade`."""
    flags = shlex.split(block.partition("--reuse-values")[2].replace("\\\n", ""))
    result = helm("template", "psmdb-reconciler", ROOT / "infra" / "chart", "-n", "psmdb-reconciler", *flags)
    assert result.returncode == 0, result.stderr
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in yaml.safe_load_all(result.stdout) if obj}


def test_the_vault_policy_and_the_allowed_path_fill_the_users_secret(new_world, operator, vault, tmp_path, monkeypatch):
    world = new_world("users")
    (tmp_path / "users.json").write_text(json.dumps({key: value.decode() for key, value in users().items()}))
    setup = f"export PATH={Path(program('vault')).parent}:$PATH VAULT_ADDR={vault.url}; vault auth enable kubernetes"
    VAULT.run(world, before=setup, cwd=tmp_path)
    root = {"X-Vault-Token": "root"}
    role = call(vault, "GET", "/v1/auth/kubernetes/role/psmdb-reconciler", headers=root).json()["data"]
    # A token with the role's policies stands in for the pod's login.
    made = call(vault, "POST", "/v1/auth/token/create", json={"policies": role["token_policies"]}, headers=root)
    monkeypatch.setenv("VAULT_TOKEN", made.json()["auth"]["client_token"])

    pod = rendered_by(VAULT.blocks("sh")[1])["Deployment", "psmdb-reconciler"]["spec"]["template"]["spec"]
    assert [pod["serviceAccountName"]] == role["bound_service_account_names"]
    variables = {variable["name"]: variable.get("value") for variable in pod["containers"][0]["env"]}
    allowed = (variables["PSMDB_RECONCILER_ALLOW_STORE_PATH"],)

    world.create_cluster(NAMED_USERS, **yaml.safe_load(in_namespace(VAULT.blocks("yaml")[0], world))["metadata"])
    world.reconcile(poll=True, probes=("store",), allowed_store_paths=allowed, vault_address=vault.url)
    operator.reconcile(world.cluster())
    assert world.data("mdb-users") == users()
    VAULT.assert_shows(doctor(world))


def test_the_webhook_receiver_has_the_service_and_the_key_that_the_guide_names():
    (block,) = section_of("secret-managers.md", "Make External Secrets refresh at once").blocks("sh")
    manifests = rendered_by(block)

    assert manifests["Service", "psmdb-reconciler-webhooks"]["spec"]["ports"][0]["port"] == 80
    (container,) = manifests["Deployment", "psmdb-reconciler-webhooks"]["spec"]["template"]["spec"]["containers"]
    (doppler,) = (entry["valueFrom"]["secretKeyRef"] for entry in container["env"] if "DOPPLER" in entry["name"])
    assert f"secret generic {doppler['name']} " in block
    assert f"--from-file={doppler['key']}=" in block


@pytest.fixture
def two_contexts(plane, tmp_path):
    """Both lead to the same API server, where each site is a namespace."""
    config = json.loads(plane.kubeconfig.read_text())
    config["contexts"] += [config["contexts"][0] | {"name": name} for name in ("main", "other")]
    (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
    return path


def test_another_site_accepts_the_copies_and_their_updates(new_world, operator, two_contexts):
    section = section_of("sites.md", "Set up another site")
    main, other = new_world(), new_world("users", "tls")
    operator.reconcile(main.create_cluster(NAMED_USERS))
    reading, writing = section.blocks("sh")[0].split("--context other")
    jq = Path(processes.program("jq", ("jq",))).parent
    copy = f"export KUBECONFIG={two_contexts} PATH=$PATH:{jq}\n"
    copy += f"{in_namespace(reading, main)}--context other{in_namespace(writing, other)}"

    section.assert_shows(other.shell(copy).stdout)
    operator.reconcile(other.create_cluster(NAMED_USERS | {"unmanaged": True, "updateStrategy": "OnDelete"}))
    assert other.data("mdb-ssl") == main.data("mdb-ssl")
    assert other.secret("mdb-ssl").controller == {}
    assert "NotFromMainSite" not in other.doctor()

    main.put_secret("mdb-users", users("second"))
    assert other.shell(copy.replace(" create ", " replace ")).returncode == 0
    assert other.data("mdb-users") == users("second")
