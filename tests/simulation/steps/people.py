"""What people do by hand, well meant or not."""

import json
from contextlib import suppress

from tests.simulation.first_day import commit_secret
from tests.simulation.steps.registry import always, has_database, step
from tests.simulation.world.api import CLAIMS, CLUSTERS, PREFIX, Refused, annotations_of, encoded
from tests.simulation.world.clock import DAY, HOUR, MINUTE
from tests.simulation.world.kubelet import claim_of
from tests.simulation.world.names import (
    APP,
    BACKUP,
    CLUSTER,
    CLUSTER_ADMIN,
    CLUSTER_MONITOR,
    DATABASE_ADMIN,
    ENCRYPTION_KEY,
    INTERNAL,
    KEPT_KEY,
    KEY,
    PASSWORD_KEYS,
    SSL,
    SSL_INTERNAL,
    SYSTEM_USERS,
    USER_ADMIN,
    USERS,
)
from tests.simulation.world.operator import with_escaped
from tests.simulation.world.store import CURRENT, PREVIOUS

_OUR_CA, _OUR_RECORD = (f"{CLUSTER}-reconciler-{part}" for part in ("ca", "rotation"))
_WHOSE = {"all": PASSWORD_KEYS, "backup": (f"{BACKUP}_PASSWORD",), "monitor": (f"{CLUSTER_MONITOR}_PASSWORD",)}


def _edit(simulation, tenant, name, data):
    if secret := tenant.site.get("secrets", name):
        tenant.lost.setdefault(name, secret)
        with suppress(Refused):
            simulation.world.api.patch("secrets", tenant.site.namespace, name, {"data": encoded(data)}, "kubectl-edit")


def _delete(simulation, tenant, name):
    if secret := tenant.site.get("secrets", name):
        tenant.lost.setdefault(name, secret)
        with suppress(Refused):
            simulation.world.api.delete("secrets", tenant.site.namespace, name, "kubectl")


@step(when=always, weight=4, disturbs=False, seconds=(MINUTE, MINUTE, 3 * MINUTE, 12 * MINUTE, HOUR, 13 * HOUR))
def time_passes(simulation, tenant, seconds):
    simulation.pass_time(seconds)


@step("certificates", "keys", when=always, disturbs=False, days=(91, 250, 250, 2450))
def months_pass(simulation, tenant, days):
    """Far enough for a certificate's renewal, or a CA's."""
    simulation.pass_time(days * DAY)


@step(
    "passwords",
    "rotation",
    "store",
    "tenants",
    "backups",
    "bucket",
    weight=2,
    whose=tuple(_WHOSE),
    notify=(False, True),
)
def change_passwords(simulation, tenant, whose, notify):
    """At their source."""
    world = simulation.world
    new = {key: world.new_password() for key in _WHOSE[whose]}
    if tenant.store_path:
        texts = {key: value.decode() for key, value in new.items()}
        world.store.put(tenant.store_path, world.store.current(tenant.store_path) | texts)
        if notify:
            simulation.functions.notify(tenant.store_path)
        else:
            simulation.functions.sweep_soon()
    elif ("secrets", USERS) in tenant.repository.manifests:
        commit_secret(tenant, USERS, new)
    else:
        _edit(simulation, tenant, USERS, new)


@step("backups", "bucket", "applications", when=lambda simulation, tenant: tenant.site.data(APP), weight=2)
def change_custom_password(simulation, tenant):
    _edit(simulation, tenant, APP, {"password": simulation.world.new_password()})


def _store_has_changed(simulation, tenant):
    return tenant.store_path and PREVIOUS in simulation.world.store.secrets[tenant.store_path].labels


@step("rotation", "store", "backups", when=_store_has_changed, to=("the previous version", "the first version"))
def roll_back_the_store(simulation, tenant, to):
    secret = simulation.world.store.secrets[tenant.store_path]
    version = secret.labels[PREVIOUS] if to == "the previous version" else next(iter(secret.versions))
    secret.label(CURRENT, version)
    # The note goes back too, and the product is not to blame for that.
    tenant.store_note = simulation.world.store.current(tenant.store_path).get("note")
    simulation.functions.sweep_soon()


def edit_the_stores_note(simulation, tenant):
    if tenant.store_path:
        store, tenant.store_note = simulation.world.store, f"edited at {simulation.world.clock.seconds}"
        store.put(tenant.store_path, store.current(tenant.store_path) | {"note": tenant.store_note})


@step("passwords", when=has_database, pair=((DATABASE_ADMIN, BACKUP), (USER_ADMIN, CLUSTER_ADMIN)))
def swap_user_names(simulation, tenant, pair):
    if users := tenant.site.data(USERS):
        one, other = (f"{user}_USER" for user in pair)
        _edit(simulation, tenant, USERS, {one: users.get(other), other: users.get(one)})


@step("passwords", what=("copy the users Secret", "spoil an escaped copy"), whose=(DATABASE_ADMIN, BACKUP))
def edit_internal_secret(simulation, tenant, what, whose):
    copy = with_escaped(tenant.site.data(USERS) or {})
    spoilt = {f"{whose}_PASSWORD_ESCAPED": b"spoilt"}
    _edit(simulation, tenant, INTERNAL, copy if what == "copy the users Secret" else spoilt)


@step("passwords", when=has_database)
def paste_new_passwords(simulation, tenant):
    """In both Secrets, but not in MongoDB or the escaped copies."""
    new = {key: simulation.world.new_password() for key in PASSWORD_KEYS}
    for secret in (USERS, INTERNAL):
        _edit(simulation, tenant, secret, new)


@step("passwords", when=has_database, whose=(BACKUP, CLUSTER_ADMIN))
def change_a_password_everywhere(simulation, tenant, whose):
    """In MongoDB and both Secrets, but not in its escaped copy."""
    site, new = tenant.site, simulation.world.new_password()
    if name := (site.data(INTERNAL) or {}).get(f"{whose}_USER"):
        for accepted in site.users.values():
            if name in accepted:
                accepted[name] = new
        for secret in (USERS, INTERNAL):
            _edit(simulation, tenant, secret, {f"{whose}_PASSWORD": new})


@step("passwords", "rotation", secret=(USERS, INTERNAL, "both", _OUR_RECORD))
def delete_passwords(simulation, tenant, secret):
    names = (USERS, INTERNAL) if secret == "both" else (secret,)
    tenant.lost_its_record |= secret == _OUR_RECORD
    for name in names:
        _delete(simulation, tenant, name)


@step("keys", weight=3, how=("delete", "replace", "replace", "delete our copy"))
def lose_key(simulation, tenant, how):
    if how == "replace":
        _edit(simulation, tenant, KEY, {ENCRYPTION_KEY: simulation.world.new_key()})
    else:
        _delete(simulation, tenant, KEY if how == "delete" else KEPT_KEY)


@step("keys", when=lambda simulation, tenant: simulation.shape.gated, protected=("true", None))
def protect_keys(simulation, tenant, protected):
    patch = {"metadata": {"labels": {PREFIX + "protect-keys": protected}}}
    simulation.world.api.patch("namespaces", "", tenant.site.namespace, patch, "kubectl-label")


@step("certificates", "issuers", secret=(SSL, SSL_INTERNAL, _OUR_CA))
def lose_certificate(simulation, tenant, secret):
    _delete(simulation, tenant, secret)


@step(when=lambda simulation, tenant: tenant.lost, weight=2)
def put_back(simulation, tenant):
    """From the team's own copy of the Secret that it damaged first."""
    name = next(iter(tenant.lost))
    old, api, namespace = tenant.lost.pop(name), simulation.world.api, tenant.site.namespace
    if old is None:
        return
    tenant.has_an_older_record |= name == _OUR_RECORD
    kept = {key: old["metadata"][key] for key in ("name", "labels", "annotations") if key in old["metadata"]}
    with suppress(Refused):
        api.delete("secrets", namespace, name, "kubectl")
        api.create("secrets", namespace, old | {"metadata": kept}, "kubectl-create")


@step("certificates", "issuers", when=lambda simulation, tenant: tenant.site.tls)
def add_client_ca(simulation, tenant):
    """For x509 logins. mongod takes the CAs of its clients from ssl-internal, if there is one."""
    site, mint = tenant.site, simulation.world.mint
    name, authority = SSL_INTERNAL if site.data(SSL_INTERNAL) else SSL, mint.authority(f"CN=clients {mint.serial()}")
    site.client_certificate = mint.leaf(authority, "CN=app,O=shop", ["app"], 36500).certificate
    patch = {"data": encoded({"ca.crt": site.data(name)["ca.crt"] + authority.certificate})}
    simulation.world.api.patch("secrets", site.namespace, name, patch, "kubectl-edit")


@step("passwords", "store", "backups", when=has_database, what=("all", "one", "drop one", "custom", "PMM"))
def change_on_the_server(simulation, tenant, what):
    """An administrator works in MongoDB or PMM directly."""
    world, users = simulation.world, next(iter(tenant.site.users.values()))
    names = [name.encode() for name in SYSTEM_USERS.values()]
    for name in {"all": names, "one": names[:1], "custom": [APP.encode()]}.get(what, ()):
        if name in users:
            users[name] = world.new_password()
    if what == "drop one":
        users.pop(names[1], None)
    elif what == "PMM":
        world.pmm_tokens -= set((tenant.site.data(USERS) or {}).values())
    tenant.changed_unseen_at = world.clock.seconds


@step(
    "keys",
    "passwords",
    when=lambda simulation, tenant: tenant.site.members,
    which=(0, 1, 2),
    with_volume=(False, False, False, True),
)
def delete_pod(simulation, tenant, which, with_volume):
    api, site = simulation.world.api, tenant.site
    name = sorted(site.members)[which % len(site.members)]
    replica_set = site.members[name].replica_set
    api.delete("pods", site.namespace, name, "kubectl")
    if with_volume and any(
        member.replica_set == replica_set and claim_of(pod) in site.volume_keys for pod, member in site.members.items()
    ):
        api.delete(CLAIMS, site.namespace, claim_of(name), "kubectl")


@step("tenants", when=lambda simulation, tenant: len(simulation.tenants) > 1 and tenant.site.asked("rotation"))
def postdate_rotation_record(simulation, tenant):
    """A tenant can write whatever is in its own namespace."""
    key = PREFIX + "rotation"
    for plural, name in (("secrets", _OUR_RECORD), (CLUSTERS, CLUSTER)):
        record = json.loads(annotations_of(tenant.site.get(plural, name)).get(key, "{}"))
        if current := record.get("current"):
            current |= {field: "2099-01-01T00:00:00Z" for field in current if field.endswith("At")}
            patch = {"metadata": {"annotations": {key: json.dumps(record)}}}
            with suppress(Refused):
                simulation.world.api.patch(plural, tenant.site.namespace, name, patch, "kubectl-annotate")
            tenant.forged_its_record = True
