"""The real operator beside the real cert-manager, without owner references."""

from tests.support.real_operator import containers
from tests.support.samples import OWN_USERS, users
from tests.support.waiting import eventually

CERT_MANAGER_FLAGS = []


def test_in_an_ungated_namespace_the_operators_own_path_is_left_working(world, install):
    install(world, "--default-mode=auto")
    world.create_cluster()
    eventually(lambda: containers(world) and world.status("tls") == "Ready")
    for name in ("mdb-ssl", "mdb-ssl-internal"):
        assert world.secret(name).annotations["cert-manager.io/issuer-name"] == "mdb-psmdb-issuer"
    assert world.secret("mdb-reconciler-ca") is None


def test_an_unmanaged_site_whose_ca_cert_manager_made_here_is_blocked(world):
    world.put_secret("users", users())
    world.create_cluster(OWN_USERS | {"unmanaged": True, "updateStrategy": "RollingUpdate"})
    eventually(lambda: containers(world))
    assert "NotFromMainSite" in world.doctor()
