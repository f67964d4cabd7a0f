"""A kit is current and shows no value, and unseal prints what the restore needs or says that it does not know it."""

import yaml

from tests.simulation.invariants.groups import AFTER_PASS, ON_CHANGE, ON_COMMAND
from tests.simulation.invariants.leaks import leaks
from tests.simulation.invariants.restores import faults_in_the_bucket
from tests.simulation.product.buckets import opened
from tests.simulation.world import restores
from tests.simulation.world.api import annotations_of, decoded, dig, name_of
from tests.simulation.world.bucket import replayed
from tests.simulation.world.names import (
    APP,
    ENCRYPTION_KEY,
    KEPT_KEY,
    KEY,
    SSL,
    SSL_INTERNAL,
    STORAGE,
    SYSTEM_USERS,
    USERS,
    login_in,
)
from tests.simulation.world.site import key_in

_FOLDER = "recovery-kits"


@ON_CHANGE
def writes_only_sealed_kits_to_a_bucket(simulation, change):
    if change.kind != "bucket":
        return
    site, content = change.site, change.site.bucket.objects[change.name]
    if not any(change.name.startswith(f"{backup.name}/{_FOLDER}/") for backup in site.complete_backups.values()):
        yield "elsewhere", f"{change.name} lies beside no backup, so the agent will never delete it"
    if not content.startswith(b"age-encryption.org/v1\n") or leaks(simulation, change.name + content.decode("latin-1")):
        yield "in clear", f"{change.name} shows a secret value, or is not encrypted"
    if not simulation.shape.seals:
        yield "unasked", f"{change.name} was written without --seal-to"


def _keys_in(kit):
    held = (*kit["secrets"], *({"data": generation["values"]} for generation in kit["generations"]))
    return {key_in(value) for obj in held for value in decoded(obj).values()}


@AFTER_PASS
def the_newest_kit_is_current(simulation, tenant):
    site, backup = tenant.site, tenant.site.newest_backup
    wants_kits = simulation.shape.seals and site.asked("keep-credentials") != "false"
    if not (wants_kits and backup) or site.asked("mode") == "disabled":
        return
    if "KitStale" in str(annotations_of(site.cluster)) or not site.asked("state.restore-guard"):
        return
    if not (paths := site.bucket.under(f"{backup.name}/{_FOLDER}")):
        yield "none", f"no kit lies beside {backup.name}, and nothing says so"
        return
    kit = opened(site.bucket.objects[paths[-1]])
    sealed = {name_of(secret): decoded(secret) for secret in kit["secrets"]}
    stale = [
        name
        for name in (USERS, KEY, SSL, SSL_INTERNAL, STORAGE, APP)
        if site.data(name) not in (None, sealed.get(name))
    ]
    stale += ["spec"] if kit["cluster"]["spec"] != site.cluster["spec"] else []
    simulation.reached["kit compared"] += 1
    if stale:
        yield stale[0], f"the newest kit has not the present {', '.join(stale)}, and nothing says so"
    is_known = backup.key and backup.key in map(key_in, (site.data(KEPT_KEY) or {}).values())
    if is_known and backup.key not in _keys_in(kit):
        yield "key of its backup", f"{KEPT_KEY} has the key of {backup.name}, and the kit beside that backup lacks it"


def _untrue_logins(cluster, secrets, installed, home):
    """Those that the restore installs with another password than the printed one, as unseal would name them."""
    users = secrets[cluster["spec"]["secrets"]["users"]]
    logins = {user: login_in(users, user) for user in SYSTEM_USERS}
    untrue = [user for user, login in logins.items() if any(login not in held.items() for held in installed.values())]
    for user in cluster["spec"].get("users", ()):
        reference = user["passwordSecretRef"]
        printed = secrets.get(reference["name"], {}).get(reference.get("key", "password"))
        if installed[home].get(user["name"].encode(), printed) != printed:
            untrue.append(f"custom user {user['name']}")
    return untrue


@ON_COMMAND
def unseal_tells_the_truth(simulation, tenant, ran):
    if ran.command != "unseal" or ran.outcome.code != 0:
        return
    site, said = tenant.site, " ".join(ran.outcome.stderr.split())
    *secrets, cluster, restore = yaml.load_all(ran.outcome.stdout, yaml.CSafeLoader)
    secrets, (backup, until) = {name_of(obj): decoded(obj) for obj in secrets}, restores.source_of(site, restore)
    simulation.reached["unsealed"] += 1
    yield from faults_in_the_bucket(site, backup, until, reads_all="--read-all" in ran.arguments)
    installed = replayed(backup.users, site.bucket.changes_between(backup, until))
    home = "cfg" if dig(cluster, "spec", "sharding", "enabled") else "rs0"
    lacked = said.partition("The kit lacks the password of")[2].partition(".")[0]
    untrue = [name for name in _untrue_logins(cluster, secrets, installed, home) if name not in lacked]
    if untrue and "more" not in lacked and "were not tested" not in said:
        yield "passwords", f"the restore of {backup.name} installs another password of {', '.join(untrue)}"
    printed_key = key_in(secrets.get(KEY, {}).get(ENCRYPTION_KEY, b""))
    if backup.key not in (None, printed_key) and "since it has none of that time" not in said:
        yield "key", f"the printed key does not open {backup.name}"
