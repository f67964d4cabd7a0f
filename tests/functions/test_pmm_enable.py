import pytest

from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.samples import DEFAULT_USERS, OWN_USERS, PMM2, PMM3, external_secret, helm_users, mongodb_keys, users

KEY = {"PMM_SERVER_API_KEY": b"an-api-key"}
TOKEN = {"PMM_SERVER_TOKEN": b"glsa_token"}
ASKED = {"pmm-secret": "pmm"}


def test_the_helm_failure_is_reported_in_manual_and_cured_in_auto(world, operator):
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2))
    world.set_state("ready")
    before = world.secrets()
    world.reconcile()
    assert world.secrets() == before
    assert {"PmmCredentialInOtherSecret", "UnusedUsersSecret"} <= world.found().keys()

    world.reconcile(default_mode="auto")
    assert world.secrets() == before | {DEFAULT_USERS: before[DEFAULT_USERS] | KEY}
    assert "PmmCredentialPending" in world.found()

    operator.reconcile(world.cluster())
    world.reconcile()
    assert world.status("pmm-enable") == "Ready"
    assert all(mongodb_keys(data) == mongodb_keys(before[name]) for name, data in world.secrets().items())


@pytest.mark.parametrize(
    ("spec", "newer"), [(PMM2, {"PMM_SERVER_API_KEY": b"a-newer-key"}), (PMM3, TOKEN)], ids=["new key", "move to PMM 3"]
)
def test_a_charts_secret_with_no_password_is_never_offered_as_the_users_secret(world, operator, spec, newer):
    world.put_secret("mdb-secrets", KEY)
    operator.reconcile(world.create_cluster(PMM2))
    world.set_state("ready")
    assert {"PmmCredentialInOtherSecret", "UnusedUsersSecret"} & world.doctor().keys() == {"PmmCredentialInOtherSecret"}
    world.reconcile(default_mode="auto")
    operator.reconcile(world.cluster())
    assert "UnusedUsersSecret" not in world.doctor()

    before = world.data(DEFAULT_USERS)
    world.patch_spec(spec)
    world.put_secret("mdb-secrets", KEY | newer)
    world.reconcile(default_mode="auto")
    assert world.data(DEFAULT_USERS) == before
    advised = world.doctor()["UnusedUsersSecret"]
    assert "patch" not in advised
    assert world.shell(advised["fix"].splitlines()[-1]).returncode == 0
    world.reconcile()
    assert world.data(DEFAULT_USERS) == before | newer
    assert "UnusedUsersSecret" not in world.doctor()


@pytest.mark.parametrize(
    ("spec", "in_use", "in_charts_secret", "expected"),
    [
        (PMM3, KEY, TOKEN, {"PmmVersionMismatch", "UnusedUsersSecret"}),
        (PMM3, {"PMM_SERVER_TOKEN": b"glsa_old\n"}, TOKEN, {"PmmCredentialInvalid", "UnusedUsersSecret"}),
        (PMM3, TOKEN, {"PMM_SERVER_TOKEN": b"glsa_new\n"}, set()),
        (PMM2, KEY, {"PMM_SERVER_USER": b"admin", "PMM_SERVER_PASSWORD": b"the-key-wins"}, set()),
        (PMM3, TOKEN, users("helm") | {"PMM_SERVER_TOKEN": b"glsa_new"}, set()),
    ],
    ids=[
        "wrong version in use",
        "malformed in use",
        "malformed in the chart's",
        "a copy would not be used",
        "beside passwords",
    ],
)
def test_a_second_credential_hides_no_fault_and_is_offered_only_if_usable(
    world, spec, in_use, in_charts_secret, expected
):
    world.put_secret("users", users() | in_use)
    world.put_secret("mdb-secrets", in_charts_secret)
    world.create_cluster(OWN_USERS | spec)
    world.reconcile()
    found = {finding["code"] for finding in world.state("pmm-enable")["findings"]}
    assert found - {"PmmCredentialPending"} == expected


def test_the_charts_credential_is_not_offered_once_pmm_secret_names_another(world):
    world.put_secret("users", users() | TOKEN)
    world.put_secret("pmm", TOKEN)
    world.put_secret("mdb-secrets", {"PMM_SERVER_TOKEN": b"glsa_other"})
    world.create_cluster(OWN_USERS | PMM3, ASKED)
    assert "UnusedUsersSecret" not in world.doctor()


@pytest.mark.parametrize(
    ("spec", "source", "copied"),
    [
        (PMM2, KEY | TOKEN | users("other"), KEY),
        (PMM2, login := {"PMM_SERVER_USER": b"admin", "PMM_SERVER_PASSWORD": b"p w"}, login),
        (PMM3, KEY | TOKEN, TOKEN),
        (PMM2 | {"crVersion": "1.22.0"}, KEY | TOKEN, KEY),
    ],
)
def test_pmm_secret_copies_only_the_keys_that_suit_the_client(world, spec, source, copied):
    world.put_secret("users", users())
    world.put_secret("pmm", source)
    world.create_cluster(OWN_USERS | spec, ASKED)
    world.reconcile()
    assert world.data("users") == users() | copied


@pytest.mark.parametrize(
    ("spec", "source", "code"),
    [
        (PMM2, None, "PmmCredentialMissing"),
        (PMM2, {"api_key": b"k"}, "PmmCredentialMissing"),
        (PMM2, {"PMM_SERVER_API_KEY": b""}, "PmmCredentialInvalid"),
        (PMM2, {"PMM_SERVER_API_KEY": b'"quoted"'}, "PmmCredentialInvalid"),
        (PMM2, {"PMM_SERVER_API_KEY": b"key\n"}, "PmmCredentialInvalid"),
        (PMM2, {"PMM_SERVER_USER": b"admin"}, "PmmCredentialInvalid"),
        (PMM3 | {"crVersion": "1.19.1"}, TOKEN, "PmmVersionMismatch"),
        (PMM2 | {"crVersion": "1.22.0"}, TOKEN, "PmmVersionMismatch"),
        (PMM2, TOKEN, "PmmVersionMismatch"),
        (PMM3, KEY, "PmmVersionMismatch"),
    ],
)
def test_a_bad_credential_is_named_wherever_it_lies_and_is_not_copied(world, spec, source, code):
    world.put_secret("users", users())
    if source:
        world.put_secret("pmm", source)
    world.create_cluster(OWN_USERS | spec, ASKED)
    world.reconcile()
    assert [finding["code"] for finding in world.state("pmm-enable")["findings"]] == [code]
    assert world.data("users") == users()

    world.annotate({"pmm-secret": None})
    world.put_secret("users", source or {})
    world.reconcile()
    assert [finding["code"] for finding in world.state("pmm-enable")["findings"]] == [code]


def test_the_binary_and_not_crversion_settles_pmm3(world):
    world.put_secret("users", users(**TOKEN))
    world.create_cluster(OWN_USERS | PMM3 | {"crVersion": "1.20.1"})
    assert "PmmVersionMismatch" in world.doctor()
    assert "PmmVersionMismatch" not in world.doctor("--operator-version", "1.21.2")


def test_no_placeholder_users_secret_is_made(world):
    world.put_secret("pmm", KEY)
    world.create_cluster(OWN_USERS | PMM2, ASKED)
    world.reconcile()
    assert world.secret("users") is None
    assert world.status("pmm-enable") == "Waiting"


def test_a_secret_that_external_secrets_owns_gets_a_patch_and_no_write(world):
    world.create(EXTERNAL_SECRET, "supply", external_secret())
    world.put_secret("users", users())
    world.put_secret("pmm", KEY)
    world.create_cluster(OWN_USERS | PMM2, ASKED)
    world.reconcile()
    assert world.data("users") == users()
    assert "secretKey: PMM_SERVER_API_KEY" in world.doctor()["SecretOwnedElsewhere"]["patch"]


def test_nothing_is_written_during_a_rotation(world, operator):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS | PMM2, ASKED))
    world.set_state("ready")
    world.put_secret("users", users("new"))
    world.put_secret("pmm", KEY)
    world.reconcile()
    assert world.data("users") == users("new")
    assert "WriteDeferred" in world.found()

    operator.reconcile(world.cluster())
    world.reconcile()
    assert world.data("users") == users("new") | KEY


def test_a_shared_secret_is_written_only_when_asked(world):
    world.put_secret(DEFAULT_USERS, users())
    world.put_secret("mdb-secrets", helm_users())
    world.create_cluster(name="other")
    world.create_cluster(PMM2, {"mode": "auto"})
    world.reconcile()
    assert world.data(DEFAULT_USERS) == users()
    assert "other" in world.found()["SharedUsersSecret"]

    world.annotate({"pmm-secret": "mdb-secrets"})
    world.reconcile()
    assert world.data(DEFAULT_USERS) == users() | KEY


def test_a_secret_that_spec_vault_fills_is_not_written(world):
    world.put_secret("users", users())
    world.put_secret("pmm", KEY)
    world.create_cluster(OWN_USERS | PMM2 | {"vault": {"endpointURL": "http://127.0.0.1:1"}}, ASKED)
    world.reconcile()
    assert world.data("users") == users()
    assert "spec.vault" in world.found()["SecretOwnedElsewhere"]
