"""The ids under which checks record their findings and proofs. One that changes loses what it had recorded."""

import pytest

from psmdb_reconciler.catalog import load_functions

STORED_IDS = {
    "secret-wait": """
        annotation_invalid backups_unreadable custom_password_invalid custom_user_unusable encryption_key_missing
        field_too_new gate_missing helm_secret_unused key_not_generated keyfile_made_here named_certificate_absent
        named_key_absent operator_not_woken operator_version_untested other_secret_missing other_supplier_failing
        other_value_invalid password_age_unknown replica_set_name_invalid rotation_failed rotation_misdated
        rotation_not_requested rotation_not_shown rotation_overdue rotation_reverted rotation_unfinished
        search_user_not_supplied setting_not_inspected spec_not_understood store_differs store_path_shared
        supplier_races_operator tls_secret_missing turn_not_returned users_not_generated
        users_secret_generated_or_deleted users_secret_is_internal users_secret_missing users_secret_shared
        users_supplier_failing users_value_invalid vault_setting_refused
        application_rotation_failed application_rotation_not_requested application_rotation_overdue
        application_rotation_reverted application_rotation_unfinished binding_outdated pair_unsound
        application_undeclared rotation_breaks_holders setting_fails_later setting_overridden setting_refused
    """,
    "internal-sync": """
        custom_login_rejected login_rejected other_keys_differ passwords_differ restore_running
        client_failing consumer_stale holders_not_noted
    """,
    "pmm-enable": """
        credential_not_delivered credential_rejected credential_unusable login_breaks_script login_mechanism_disabled
        helm_credential_unused
    """,
    "tls": """
        bundle_expired
        authority_unrecorded bundle_not_published ca_formatting_differs certificate_invalid certificate_made_here
        certificate_not_issued certificate_outdated certificate_request_invalid certificate_request_outdated
        change_of_issuer_unrecorded clients_cas_not_kept former_issuer_left hosts_deferred issuer_not_changed
        issuer_setting_overridden old_secret_left operators_names_missing owner_conflict owner_conflict_ahead
        pbm_certificate_missing pbm_certificate_outdated pbm_request_outdated pods_trust_unrecorded
        request_has_no_effect supplied_certificate_replaced tls_secret_shared tls_setting_refused tls_turned_off
        ca_swapped client_certificate_not_requested copy_outdated
    """,
    "restore-guard": """
        backup_failed backup_will_not_fit backups_predate_passwords certificate_lost changes_not_noted
        credentials_not_kept encryption_key_changed encryption_key_invalid encryption_key_unprotected key_not_kept
        keyfile_changed keyfile_invalid logins_not_recovered physical_backups_unusable restore_will_not_fit
        rotation_unproven secret_deleted_with_cluster sidecar_holds_old_password sidecar_older_than_password
        storage_credential_stale storage_value_invalid teardown_held
    """,
}


@pytest.mark.parametrize("name", STORED_IDS)
def test_each_function_keeps_the_ids_of_its_checks(name):
    (function,) = load_functions(name)

    assert {check.id for check in function.checks} >= set(STORED_IDS[name].split())


def test_no_two_checks_share_an_id():
    ids = [check.id for function in load_functions() for check in function.checks]

    assert len(set(ids)) == len(ids)
