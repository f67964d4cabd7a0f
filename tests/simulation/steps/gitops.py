"""What GitOps tools do, and the changes that people commit."""

from contextlib import suppress

from tests.simulation.first_day import commit_secret, own_certificate
from tests.simulation.steps.registry import always, step
from tests.simulation.world.api import CLAIMS, CLUSTERS, Refused, name_of
from tests.simulation.world.names import CLUSTER, INTERNAL, KEY, SSL, SSL_INTERNAL, STORAGE, USERS, passwords_in


def _secrets_in_git(tenant):
    return [name for plural, name in tenant.repository.manifests if plural == "secrets" and name != STORAGE]


@step(when=always, weight=3)
def apply(simulation, tenant):
    """It also puts back what was deleted, and the values that Git has."""
    tenant.repository.apply_all()


@step(weight=2)
def replace(simulation, tenant):
    """It erases every annotation that Git lacks."""
    tenant.repository.replace(CLUSTERS, CLUSTER)


@step(when=lambda simulation, tenant: tenant.repository.history)
def revert(simulation, tenant):
    tenant.repository.revert()


@step("keys", "passwords", when=lambda simulation, tenant: _secrets_in_git(tenant), which=(0, 1, 2))
def prune(simulation, tenant, which):
    names = _secrets_in_git(tenant)
    name = names[which % len(names)]
    tenant.lost.setdefault(name, tenant.site.get("secrets", name))
    tenant.repository.prune("secrets", name)


@step()
def pause(simulation, tenant):
    tenant.edit_spec({"pause": True})


@step(when=lambda simulation, tenant: tenant.site.spec("pause"), weight=4)
def resume(simulation, tenant):
    tenant.edit_spec({"pause": None})


@step(
    "keys",
    "rotation",
    "passwords",
    with_it=("nothing", "nothing", "volumes", "finalizer"),
    again=(True, True, True, False),
)
def delete_cluster(simulation, tenant, with_it, again):
    """The finalizer delete-psmdb-pvc deletes the volumes, the passwords and the key."""
    api, site = simulation.world.api, tenant.site
    api.delete(CLUSTERS, site.namespace, CLUSTER, "kubectl")
    api.collect_garbage()
    if with_it != "nothing":
        for claim in site.list(CLAIMS):
            api.delete(CLAIMS, site.namespace, name_of(claim), "kubectl")
        tenant.forget_the_database()
    deleted_with_it = (USERS, INTERNAL, KEY) if with_it == "finalizer" else ()
    for name in deleted_with_it:
        with suppress(Refused):
            api.delete("secrets", site.namespace, name, "kubectl")
    api.collect_garbage()
    if again:
        simulation.world.clock.advance(1)
        tenant.repository.apply_all()
        if tenant.all_replaced & passwords_in(site.data(USERS)):
            # The new cluster starts with the old passwords, which are as old as they were, so rotate-every is due.
            tenant.all_rotated_at = None


@step("passwords", understood=(True, True, False))
def use_member_groups(simulation, tenant, understood):
    """A field of a later operator, which replaces the sizes."""
    (replica_set,) = tenant.repository.manifests[CLUSTERS, CLUSTER]["spec"]["replsets"]
    known = {key: value for key, value in replica_set.items() if key != "instances"}
    tenant.edit_spec({"replsets": [known if understood else known | {"instances": [{"name": "a", "replicas": 2}]}]})


@step("certificates", "issuers")
def supply_certificate(simulation, tenant):
    """The team's own certificate, in both Secrets if there are two. Its clients have that CA."""
    site, data = tenant.site, own_certificate(simulation.world, tenant)
    names = (SSL, SSL_INTERNAL) if site.data(SSL_INTERNAL) else (SSL,)
    for name in names:
        commit_secret(tenant, name, data, "kubernetes.io/tls")
    site.clients_trust += tenant.authority.certificate
    if tenant.issuer_change_ended:
        tenant.supplied_since_issuer_change = data["tls.crt"]
