"""Says which Secrets a cluster still waits for, delivers new passwords, and wakes the operator."""

from psmdb_reconciler.arrival import gating, generate, missing, races, supply
from psmdb_reconciler.keys import keyfile
from psmdb_reconciler.lint import custom_users, spec, values
from psmdb_reconciler.model.decision import Check, Function
from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords import users_secret
from psmdb_reconciler.rotation import delivery, lease, requests, steps, store_values
from psmdb_reconciler.rotation.record import has_rotations


def _is_scheduled(snapshot: Snapshot) -> bool:
    return bool(snapshot.asked.rotate_every) and has_rotations(snapshot)


FUNCTION = Function(
    "secret-wait",
    (
        Check("users_supplier_failing", supply.users_supplier_failing, Link.SUPPLIER),
        Check("other_supplier_failing", supply.other_supplier_failing, Link.OTHER_SECRETS),
        Check("users_secret_missing", missing.users_secret_missing, Link.USERS),
        Check(
            "tls_secret_missing", missing.tls_secret_missing, Link.TLS, lambda snapshot: snapshot.cluster.tls_enabled
        ),
        Check("encryption_key_missing", missing.encryption_key_missing, Link.KEY),
        Check("other_secret_missing", missing.other_secret_missing, Link.OTHER_SECRETS),
        Check(
            "keyfile_made_here",
            keyfile.keyfile_made_here,
            Link.OTHER_SECRETS,
            lambda snapshot: snapshot.cluster.only_ever_joined,
        ),
        Check("operator_not_woken", missing.operator_not_woken),
        Check("helm_secret_unused", users_secret.helm_secret_unused),
        Check("users_secret_shared", users_secret.users_secret_shared, Link.USERS),
        Check("users_secret_is_internal", users_secret.users_secret_is_internal, Link.USERS),
        Check("users_value_invalid", users_secret.users_value_invalid, Link.USERS),
        Check("custom_password_invalid", users_secret.custom_password_invalid, Link.CUSTOM_USERS),
        Check(
            "custom_user_unusable",
            custom_users.custom_user_unusable,
            Link.CUSTOM_USERS,
            lambda snapshot: snapshot.cluster.spec.get("users"),
        ),
        Check("other_value_invalid", values.other_value_invalid, Link.OTHER_SECRETS),
        Check(
            "search_user_not_supplied",
            users_secret.search_user_not_supplied,
            Link.USERS,
            lambda snapshot: snapshot.cluster.enabled("search"),
        ),
        Check("users_secret_generated_or_deleted", users_secret.users_secret_generated_or_deleted, Link.USERS),
        Check("annotation_invalid", spec.annotation_invalid),
        Check("replica_set_name_invalid", spec.replica_set_name_invalid),
        Check("spec_not_understood", spec.spec_not_understood),
        Check("field_too_new", spec.field_too_new, applies=lambda snapshot: snapshot.before_apply),
        Check("setting_not_inspected", spec.setting_not_inspected, applies=lambda snapshot: snapshot.before_apply),
        Check(
            "vault_setting_refused",
            spec.vault_setting_refused,
            applies=lambda snapshot: snapshot.filled_from_vault,
        ),
        Check("operator_version_untested", spec.operator_version_untested),
        Check("gate_missing", gating.gate_missing),
        Check("supplier_races_operator", races.supplier_races_operator, optional=True),
        Check(
            "named_certificate_absent",
            races.named_certificate_absent,
            Link.TLS,
            lambda snapshot: snapshot.cluster.tls_enabled,
            optional=True,
        ),
        Check(
            "named_key_absent",
            races.named_key_absent,
            applies=lambda snapshot: snapshot.source.complete and not snapshot.source.live,
        ),
        Check(
            "users_not_generated",
            generate.users_not_generated,
            Link.USERS,
            lambda snapshot: "users" in snapshot.asked.generate,
        ),
        Check(
            "key_not_generated",
            generate.key_not_generated,
            Link.KEY,
            lambda snapshot: "keys" in snapshot.asked.generate,
        ),
        # Before any check that could replace the record with a new request.
        Check("rotation_misdated", requests.rotation_misdated, applies=has_rotations),
        Check("rotation_reverted", requests.rotation_reverted, applies=has_rotations),
        Check(
            "store_differs",
            delivery.store_differs,
            Link.SUPPLIER,
            lambda snapshot: snapshot.asked.users_source,
            probe="store",
        ),
        Check(
            "backups_unreadable",
            delivery.backups_unreadable,
            applies=lambda snapshot: store_values.reads_store(snapshot) or _is_scheduled(snapshot),
        ),
        Check("rotation_not_shown", requests.rotation_not_shown, applies=has_rotations),
        Check("turn_not_returned", lease.turn_not_returned, applies=has_rotations),
        Check("password_age_unknown", requests.password_age_unknown, applies=_is_scheduled),
        Check(
            "store_path_shared",
            requests.store_path_shared,
            applies=lambda snapshot: _is_scheduled(snapshot) and snapshot.asked.users_source,
        ),
        Check("rotation_not_requested", requests.rotation_not_requested, applies=has_rotations),
        Check("rotation_unfinished", steps.rotation_unfinished, applies=has_rotations),
        Check("rotation_failed", requests.rotation_failed, applies=has_rotations),
        Check("rotation_overdue", requests.rotation_overdue, applies=has_rotations),
    ),
)
