from contextlib import ExitStack
from datetime import timedelta

import pytest

from tests.support.pmm import ADMIN_PASSWORD, PmmStandIn
from tests.support.samples import INTERNAL, OWN_USERS, PMM2, PMM3, users

KEY, TOKEN = "PMM_SERVER_API_KEY", "PMM_SERVER_TOKEN"
LOGIN = {"PMM_SERVER_USER": b"admin", "PMM_SERVER_PASSWORD": ADMIN_PASSWORD.encode()}


@pytest.fixture
def monitored(world, operator, tmp_path):
    with ExitStack() as stack:

        def make(spec, major, credential):
            server = stack.enter_context(PmmStandIn(major, tmp_path))
            world.put_secret("users", users() | credential)
            pointed = spec | {"pmm": spec["pmm"] | {"serverHost": server.host}}
            operator.reconcile(world.create_cluster(OWN_USERS | pointed))
            return server

        yield make


def probe(world, server, **more):
    world.reconcile(probes=("pmm",), pmm_ca_file=server.ca_file, **more)
    return " ".join(f"{finding['code']} {finding['message']}" for finding in world.state("pmm-enable")["findings"])


@pytest.mark.parametrize(("spec", "major", "key"), [(PMM2, 2, KEY), (PMM3, 3, TOKEN)])
def test_the_credential_and_its_role_are_checked_when_it_changes(world, operator, monitored, spec, major, key):
    server = monitored(spec, major, {key: b"revoked"})
    world.set_state("ready")
    assert "PmmCredentialRejected" in probe(world, server)
    world.put_secret("users", {key: b"viewer-key"})
    assert "lacks the Admin role" in probe(world, server)
    world.put_secret("users", {key: b"admin-key"})
    operator.reconcile(world.cluster())
    assert probe(world, server) == ""
    server.requests.clear()
    assert probe(world, server, poll=True) == ""
    assert server.requests == []


def test_a_pmm2_login_works(world, monitored):
    server = monitored(PMM2, 2, LOGIN)
    assert probe(world, server) == ""
    assert len(server.requests) == 4


def test_a_server_of_the_other_version(world, monitored):
    assert "PmmVersionMismatch" in probe(world, monitored(PMM2, 3, {KEY: b"admin-key"}))


def test_a_fault_of_the_server_is_unknown_until_it_passes(world, monitored):
    server = monitored(PMM3, 3, {TOKEN: b"admin-key"})
    server.grafana_down = True
    assert "PmmUnverified" in probe(world, server)
    server.grafana_down = False
    assert probe(world, server, poll=True) == ""


def test_nothing_is_sent_to_an_unverified_server_unless_a_setting_says_so(world, monitored):
    server = monitored(PMM3, 3, {TOKEN: b"admin-key"})
    world.reconcile(probes=("pmm",))
    assert world.status("pmm-enable") == "Unknown"
    assert server.requests == []
    world.reconcile(probes=("pmm",), pmm_insecure_tls=True, poll=True)
    assert world.status("pmm-enable") == "Ready"


def mint(world, server, *flags, password=ADMIN_PASSWORD, **options):
    flags = ["--mint-pmm-token", "--pmm-ca-file", server.ca_file, "--yes", *flags]
    return world.cli("fix", "mdb", *flags, stdin=f"{password}\n", **options)


def test_fix_mints_a_token_and_the_functions_never_do(world, monitored):
    server = monitored(PMM3, 3, {})
    assert "PmmCredentialMissing" in probe(world, server, default_mode="auto")
    assert mint(world, server, "--dry-run").exit_code == 0
    assert server.requests == []
    result = mint(world, server)
    assert result.exit_code == 0
    assert world.data("users")[TOKEN] == world.data(INTERNAL)[TOKEN] == b"glsa_minted"
    assert probe(world, server) == ""
    assert not any(secret in result.output for secret in ("glsa_minted", ADMIN_PASSWORD))


def test_a_wrong_admin_password_changes_nothing(world, monitored):
    result = mint(world, monitored(PMM3, 3, {}), password="wrong")
    assert result.exit_code == 2
    assert world.data("users") == users()
    assert "refused the admin login" in result.stderr


def test_a_token_that_cannot_be_stored_is_withdrawn(world, monitored, proxy):
    server = monitored(PMM3, 3, {})
    proxy.intercept = lambda method, path: (403, {}) if method == "PATCH" else None
    assert mint(world, server, kubeconfig=proxy.kubeconfig).exit_code == 2
    assert server.requests[-1][0] == "DELETE"
    assert server.accounts == {}


def test_a_revoked_token_is_found_at_the_next_recheck_and_plain_doctor_passes_it_on(world, monitored):
    server = monitored(PMM3, 3, {TOKEN: b"admin-key"})
    world.set_state("ready")
    assert probe(world, server) == ""
    server.revoke("admin-key")
    assert "PmmCredentialRejected" in probe(world, server, poll=True, later=timedelta(seconds=900))
    report = world.report()
    assert report.code == 1
    assert report.marks["PMM"] == "BROKEN"
    assert "Recorded by pmm-enable" in report.found["PmmCredentialRejected"]["message"]


def test_a_credential_that_pmm_was_not_asked_about_is_not_ok(world, monitored):
    server = monitored(PMM3, 3, {TOKEN: b"revoked"})
    assert world.report().marks["PMM"] == "?"
    assert server.requests == []
