import click
import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.psmdb.kinds import CLUSTER, STATEFUL_SET
from tests.support.samples import DEFAULT_USERS, OWN_USERS, leaf_of, mongodb_keys, users


@pytest.mark.parametrize("state", ["ready", "initializing"])
def test_fix_alone_cures_the_pmm_failure(pmm_failure, operator, state):
    world = pmm_failure
    world.set_state(state)
    before = {name: mongodb_keys(data) for name, data in world.secrets().items()}
    assert world.cli("fix", "mdb", "--yes").exit_code == 0
    operator.reconcile(world.cluster())
    pod = world.kube.get(STATEFUL_SET, world.name, "mdb-rs0")["spec"]["template"]["spec"]
    assert [container["name"] for container in pod["containers"]] == ["mongod", "pmm-client"]
    assert {name: mongodb_keys(data) for name, data in world.secrets().items()} == before
    assert world.cli("doctor").exit_code == 0


def test_fix_alone_cures_the_tls_failure_and_says_who_renews(world, operator):
    operator.reconcile(world.create_cluster(), cert_manager=True)
    result = world.cli("fix", "mdb", "--yes")
    assert result.exit_code == 0
    assert "The operator will NOT renew" in result.output
    assert len(pki.names_of(leaf_of(world.secret("mdb-ssl")))) == 26
    assert world.cluster().annotation("woken-at")
    operator.reconcile(world.cluster(), cert_manager=True)
    assert world.cluster().state == "initializing"
    assert "nothing that fix can repair" in world.cli("fix", "mdb", "--yes").output


@pytest.mark.parametrize(
    ("flags", "answer", "exit_code"), [(["--dry-run", "--yes"], "", 0), ([], "n\n", 1), ([], "", 1)]
)
def test_the_plan_is_shown_and_nothing_is_written_without_a_yes(pmm_failure, proxy, flags, answer, exit_code):
    result = pmm_failure.cli("fix", "mdb", *flags, stdin=answer, kubeconfig=proxy.kubeconfig)
    assert result.exit_code == exit_code
    assert proxy.writes == []
    assert all(word in result.output for word in (DEFAULT_USERS, "PMM_SERVER_API_KEY", "Restarts:", "Undo:"))
    assert "an-api-key" not in result.output


def test_the_undo_command_works_as_it_is_printed(pmm_failure):
    pmm_failure.set_state("ready")
    before = pmm_failure.secrets()
    output = pmm_failure.cli("fix", "mdb", "--yes").output
    assert pmm_failure.secrets() != before
    pmm_failure.shell(output.partition("Undo:")[2].partition("\n\n")[0], check=True)
    assert pmm_failure.secrets() == before


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda world: world.put_secret("mdb-secrets", {"PMM_SERVER_API_KEY": b"another"}),
        lambda world: world.put_secret(DEFAULT_USERS, {"note": b"x"}),
        lambda world: world.patch_spec({"pause": True}),
    ],
)
def test_a_plan_gone_stale_is_refused(pmm_failure, proxy, monkeypatch, meanwhile):
    monkeypatch.setattr(click, "confirm", lambda *_, **__: meanwhile(pmm_failure))
    result = pmm_failure.cli("fix", "mdb", kubeconfig=proxy.kubeconfig)
    assert result.exit_code == 2
    assert proxy.writes == []
    assert "changed after the plan was made" in result.stderr


def test_what_needs_a_person_is_listed(world):
    world.put_secret("users", users(MONGODB_BACKUP_PASSWORD=b"pw\n"))
    world.create_cluster(OWN_USERS)
    result = world.cli("fix", "mdb", "--yes")
    assert result.exit_code == 1
    assert "SecretValueInvalid" in result.output.partition("Left to you")[2]


def test_so_is_what_could_not_be_read(world, operator, proxy):
    world.put_secret("users", users())
    operator.reconcile(world.create_cluster(OWN_USERS))
    world.set_state("ready")
    proxy.forbid("persistentvolumeclaims")
    assert "ReadFailed" in world.cli("fix", "mdb", "--yes", kubeconfig=proxy.kubeconfig).output


def test_a_disabled_or_terminating_cluster_is_left_alone(world):
    world.create_cluster(asks={"mode": "disabled"})
    world.create_cluster(name="going", finalizers=["example.test/hold"])
    world.delete(CLUSTER, "going")
    assert "mode=disabled" in world.cli("fix", "mdb", "--yes").stderr
    assert "is being deleted" in world.cli("fix", "going", "--yes").stderr


def test_killed_after_its_last_write_it_wakes_the_operator_on_a_second_run(world, operator, proxy):
    operator.reconcile(world.create_cluster(), cert_manager=True)
    proxy.intercept = lambda method, path: (500, {}) if method == "PATCH" and CLUSTER.plural in path else None
    assert world.cli("fix", "mdb", "--yes", kubeconfig=proxy.kubeconfig).exit_code == 2
    assert world.secret("mdb-ssl")
    assert [world.cli("fix", "mdb", *flags).exit_code for flags in ([], ["--dry-run", "--yes"])] == [0, 0]
    assert not world.cluster().annotation("woken-at")
    assert world.cli("fix", "mdb", "--yes").exit_code == 0
    assert world.cluster().annotation("woken-at")
