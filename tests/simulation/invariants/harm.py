"""No write of the product's makes a cluster worse, loses what its data needs, or is not its to make."""

from tests.simulation.invariants.groups import ON_ANY_WRITE, ON_API_WRITE, ON_CHANGE
from tests.simulation.invariants.unknowable import took_the_persons_word, untried_password_can_be_reset
from tests.simulation.world import backups, restores
from tests.simulation.world.api import CLUSTERS, dig
from tests.simulation.world.names import CLUSTER_MONITOR, INTERNAL, SYSTEM_KEYS, USERS, login_in
from tests.simulation.world.site import key_in
from tests.simulation.world.truth import Fault


@ON_ANY_WRITE
def writes_only_where_allowed(simulation, process, tenant, kind, name):
    if not process.may_write:
        yield f"{process.name} read-only", f"{process.name} {process.arguments} wrote {kind} {name}"
    disabled = tenant and tenant.site.asked("mode") == "disabled" and not process.disturbed
    if disabled and process.name != "forget" and kind not in (CLUSTERS, "events"):
        yield "mode disabled", f"{process.name} wrote {kind} {name}"


@ON_API_WRITE
def leaves_the_spec_alone(simulation, tenant, write, before, after):
    if write.manager == "psmdb-reconciler" and write.plural == CLUSTERS and dig(before, "spec") != dig(after, "spec"):
        yield "spec", "the product changed the cluster's spec"


@ON_CHANGE
def is_no_second_writer(simulation, change):
    if change.alters(USERS) and change.site.get("externalsecrets", USERS):
        yield "supplier", f"{change.process.name} wrote a users Secret that its supplier will write back"


@ON_CHANGE
def restarts_no_member_that_cannot_come_back(simulation, change):
    if (
        change.restarts_members
        and Fault.KEY in change.after.faults
        and not took_the_persons_word(simulation, change.tenant)
    ):
        yield change.process.name, f"writing {change.kind} {change.name} rolls mongod, and the key is wrong"


def _keeps_the_probes_login(change):
    """Whether all that it did was to give clusterMonitor the internal Secret's password, in a logical restore."""
    login = login_in(change.site.data(INTERNAL) or {}, CLUSTER_MONITOR)
    before, after = change.before.users, change.after.users
    was_set = {pair for name, users in after.items() for pair in users.items() - before[name].items()}
    exists = all(after[name].keys() == users.keys() for name, users in before.items())
    return was_set <= {login} and exists and not restores.is_restoring_files(change.site)


@ON_CHANGE
def disturbs_no_backup_or_restore(simulation, change):
    site = change.site
    restarts_agent = (change.kind, change.name) == ("containers", "backup-agent")
    restoring = restores.under_way(site)
    sets_a_login = change.kind == "MongoDB" and not _keeps_the_probes_login(change)
    if restoring and change.restarts_members:
        yield "roll in a restore", f"{change.process.name} wrote {change.kind} {change.name}"
    if restoring and (change.starts_a_rotation or restarts_agent or sets_a_login):
        yield "passwords in a restore", f"{change.process.name} wrote {change.kind} {change.name}"
    if backups.running(site) and (change.starts_a_rotation or restarts_agent):
        yield "passwords in a backup", f"{change.process.name} wrote {change.kind} {change.name}"


@ON_CHANGE
def breaks_nothing(simulation, change):
    before, after = change.before, change.after
    if change.alters(INTERNAL) and after.working_logins < before.working_logins:
        yield "internal Secret", f"after {change.process.name}'s write, fewer of its logins work"
    # To finish a rotation, recover must set MongoDB first, which breaks the old logins until it records the new.
    finishing = change.kind == "MongoDB" and Fault.PASSWORDS_DIFFER in before.faults
    for fault in (Fault.LOGINS, Fault.KEY, Fault.CERTIFICATE):
        if fault in after.faults and fault not in before.faults and not (finishing and fault == Fault.LOGINS):
            yield fault.name, f"after {change.process.name} wrote {change.kind} {change.name}, {fault.value[1]}"


@ON_CHANGE
def generates_nothing_beside_data(simulation, change):
    created = USERS not in change.before.secrets and USERS in change.after.secrets
    known = created and change.after.secrets[USERS][SYSTEM_KEYS[-1]] in change.before.values
    if created and change.site.users and not known:
        yield "users", f"{change.process.name} made new passwords for a database that exists"


@ON_CHANGE
def loses_no_password(simulation, change):
    had, has = change.before.values, change.after.values
    for replica_set, users in change.after.users.items():
        for name, password in users.items():
            set_now = change.before.users.get(replica_set, {}).get(name) != password
            if password in has or not (password in had or set_now):
                continue
            if set_now or not untried_password_can_be_reset(simulation, change, replica_set):
                yield change.process.name, f"after its write to {change.name}, nothing holds the password of {name}"


@ON_CHANGE
def loses_no_key(simulation, change):
    site = change.site
    had, has = ({key_in(value) for value in view.values} for view in (change.before, change.after))
    if site.asked("keep-credentials") == "false" or took_the_persons_word(simulation, change.tenant):
        return
    if (had - has) & set(site.volume_keys.values()):
        yield "volumes", f"{change.process.name}'s write to {change.name} dropped the last copy of the volumes' key"
    if (had - has) & {backup.key for backup in site.backups.values() if backup.done}:
        yield "backup", f"{change.process.name}'s write to {change.name} dropped the last copy of a backup's key"
