"""Says which Secrets a cluster still waits for, delivers new passwords, and wakes the operator."""

from psmdb_reconciler.model.decision import Check, Function
from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.model.rotation import has_rotations
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.secret_wait import (
    arrival,
    generate,
    races,
    rotation_requests,
    rotation_steps,
    rotation_turns,
    setup,
    sites,
    spec_fields,
    store,
    store_values,
    supply,
    user_settings,
    users_secret,
    values,
)


def _is_scheduled(snapshot: Snapshot) -> bool:
    return bool(snapshot.asked.rotate_every) and has_rotations(snapshot)


FUNCTION = Function(
    "secret-wait",
    (
        Check(supply.users_supplier_failing, Link.SUPPLIER),
        Check(supply.other_supplier_failing, Link.OTHER_SECRETS),
        Check(arrival.users_secret_missing, Link.USERS),
        Check(arrival.tls_secret_missing, Link.TLS, lambda snapshot: snapshot.cluster.tls_enabled),
        Check(arrival.encryption_key_missing, Link.KEY),
        Check(arrival.other_secret_missing, Link.OTHER_SECRETS),
        Check(sites.keyfile_made_here, Link.OTHER_SECRETS, lambda snapshot: snapshot.cluster.only_ever_joined),
        Check(arrival.operator_not_woken),
        Check(users_secret.helm_secret_unused),
        Check(users_secret.users_secret_shared, Link.USERS),
        Check(users_secret.users_secret_is_internal, Link.USERS),
        Check(users_secret.users_value_invalid, Link.USERS),
        Check(users_secret.custom_password_invalid, Link.CUSTOM_USERS),
        Check(
            user_settings.custom_user_unusable, Link.CUSTOM_USERS, lambda snapshot: snapshot.cluster.spec.get("users")
        ),
        Check(values.other_value_invalid, Link.OTHER_SECRETS),
        Check(users_secret.search_user_not_supplied, Link.USERS, lambda snapshot: snapshot.cluster.enabled("search")),
        Check(users_secret.users_secret_generated_or_deleted, Link.USERS),
        Check(setup.annotation_invalid),
        Check(setup.replica_set_name_invalid),
        Check(spec_fields.spec_not_understood),
        Check(spec_fields.field_too_new, applies=lambda snapshot: snapshot.before_apply),
        Check(spec_fields.setting_not_inspected, applies=lambda snapshot: snapshot.before_apply),
        Check(spec_fields.vault_setting_refused, applies=lambda snapshot: snapshot.filled_from_vault),
        Check(setup.operator_version_untested),
        Check(setup.gate_missing),
        Check(races.supplier_races_operator, optional=True),
        Check(races.named_certificate_absent, Link.TLS, lambda snapshot: snapshot.cluster.tls_enabled, optional=True),
        Check(races.named_key_absent, applies=lambda snapshot: snapshot.source.complete and not snapshot.source.live),
        Check(generate.users_not_generated, Link.USERS, lambda snapshot: "users" in snapshot.asked.generate),
        Check(generate.key_not_generated, Link.KEY, lambda snapshot: "keys" in snapshot.asked.generate),
        # Before any check that could replace the record with a new request.
        Check(rotation_requests.rotation_misdated, applies=has_rotations),
        Check(rotation_requests.rotation_reverted, applies=has_rotations),
        Check(store.store_differs, Link.SUPPLIER, lambda snapshot: snapshot.asked.users_source, probe="store"),
        Check(
            store.backups_unreadable,
            applies=lambda snapshot: store_values.reads_store(snapshot) or _is_scheduled(snapshot),
        ),
        Check(rotation_requests.rotation_not_shown, applies=has_rotations),
        Check(rotation_turns.turn_not_returned, applies=has_rotations),
        Check(rotation_requests.password_age_unknown, applies=_is_scheduled),
        Check(
            rotation_requests.store_path_shared,
            applies=lambda snapshot: _is_scheduled(snapshot) and snapshot.asked.users_source,
        ),
        Check(rotation_requests.rotation_not_requested, applies=has_rotations),
        Check(rotation_steps.rotation_unfinished, applies=has_rotations),
        Check(rotation_requests.rotation_failed, applies=has_rotations),
        Check(rotation_requests.rotation_overdue, applies=has_rotations),
    ),
)
