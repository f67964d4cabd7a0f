"""An application beside the certificates that the operator makes for itself, and what their deletion does to it."""

from psmdb_reconciler.psmdb.kinds import SECRET
from tests.pods.test_applications import ASKS, PAIRED, mongosh_writes, said
from tests.support.applications import BINDING
from tests.support.node import applications
from tests.support.node.applications import NEVER_RELOADING, REREADING, outcomes, restart
from tests.support.node.user import SMALL, replica_set
from tests.support.samples import users


def test_the_secret_works_and_a_swapped_ca_names_the_workload_that_it_cuts_off(new_namespace):
    db = new_namespace("users")
    db.put_secret("users", users())
    with db.functions_running():
        db.create_cluster(SMALL | PAIRED | {"replsets": [replica_set()], "tls": {"mode": "requireTLS"}}, ASKS)
        db.wait(lambda: db.all_ready() and db.data(BINDING))
        applications.deploy(db, (REREADING, NEVER_RELOADING))
        assert mongosh_writes(db, "shell") is True

        db.kube.delete(SECRET, db.name, "mdb-ssl")
        db.wait(lambda: outcomes(db, NEVER_RELOADING)["certificate"])
        db.wait(lambda: db.cluster().ready and REREADING not in said(db, "internal-sync", "CaChanged"))
        found = db.doctor("--login")["CaChanged"]
        assert NEVER_RELOADING in found
        assert "Secret mdb-ssl has had another CA" in found
        assert db.command("wait", "mdb", "--timeout=5s").returncode != 0

        restart(db, NEVER_RELOADING)
        db.wait(lambda: not said(db, "internal-sync", "CaChanged"))
        # Nothing gave it time to get the new CA, but it comes back with no restart.
        served = len(outcomes(db, REREADING)["ok"])
        db.wait(lambda: len(outcomes(db, REREADING)["ok"]) > served)
        print({name: len(outcomes(db, name)["certificate"]) for name in (REREADING, NEVER_RELOADING)})
