"""Says which Secrets a cluster still waits for, delivers new passwords, and wakes the operator."""

from functools import partial

from ..applications import pairs, publishing
from ..arrival import gating, generate, missing, supply
from ..keys import keyfile
from ..lint import settings, spec
from ..model.checks import Check
from ..model.findings import Link
from ..model.snapshot import Snapshot
from ..passwords import users_secret
from ..rotation import aftermath, delivery, holders, keeping, lease, pair_checks, pair_requests, requests, steps
from ..rotation.record import has_rotations
from ..rotation.values import reads_store
from .conditions import GATE, SUPPLIERS, WORKLOADS, has_tls


def _is_scheduled(snapshot: Snapshot) -> bool:
    return bool(snapshot.asked.rotate_every) and has_rotations(snapshot)


def _writes_store_on_schedule(snapshot: Snapshot) -> bool:
    return _is_scheduled(snapshot) and bool(snapshot.asked.users_source)


def _has_applications(snapshot: Snapshot) -> bool:
    return snapshot.source.live and bool(snapshot.asked.applications)


def _rotates_applications(snapshot: Snapshot) -> bool:
    return snapshot.source.live and bool(snapshot.asked.rotate_applications)


_RACE = (*SUPPLIERS, *WORKLOADS, *GATE)
CHECKS = (
    Check("users_supplier_failing", supply.users_supplier_failing, Link.SUPPLIER),
    Check("other_supplier_failing", supply.other_supplier_failing, Link.OTHER_SECRETS),
    Check("users_secret_missing", missing.users_secret_missing, Link.USERS),
    Check("tls_secret_missing", missing.tls_secret_missing, Link.TLS, has_tls),
    Check("encryption_key_missing", missing.encryption_key_missing, Link.KEY),
    Check("other_secret_missing", missing.other_secret_missing, Link.OTHER_SECRETS),
    Check("keyfile_made_here", keyfile.keyfile_made_here, Link.OTHER_SECRETS, lambda it: it.cluster.only_ever_joined),
    Check("operator_not_woken", missing.note_arrivals, note=missing.ARRIVED),
    Check("helm_secret_unused", users_secret.helm_secret_unused),
    Check("users_secret_shared", users_secret.users_secret_shared, Link.USERS),
    Check("users_secret_is_internal", users_secret.users_secret_is_internal, Link.USERS),
    Check("users_value_invalid", users_secret.users_value_invalid, Link.USERS),
    Check("custom_password_invalid", users_secret.custom_password_invalid, Link.CUSTOM_USERS),
    Check(
        "custom_user_unusable", spec.custom_user_unusable, Link.CUSTOM_USERS, lambda it: it.cluster.spec.get("users")
    ),
    Check("other_value_invalid", spec.other_value_invalid, Link.OTHER_SECRETS),
    Check("search_user_not_supplied", users_secret.search_user_not_supplied, Link.USERS),
    Check("users_secret_generated_or_deleted", users_secret.users_secret_generated_or_deleted, Link.USERS),
    Check("annotation_invalid", spec.annotation_invalid),
    Check("replica_set_name_invalid", spec.replica_set_name_invalid),
    Check("setting_refused", settings.setting_refused),
    Check("setting_fails_later", settings.setting_fails_later),
    Check("setting_overridden", settings.setting_overridden),
    Check("spec_not_understood", spec.spec_not_understood),
    Check("field_too_new", spec.field_too_new, applies=lambda it: it.before_apply),
    Check("setting_not_inspected", spec.setting_not_inspected, applies=lambda it: it.before_apply),
    Check("vault_setting_refused", spec.vault_setting_refused, applies=lambda it: it.filled_from_vault),
    Check("operator_version_untested", spec.operator_version_untested),
    Check("gate_missing", gating.gate_missing),
    Check("supplier_races_operator", gating.supplier_races_operator, also_reads=_RACE),
    Check("named_certificate_absent", gating.named_certificate_absent, Link.TLS, has_tls, also_reads=_RACE),
    Check("named_key_absent", gating.named_key_absent, applies=lambda it: it.source.complete and not it.source.live),
    Check("users_not_generated", generate.generate_users, Link.USERS, lambda it: "users" in it.asked.generate),
    Check("key_not_generated", generate.generate_key, Link.KEY, lambda it: "keys" in it.asked.generate),
    Check("pair_unsound", pairs.pair_unsound, Link.APPLICATIONS),
    Check("application_undeclared", pair_requests.undeclared_in_manifests, applies=lambda it: not it.source.live),
    Check(
        publishing.CHECK_ID,
        partial(publishing.binding_outdated, last_user=pair_checks.last_published),
        Link.APPLICATIONS,
        _has_applications,
    ),
    # Before any check that could replace the record with a new request.
    Check("rotation_misdated", requests.correct_future_times, applies=has_rotations),
    Check(aftermath.REVERTED_ID, aftermath.rotation_reverted, applies=has_rotations),
    Check("store_differs", delivery.deliver_from_store, Link.SUPPLIER, lambda it: it.asked.users_source, probe="store"),
    Check("backups_unreadable", delivery.backups_unreadable, applies=lambda it: reads_store(it) or _is_scheduled(it)),
    Check("rotation_not_shown", requests.copy_record_to_cluster, applies=has_rotations),
    Check("turn_not_returned", lease.return_turn, applies=has_rotations),
    Check("password_age_unknown", requests.note_password_age, applies=_is_scheduled),
    Check(requests.SHARED_PATH_ID, requests.store_path_shared, applies=_writes_store_on_schedule),
    Check(requests.CHECK_ID, requests.request_rotation, applies=has_rotations),
    Check(keeping.CHECK_ID, keeping.keep_logins, applies=keeping.is_about_to_write),
    Check(steps.CHECK_ID, steps.advance_rotation, applies=has_rotations),
    Check("rotation_failed", aftermath.rotation_failed, applies=has_rotations),
    Check("rotation_overdue", aftermath.rotation_overdue, applies=has_rotations),
    Check("rotation_breaks_holders", holders.rotation_breaks_holders, applies=has_rotations, also_reads=WORKLOADS),
    Check(pair_checks.REVERTED_ID, pair_checks.rotations_reverted, applies=pair_checks.any_rotated),
    Check(pair_requests.CHECK_ID, pair_requests.request_rotations, applies=_rotates_applications),
    Check(pair_checks.CHECK_ID, pair_checks.advance_rotations, applies=pair_checks.any_rotated),
    Check("application_rotation_failed", pair_checks.rotations_failed, applies=pair_checks.any_rotated),
    Check("application_rotation_overdue", pair_checks.rotations_overdue, applies=pair_checks.any_rotated),
)
