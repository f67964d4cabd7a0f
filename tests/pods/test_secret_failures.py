"""The late Secret and the PMM credential, each through to a database that takes a write."""

from tests.support.node.user import SMALL, replica_set
from tests.support.samples import DEFAULT_USERS, INTERNAL, OWN_USERS, PMM2, helm_users, mongodb_keys, users

ONE_MEMBER = SMALL | {"replsets": [replica_set()]}


def test_behind_the_gate_the_database_gets_the_late_secrets_passwords(new_namespace):
    db = new_namespace("users")
    with db.functions_running():
        db.create_cluster(ONE_MEMBER | OWN_USERS)
        db.wait(lambda: "is waiting for Secret users" in db.message())
        db.wait(lambda: db.state("secret-wait").get("status") == "Waiting")
        assert db.secret("users") is None
        assert db.pods() == {}

        db.put_secret("users", users())
        db.wait(db.all_ready)
    assert db.takes_a_write(users())
    assert db.command("doctor", "mdb", "--login").returncode == 0


def test_the_pmm_credential_in_helms_unused_secret_reaches_the_sidecar(new_namespace):
    db = new_namespace()
    db.put_secret("mdb-secrets", helm_users())
    db.create_cluster(ONE_MEMBER | {"pmm": PMM2["pmm"] | {"serverHost": "127.0.0.1:1"}})
    db.wait(lambda: db.cluster().ready)
    logins = mongodb_keys(db.data(DEFAULT_USERS))
    assert db.restarts("pmm-client") == {}
    assert "PmmCredentialInOtherSecret" in db.doctor()

    def sidecars_key():
        return db.exec("mdb-rs0-0", "pmm-client", "printenv", "PMM_AGENT_SERVER_PASSWORD").stdout.strip()

    result = db.command("fix", "mdb", "--yes")
    assert result.returncode == 0, result.stdout + result.stderr
    db.wait(lambda: db.restarts("pmm-client"))
    assert db.wait(sidecars_key).encode() == helm_users()["PMM_SERVER_API_KEY"]
    db.wait(lambda: db.cluster().ready)
    assert logins.items() <= db.data(INTERNAL).items()
    assert db.takes_a_write(logins)
    assert not any(code.startswith("Pmm") for code in db.doctor())
