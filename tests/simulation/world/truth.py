"""What is wrong with a cluster, by the model's own knowledge."""

from enum import Enum

from tests.simulation.world.api import RESTORES
from tests.simulation.world.applications import cut_off_by_a_change
from tests.simulation.world.backups import storage_in_secret
from tests.simulation.world.bucket import CHANGED
from tests.simulation.world.certificates import has_expired
from tests.simulation.world.names import APP, BINDING, INTERNAL, PAIRING, PMM_TOKEN, SYSTEM_USERS, USERS, login_in


class Fault(Enum):
    """Each has the link of doctor's chain that must not be `ok` beside it, and says what is wrong."""

    LOGINS = "MongoDB", "a replica set rejects a login of the internal Secret"
    PASSWORDS_DIFFER = "internal Secret", "the users Secret has other logins than the internal Secret"
    CUSTOM_LOGIN = "custom users", "MongoDB rejects the custom user's password"
    CONSUMER = "applications", "a pod holds a password or a CA that no longer works"
    PUBLISHED_LOGIN = "applications", "MongoDB rejects the login in the application's Secret"
    KEY = "encryption key", "the key Secret does not open the volumes"
    CERTIFICATE = "TLS", "the members' certificate is absent, expired, or not trusted by themselves"
    SIDECAR = "sidecars", "a sidecar runs with other values than the internal Secret has"
    PMM = "PMM", "PMM does not accept a token of the users Secret"
    STORAGE = "backups", "the backup agents hold another storage key than the Secret"
    BUCKET = "bucket", "an object of the newest backup is deleted or cut"
    OPERATOR = "operator", "the operator does not run"
    SPEC = "", "the spec has members that nobody has checked"

    @property
    def link(self):
        return self.value[0]


def working_logins(site, data):
    return sum(site.accepts(name, login_in(data or {}, user)) for name in site.users for user in SYSTEM_USERS)


def logins_work(site, data):
    return working_logins(site, data) == len(site.users) * len(SYSTEM_USERS)


def key_is_wrong(site):
    return any(key != site.key for key in site.volume_keys.values())


def stale_sidecars(site, among=None):
    """The names of those that started with a value that the internal Secret no longer has, or with one of these."""
    internal, stale = site.data(INTERNAL) or {}, set()
    for member in site.members.values():
        for name, sidecar in member.sidecars.items():
            old = {value for key, value in sidecar.read.items() if internal.get(key) != value}
            if old if among is None else old & among:
                stale.add(name)
    return sorted(stale)


def _certificate_is_bad(world, site):
    if (tls := site.tls) is None:
        return bool(site.members)
    expired = has_expired(tls.server, world.clock.now) or has_expired(tls.member, world.clock.now)
    return expired or not tls.gets_on_with(tls)


def _custom_login_fails(site):
    password = (site.data(APP) or {}).get("password")
    is_declared = any(user["name"] == APP for user in site.spec("users") or ())
    return is_declared and site.home in site.users and not site.accepts(site.home, (APP.encode(), password))


def _published_login_fails(site):
    binding = site.data(BINDING)
    is_in_force = binding and site.asked("applications") == PAIRING and site.home in site.users
    return is_in_force and not site.accepts(site.home, (binding["username"], binding["password"]))


def _newest_backup_is_damaged(site):
    """A changed byte is left out, since only --read-all is sure to see it."""
    backup = site.bucket.harmed and site.newest_backup
    return backup and site.bucket.damage(backup) - {CHANGED}


def faults_of(world, site):
    if site.cluster is None:
        return []
    users, internal = site.data(USERS) or {}, site.data(INTERNAL) or {}
    differ = any(login_in(users, user) != login_in(internal, user) for user in SYSTEM_USERS)
    has_agents = site.spec("backup", "enabled") and site.agents_storage and not site.unfinished(RESTORES)
    found = {
        Fault.LOGINS: not logins_work(site, internal),
        Fault.PASSWORDS_DIFFER: site.users and differ,
        Fault.CUSTOM_LOGIN: _custom_login_fails(site),
        Fault.CONSUMER: site.users and any(cut_off_by_a_change(site)),
        Fault.PUBLISHED_LOGIN: _published_login_fails(site),
        Fault.KEY: key_is_wrong(site),
        Fault.CERTIFICATE: _certificate_is_bad(world, site),
        Fault.SIDECAR: internal and stale_sidecars(site),
        Fault.PMM: site.spec("pmm", "enabled") and users.get(PMM_TOKEN) not in world.pmm_tokens,
        Fault.STORAGE: has_agents and site.agents_storage != storage_in_secret(site),
        Fault.BUCKET: _newest_backup_is_damaged(site),
        Fault.OPERATOR: not world.operator_runs,
        Fault.SPEC: any("instances" in replica_set for replica_set in site.spec("replsets")),
    }
    return [fault for fault, holds in found.items() if holds]
