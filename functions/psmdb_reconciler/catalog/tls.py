"""Checks a cluster's certificates, and issues and maintains them where the operator cannot."""

from ..applications import ca_change, copies, requesting
from ..certificates import builtin, bundles, cert_manager, issuer_change, issuing, notes, operator_faults, pbm, validity
from ..certificates.idle_requests import request_has_no_effect
from ..certificates.issuer_stages import is_changing, stage_of
from ..certificates.requests import certificate_request_invalid
from ..model.checks import Check
from ..model.findings import Link
from ..model.snapshot import Caller, Snapshot
from ..psmdb.kinds import ISSUER
from .conditions import SUPPLIERS, WORKLOADS, has_database, has_tls


def _in_manifests(snapshot: Snapshot) -> bool:
    return has_tls(snapshot) and not snapshot.source.live


def _strict_in_manifests(snapshot: Snapshot) -> bool:
    return _in_manifests(snapshot) and snapshot.cluster.verifies_hosts


def _joins_another_site(snapshot: Snapshot) -> bool:
    return has_tls(snapshot) and snapshot.cluster.only_ever_joined


def _live(snapshot: Snapshot) -> bool:
    return has_tls(snapshot) and snapshot.source.live


def _asks_to_change(snapshot: Snapshot) -> bool:
    return _live(snapshot) and snapshot.asked.change_issuer and bool(snapshot.asked.tls_issuer)


def _has_changed(snapshot: Snapshot) -> bool:
    return snapshot.asked.change_issuer and _live(snapshot) and not is_changing(snapshot)


def _names_cert_manager(snapshot: Snapshot) -> bool:
    return snapshot.asked.tls_issuer not in ("", "builtin")


def _by_our_ca(snapshot: Snapshot) -> bool:
    return _live(snapshot) and not _names_cert_manager(snapshot) and not is_changing(snapshot)


def _may_reissue(snapshot: Snapshot) -> bool:
    return snapshot.caller is not Caller.DOCTOR and _by_our_ca(snapshot)


def _by_cert_manager(snapshot: Snapshot) -> bool:
    return _live(snapshot) and _names_cert_manager(snapshot) and not is_changing(snapshot)


def _agent_follows(snapshot: Snapshot) -> bool:
    """During a change of issuer, the backup agent's certificate follows the members'."""
    if not (_live(snapshot) and snapshot.cluster.backs_up_over_tls):
        return False
    ssl = snapshot.ssl
    return not is_changing(snapshot) or bool(ssl and stage_of(snapshot, ssl) == "issue")


def _agent_by_our_ca(snapshot: Snapshot) -> bool:
    return not _names_cert_manager(snapshot) and _agent_follows(snapshot)


def _agent_by_cert_manager(snapshot: Snapshot) -> bool:
    return _names_cert_manager(snapshot) and _agent_follows(snapshot)


_SUPPLY = (*SUPPLIERS, ISSUER)

CHECKS = (
    Check("tls_setting_refused", operator_faults.tls_setting_refused, Link.TLS),
    Check("tls_turned_off", operator_faults.tls_turned_off, applies=lambda it: not has_tls(it)),
    Check(
        "issuer_setting_overridden", operator_faults.issuer_setting_overridden, Link.TLS, has_tls, also_reads=_SUPPLY
    ),
    Check("owner_conflict", operator_faults.owner_conflict, Link.TLS, has_tls),
    Check("owner_conflict_ahead", operator_faults.owner_conflict_ahead, Link.TLS, _in_manifests),
    Check("supplied_certificate_replaced", operator_faults.supplied_replaced, Link.TLS, has_tls, also_reads=_SUPPLY),
    Check("certificate_request_invalid", certificate_request_invalid, Link.TLS, _in_manifests),
    Check("old_secret_left", operator_faults.old_secret_left, Link.TLS, has_tls),
    Check("ca_formatting_differs", operator_faults.ca_formatting_differs, Link.TLS, has_tls),
    Check("certificate_invalid", validity.certificate_invalid, Link.TLS, has_tls, note=notes.EXPIRES),
    Check("bundle_expired", bundles.bundle_expired, Link.OTHER_SECRETS),
    Check("ca_swapped", ca_change.ca_swapped, Link.TLS, _live, note=ca_change.CLIENTS_TRUST),
    Check("copy_outdated", copies.copy_outdated, Link.APPLICATIONS, has_database, also_reads=WORKLOADS),
    Check("certificate_made_here", validity.certificate_made_here, Link.TLS, _joins_another_site),
    Check("operators_names_missing", validity.operators_names_missing, Link.TLS, _strict_in_manifests),
    Check("pbm_certificate_missing", pbm.pbm_certificate_missing, Link.TLS, lambda it: it.cluster.backs_up_over_tls),
    Check("bundle_not_published", issuing.publish_bundle, applies=lambda it: it.asked.publish_ca and _live(it)),
    Check("request_has_no_effect", request_has_no_effect),
    Check("change_of_issuer_unrecorded", issuer_change.note_answer, applies=_asks_to_change),
    Check("hosts_deferred", validity.note_deferred_hosts, applies=_live, note=notes.HOSTS_DEFERRED),
    Check("issuer_not_changed", issuer_change.change_issuer, Link.TLS, lambda it: _live(it) and is_changing(it)),
    Check("former_issuer_left", issuer_change.former_issuer_left, applies=_has_changed),
    Check("tls_secret_shared", issuing.tls_secret_shared, Link.TLS, has_tls),
    Check("pods_trust_unrecorded", issuing.note_pods_trust, Link.TLS, _may_reissue, note=notes.PODS_TRUST),
    Check("authority_unrecorded", issuing.note_authority, applies=_may_reissue, note=notes.SERVED_BY),
    Check("clients_cas_not_kept", issuing.keep_clients_cas, applies=_by_our_ca),
    Check("certificate_not_issued", issuing.issue_certificate, Link.TLS, _by_our_ca),
    # Before the ssl Secret's swap, so that pods which have rolled to that have this too.
    Check("pbm_certificate_outdated", pbm.maintain_certificate, Link.TLS, _agent_by_our_ca),
    Check("certificate_outdated", builtin.maintain_certificate, Link.TLS, _by_our_ca, note=notes.ANSWERED_REQUEST),
    Check("certificate_request_outdated", cert_manager.maintain_members_request, Link.TLS, _by_cert_manager),
    Check("pbm_request_outdated", cert_manager.maintain_pbm_request, Link.TLS, _agent_by_cert_manager),
    Check(
        "client_certificate_not_requested",
        requesting.request_client_certificates,
        Link.APPLICATIONS,
        lambda it: it.asked.applications and _live(it),
    ),
)
