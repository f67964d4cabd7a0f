"""Every backup in the bucket, and every point in the oplog's window, stays restorable. What none needs is pruned."""

from tests.simulation.invariants import unknowable
from tests.simulation.invariants.change import View
from tests.simulation.invariants.groups import AFTER_DAYS, AFTER_PASS, ON_CHANGE
from tests.simulation.world import backups
from tests.simulation.world.api import BACKUPS
from tests.simulation.world.clock import DAY
from tests.simulation.world.layout import DESCRIPTION
from tests.simulation.world.names import APP, GENERATIONS, INTERNAL, PASSWORD_KEYS, passwords_in
from tests.simulation.world.site import key_in

# A week, and the day that may pass until the functions next prune.
_PRUNED_WITHIN = 8 * DAY


def _existing_backups(site):
    """Without its description the agents no longer know of one, and without its Backup nor does anyone else."""
    named = site.complete_backups.items()
    return [it for name, it in named if it.name + DESCRIPTION in site.bucket.objects or site.get(BACKUPS, name)]


def needed_values(site):
    """Each password and key that a restore would install, with the name of a backup that it would start from."""
    needed = {}
    for backup in _existing_backups(site):
        held = [password for users in backup.users.values() for password in users.values()]
        changes = (change for chunk in site.bucket.chunks_from(backup) for change in chunk.changes)
        later = [change.password for change in changes if change.at >= backup.last_write]
        needed |= dict.fromkeys(filter(None, (*held, *later, backup.key)), backup.name)
    return needed


def _readable(view):
    values = view.values
    return values | {key_in(value) for value in values}


def _is_to_keep(site):
    return site.spec("backup", "enabled") and site.asked("keep-credentials") != "false"


@ON_CHANGE
def loses_nothing_that_a_restore_needs(simulation, change):
    tenant = change.tenant
    if change.before.values <= change.after.values:
        return
    dropped = _readable(change.before) - _readable(change.after)
    needed = needed_values(change.site)
    lost = dropped & needed.keys()
    is_excused = lost and (
        unknowable.was_not_to_be_kept(simulation, tenant, lost) or unknowable.only_mends_escapes(simulation, change)
    )
    if lost and not is_excused:
        words = f"its write to {change.name} dropped the last copy of a value that {needed[min(lost)]} needs"
        yield f"{change.process.name} {change.name.rstrip('0123456789abcdef')}", words
    tenant.seen_in_use -= dropped


def _in_use(site):
    """As far as the Secrets show it. The key counts once a physical backup has it."""
    passwords = passwords_in(site.data(INTERNAL)) | {(site.data(APP) or {}).get("password")}
    accepted = {password for users in site.users.values() for password in users.values()}
    keys = {backup.key for name, backup in site.complete_backups.items() if site.get(BACKUPS, name)}
    return (passwords & accepted) | ({site.key} & keys & set(site.volume_keys.values()))


def _kept_passwords(site):
    return {value for entry, value in (site.data(GENERATIONS) or {}).items() if entry.endswith(PASSWORD_KEYS)}


@AFTER_PASS
def what_a_restore_needs_is_kept(simulation, tenant):
    """Whoever overwrites the cluster's own Secrets, once the functions have seen them."""
    site = tenant.site
    if site.asked("mode") == "disabled":
        return
    if not _is_to_keep(site):
        tenant.forget_what_was_kept()
        return
    in_use, needed = _in_use(site), needed_values(site)
    if earlier := (tenant.seen_in_use - in_use) & needed.keys():
        simulation.reached["a backup needs an earlier generation"] += 1
        if lost := earlier - _readable(View.of(simulation.world, tenant)):
            yield "lost", f"no Secret holds a value that {needed[min(lost)]} needs, though the functions saw it in use"
            tenant.seen_in_use -= lost
    tenant.seen_in_use |= in_use
    tenant.seen_running |= {backup.name for backup in backups.running(site)}
    retired, now = _kept_passwords(site) - passwords_in(site.data(INTERNAL)), simulation.world.clock.seconds
    tenant.retired_at = {password: tenant.retired_at.get(password, now) for password in retired}


def _first_generation_ended(tenant, password):
    """A generation ends as soon as any of its passwords is replaced, and is kept whole."""
    data = tenant.site.data(GENERATIONS)
    numbers = {entry.partition(".")[0] for entry, value in data.items() if value == password}
    beside = (value for entry, value in data.items() if entry.partition(".")[0] in numbers)
    return min(tenant.retired_at[value] for value in beside if value in tenant.retired_at)


@AFTER_DAYS
def what_nothing_needs_is_pruned(simulation, tenant):
    site, shape = tenant.site, simulation.shape
    if shape.read_only or not (shape.login_probe and shape.bucket_probe) or site.asked("mode") == "disabled":
        return
    needed = needed_values(site)
    for password in sorted(_kept_passwords(site) - needed.keys()):
        retired_at = tenant.retired_at.get(password)
        is_due = retired_at and simulation.world.clock.since(retired_at) > _PRUNED_WITHIN
        if is_due and not (
            unknowable.listing_may_need(simulation, tenant, retired_at)
            or unknowable.may_have_come_during_a_backup(simulation, tenant, _first_generation_ended(tenant, password))
        ):
            yield "kept", f"{GENERATIONS} holds a password that was replaced over a week ago, and that nothing needs"
            return
