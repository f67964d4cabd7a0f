"""Installs what a shape describes."""

from tests.simulation.product import commands, functions
from tests.simulation.tenant import Tenant
from tests.simulation.world.api import CLUSTERS, PLURALS, PREFIX, Write, name_of
from tests.simulation.world.applications import PAIRED, WORKLOADS, Workload
from tests.simulation.world.gitops import Repository, secret_manifest
from tests.simulation.world.names import (
    APP,
    CLUSTER,
    ENCRYPTION_KEY,
    KEY,
    PAIR,
    PAIRED_USERS,
    PAIRING,
    PMM_TOKEN,
    SSL,
    STORAGE,
    USERS,
)
from tests.simulation.world.operator import certificate_names
from tests.simulation.world.tasks import task_spec

ISSUER = "team"
PMM_SECRET = f"{CLUSTER}-secrets"
_VOLUME = {"persistentVolumeClaim": {"resources": {"requests": {"storage": "1Gi"}}}}
_SHA_256_ONLY = "setParameter:\n  authenticationMechanisms: PLAIN,SCRAM-SHA-256\n"


def install(world, shape):
    """Returns the tenants, by namespace."""
    world.api.create("namespaces", "", {"metadata": {"name": functions.NAMESPACE}}, "helm")
    if shape.gated:
        install_gate(world)
    namespaces = ("shop", "blog") if shape.two_tenants else ("shop",)
    return {namespace: _add_tenant(world, shape, namespace) for namespace in namespaces}


def install_gate(world):
    for manifest in commands.gate_manifests():
        world.api.write(Write("apply", PLURALS[manifest["kind"]], "", name_of(manifest), manifest, "kubectl"))


def commit_secret(tenant, name, data, type_="Opaque"):
    tenant.repository.commit("secrets", name, secret_manifest(name, data, type_))


def own_certificate(world, tenant):
    return world.mint.tls_secret(tenant.authority, "CN=mdb,O=PSMDB", certificate_names(tenant.site.namespace), 825)


def storage_key(world, site):
    key_id, secret = world.new_password(), world.new_password()
    site.bucket.keys.add((key_id.decode(), secret.decode()))
    return {"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": secret}


def begin_again(world, tenant):
    """Replaces the tenant's site with an empty one. Returns the tenant there, with what lay outside Kubernetes."""
    namespace = tenant.site.namespace
    site = world.replace_site(tenant.site, {functions.GROUP_LABEL: namespace})
    # A kit holds no Issuer.
    _add_issuer(world, namespace)
    return Tenant(
        site,
        tenant.repository.for_site(site),
        tenant.authority,
        store_path=tenant.store_path,
        damaged_at=tenant.damaged_at,
        taken_beside_a_change=tenant.taken_beside_a_change,
    )


def _add_issuer(world, namespace):
    world.api.create("issuers", namespace, {"metadata": {"name": ISSUER}, "spec": {"ca": {"secretName": "ca"}}}, "helm")


def _add_tenant(world, shape, namespace):
    gated = {"users": shape.users, "keys": shape.key, "tls": shape.certificate}
    labels = {f"{PREFIX}wait-for-{part}": "true" for part, by in gated.items() if shape.gated and by != "operator"}
    site = world.add_site(namespace, labels | {functions.GROUP_LABEL: namespace})
    tenant = Tenant(site, Repository(site, shape.tool), world.mint.authority(f"CN={namespace} CA"))
    _add_issuer(world, namespace)
    _supply_users(world, shape, tenant)
    _supply_others(world, shape, tenant)
    annotations = {PREFIX + key: value for key, value in _annotations(shape, tenant).items() if value}
    tenant.repository.commit(CLUSTERS, CLUSTER, {"metadata": {"annotations": annotations}, "spec": _spec(shape, site)})
    tenant.repository.history.clear()
    return tenant


def _supply_users(world, shape, tenant):
    users, namespace = world.new_users(), tenant.site.namespace
    if shape.pmm == "token":
        users[PMM_TOKEN] = world.new_pmm_token()
    if shape.users == "git":
        commit_secret(tenant, USERS, users)
    elif shape.users in ("store", "supplier"):
        tenant.store_path = f"psmdb/{namespace}/{CLUSTER}"
        world.store.put(tenant.store_path, {key: value.decode() for key, value in users.items()})
    if shape.users == "supplier":
        spec = {"secretStoreRef": {"name": "aws"}, "dataFrom": [{"extract": {"key": tenant.store_path}}]}
        tenant.repository.commit("externalsecrets", USERS, {"spec": spec})


def _supply_others(world, shape, tenant):
    if shape.key in ("git", "raw"):
        raw = (world.new_password() * 2)[:32]
        commit_secret(tenant, KEY, {ENCRYPTION_KEY: raw if shape.key == "raw" else world.new_key()})
    if shape.certificate == "git":
        commit_secret(tenant, SSL, own_certificate(world, tenant), "kubernetes.io/tls")
    if shape.backups:
        commit_secret(tenant, STORAGE, storage_key(world, tenant.site))
    if shape.custom_user:
        world.api.create(
            "secrets", tenant.site.namespace, secret_manifest(APP, {"password": world.new_password()}), "kubectl-create"
        )
    if shape.applications:
        _add_applications(world, shape, tenant)
    made_here = shape.users in ("operator", "generate")
    if shape.pmm == "token elsewhere" or (shape.pmm == "token" and made_here):
        commit_secret(tenant, PMM_SECRET, {PMM_TOKEN: world.new_pmm_token()})


def _add_applications(world, shape, tenant):
    site = tenant.site
    tenant.first_paired_passwords = {key: world.new_password() for key in PAIRED_USERS.values()}
    world.api.create("secrets", site.namespace, secret_manifest(PAIR, tenant.first_paired_passwords), "kubectl-create")
    site.workloads = {name: Workload(name) for name in (WORKLOADS if shape.custom_user else PAIRED)}


def _annotations(shape, tenant):
    generated = [part for part, by in (("users", shape.users), ("keys", shape.key)) if by == "generate"]
    copies_token = shape.pmm == "token" and ("secrets", PMM_SECRET) in tenant.repository.manifests
    return {
        "generate": ",".join(generated),
        "users-source": shape.users == "store" and f"aws-secretsmanager://{tenant.store_path}",
        "tls-issuer": {"builtin": "builtin", "issuer": f"Issuer/{ISSUER}"}.get(shape.certificate),
        "after-restore": shape.backups and shape.after_restore and "recover",
        "applications": shape.applications and PAIRING,
        "pmm-secret": copies_token and PMM_SECRET,
    }


def _spec(shape, site):
    """Two members are enough for a roll to be half done."""
    members = {"size": 2, "volumeSpec": _VOLUME} | ({"configuration": _SHA_256_ONLY} if shape.sha_256_only else {})
    replica_set = {"name": "rs0", **members}
    if shape.extra_member:
        volume = {} if shape.extra_member == "arbiter" else {"volumeSpec": _VOLUME}
        replica_set[shape.extra_member] = {"enabled": True, "size": 1, **volume}
    spec = {
        "crVersion": shape.operator_version,
        "image": "percona/percona-server-mongodb:8.0.12-4",
        "unsafeFlags": {"replsetSize": True, "mongosSize": True},
        "upgradeOptions": {"apply": "disabled", "versionServiceEndpoint": "http://127.0.0.1:1"},
        "secrets": {"users": USERS},
        "replsets": [replica_set],
    }
    if shape.sharded:
        spec["sharding"] = {"enabled": True, "configsvrReplSet": members, "mongos": {"size": 0}}
    if shape.backups:
        storage = {"type": "s3", "s3": {"bucket": site.namespace, "credentialsSecret": STORAGE}}
        spec["backup"] = {"enabled": True, "image": "percona/percona-backup-mongodb", "storages": {STORAGE: storage}}
        spec["backup"] |= {"pitr": {"enabled": True}} if shape.point_in_time else {}
        spec["backup"] |= {"tasks": [task_spec(shape.task_schedule)]} if shape.task_schedule else {}
    if shape.pmm:
        spec["pmm"] = {"enabled": True, "image": "percona/pmm-client:3.4.0", "serverHost": "pmm.invalid"}
    if shape.logrotate:
        spec["logcollector"] = {"enabled": True, "image": "percona/fluentbit"}
    if shape.custom_user:
        spec["users"] = [{"name": APP, "roles": [{"name": "read", "db": "shop"}], "passwordSecretRef": {"name": APP}}]
    for name, key in PAIRED_USERS.items() if shape.applications else ():
        user = {
            "name": name,
            "roles": [{"name": "readWrite", "db": "shop"}],
            "passwordSecretRef": {"name": PAIR, "key": key},
        }
        spec.setdefault("users", []).append(user)
    return spec
