"""The real operator managing a real mongod. Only the kubelet is a stand-in."""

import pytest

from psmdb_reconciler.psmdb.kinds import SECRET
from tests.support.mongodb import AWKWARD, all_work, replica_set_spec
from tests.support.real_operator import containers, report_pods_ready
from tests.support.replica_set import LocalReplicaSet
from tests.support.samples import DEFAULT_USERS, INTERNAL, PMM2, helm_users, mongodb_keys, tls_data, users
from tests.support.waiting import eventually


@pytest.fixture
def mongodb(world, tmp_path):
    world.put_secret("mdb-ssl", ssl := tls_data())
    with LocalReplicaSet(tmp_path, "rs0", 1, ssl) as replica_set:
        yield replica_set


def wait(world, look):
    return eventually(lambda: report_pods_ready(world) or look(), patience=180)


def bring_up(world, mongodb, spec=None):
    unsafe = {"unsafeFlags": {"replsetSize": True}, "updateStrategy": "RollingUpdate"}
    world.create_cluster({"replsets": [replica_set_spec(mongodb)], **unsafe, **(spec or {})})
    # In a pod, the operator would create these itself.
    mongodb.set_users(eventually(lambda: world.data(INTERNAL)))
    wait(world, lambda: world.cluster().ready)


@pytest.mark.parametrize("cure", ["run", "fix"])
def test_the_pmm_failure_and_its_cure(rig, world, mongodb, install, cure):
    world.put_secret("mdb-secrets", helm_users())
    bring_up(world, mongodb, PMM2)
    complaints = [line for line in rig.operator.log.read_text().splitlines() if world.name in line and "PMM" in line]
    assert any("out of sync" in line or "missing the required PMM credentials" in line for line in complaints)
    assert containers(world) == ["mongod"]
    before = {name: mongodb_keys(data) for name, data in world.secrets().items()}
    if cure == "run":
        install(world, "--default-mode=auto")
    else:
        assert world.cli("fix", "mdb", "--yes").exit_code == 0
    wait(world, lambda: "pmm-client" in containers(world))
    assert {name: mongodb_keys(world.data(name)) for name in before} == before
    assert all_work(mongodb, world.data(INTERNAL))


def test_after_both_secrets_were_lost_the_deadlock_is_broken_and_the_operator_rotates_again(world, mongodb, install):
    world.put_secret(DEFAULT_USERS, users())
    bring_up(world, mongodb)
    world.delete(SECRET, DEFAULT_USERS, INTERNAL)
    generated = mongodb_keys(eventually(lambda: world.data(DEFAULT_USERS)))
    wait(world, lambda: generated.items() <= (world.data(INTERNAL) or {}).items())
    # A pass that falls between the two deletions rotates MongoDB to the generated passwords.
    mongodb.set_users(users())
    wait(world, lambda: not world.cluster().ready)
    world.put_secret(DEFAULT_USERS, users())
    assert {"RotationStalled", "LoginRejected"} <= world.doctor("--login", "--host", f"rs0={mongodb.hosts[0]}").keys()

    install(world, "--default-mode=auto", "--probes=login")
    wait(world, lambda: world.cluster().ready)
    assert all_work(mongodb, world.data(INTERNAL))

    rotated = users(MONGODB_CLUSTER_ADMIN_PASSWORD=AWKWARD.encode(), MONGODB_USER_ADMIN_PASSWORD=b"rotated")
    world.put_secret(DEFAULT_USERS, rotated)
    wait(world, lambda: rotated.items() <= world.data(INTERNAL).items())
    assert all_work(mongodb, rotated)
    wait(world, lambda: world.cluster().ready and world.status("internal-sync") == "Ready")


def test_after_a_restore_with_other_passwords_recover_makes_the_cluster_ready(world, mongodb):
    world.put_secret(DEFAULT_USERS, users())
    bring_up(world, mongodb)
    mongodb.set_users(users("source"))
    wait(world, lambda: not world.cluster().ready)
    result = world.cli("recover", "mdb", "--with-member-certificate", "--yes", "--host", f"rs0={mongodb.hosts[0]}")
    assert result.exit_code == 0, result.output
    wait(world, lambda: world.cluster().ready)
    assert all_work(mongodb, users())
