"""Our own chart, installed by helm, with its Deployment run as a pod."""

from psmdb_reconciler.psmdb.kinds import POLICY, POLICY_BINDING
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.psmdb.users import USER_ADMIN
from tests.support.chart import CHART, helm
from tests.support.node.user import SMALL, replica_set
from tests.support.samples import OWN_USERS, users

CONTAINER = "psmdb-reconciler"


def test_the_charts_pod_serves_a_cluster_with_its_own_account_user_and_read_only_root(rig, new_namespace):
    db = new_namespace("users", "tls")
    # The chart brings its own gate.
    for kind in (POLICY_BINDING, POLICY):
        for obj in db.kube.each(kind, None):
            db.kube.delete(kind, None, name_of(obj))
    where = ["-n", db.name, f"--kubeconfig={rig.plane.kubeconfig}"]
    installed = helm("install", "psmdb-reconciler", CHART, *where, "--wait=legacy", values={})
    assert installed.returncode == 0, installed.stderr
    (pod,) = db.pods()
    assert db.exec(pod, CONTAINER, "id", "-u").stdout == "65532\n"
    assert "Read-only file system" in db.exec(pod, CONTAINER, "touch", "/tmp/file").stderr

    db.create_cluster(SMALL | OWN_USERS | {"replsets": [replica_set()]}, {"tls-issuer": "builtin"})
    db.wait(lambda: "is waiting for Secret users" in db.message())
    db.wait(lambda: db.state("secret-wait").get("status") == "Waiting")
    db.put_secret("users", users())
    db.wait(db.all_ready)
    assert db.secret("mdb-ssl").made_by_us
    assert db.takes_a_write(users())

    # Only a login from inside the pod can find this.
    with db.client(users(), USER_ADMIN) as client:
        client.admin.command("updateUser", "clusterAdmin", pwd="known to nobody")
    db.wait(lambda: "LoginRejected" in db.codes())
    assert db.restarts(CONTAINER) == {pod: 0}
