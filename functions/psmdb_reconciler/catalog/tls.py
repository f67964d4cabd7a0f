"""Checks a cluster's certificates, and issues and maintains them where the operator cannot."""

from psmdb_reconciler.certificates import (
    builtin,
    cert_manager,
    idle_requests,
    issuer_change,
    issuing,
    names,
    operator_faults,
    pbm_checks,
    pbm_issuing,
    requests,
    settings,
    sites,
    validity,
)
from psmdb_reconciler.certificates.issuer_stages import is_changing, stage_of
from psmdb_reconciler.model.decision import Check, Function
from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.model.snapshot import Snapshot


def _enabled(snapshot: Snapshot) -> bool:
    return snapshot.cluster.tls_enabled


def _in_manifests(snapshot: Snapshot) -> bool:
    return _enabled(snapshot) and not snapshot.source.live


def _strict_in_manifests(snapshot: Snapshot) -> bool:
    return _in_manifests(snapshot) and snapshot.cluster.verifies_hosts


def _backs_up(snapshot: Snapshot) -> bool:
    return snapshot.cluster.backs_up_over_tls


def _live(snapshot: Snapshot) -> bool:
    return _enabled(snapshot) and snapshot.source.live


def _changing(snapshot: Snapshot) -> bool:
    return _live(snapshot) and is_changing(snapshot)


def _asks_to_change(snapshot: Snapshot) -> bool:
    return _live(snapshot) and snapshot.asked.change_issuer and bool(snapshot.asked.tls_issuer)


def _by_our_ca(snapshot: Snapshot) -> bool:
    return _live(snapshot) and snapshot.asked.tls_issuer in ("", "builtin") and not is_changing(snapshot)


def _by_cert_manager(snapshot: Snapshot) -> bool:
    return _live(snapshot) and snapshot.asked.tls_issuer not in ("", "builtin") and not is_changing(snapshot)


def _agent_follows(snapshot: Snapshot, *, builtin: bool) -> bool:
    """During a change of issuer, the backup agent's certificate follows the members'."""
    if not (_live(snapshot) and _backs_up(snapshot)) or builtin != (snapshot.asked.tls_issuer in ("", "builtin")):
        return False
    ssl = snapshot.secret(snapshot.cluster.ssl_secret)
    return not is_changing(snapshot) or bool(ssl and stage_of(snapshot, ssl) == "issue")


FUNCTION = Function(
    "tls",
    (
        Check("tls_setting_refused", settings.tls_setting_refused, Link.TLS),
        Check("tls_turned_off", settings.tls_turned_off, applies=lambda snapshot: not _enabled(snapshot)),
        Check("issuer_setting_overridden", settings.issuer_setting_overridden, Link.TLS, _enabled, optional=True),
        Check("owner_conflict", operator_faults.owner_conflict, Link.TLS, _enabled),
        Check("owner_conflict_ahead", operator_faults.owner_conflict_ahead, Link.TLS, _in_manifests),
        Check(
            "supplied_certificate_replaced",
            operator_faults.supplied_certificate_replaced,
            Link.TLS,
            _enabled,
            optional=True,
        ),
        Check("certificate_request_invalid", requests.certificate_request_invalid, Link.TLS, _in_manifests),
        Check("old_secret_left", operator_faults.old_secret_left, Link.TLS, _enabled),
        Check("ca_formatting_differs", operator_faults.ca_formatting_differs, Link.TLS, _enabled),
        Check("certificate_invalid", validity.certificate_invalid, Link.TLS, _enabled),
        Check(
            "certificate_made_here",
            sites.certificate_made_here,
            Link.TLS,
            lambda snapshot: _enabled(snapshot) and snapshot.cluster.only_ever_joined,
        ),
        Check("operators_names_missing", names.operators_names_missing, Link.TLS, _strict_in_manifests),
        Check("pbm_certificate_missing", pbm_checks.pbm_certificate_missing, Link.TLS, _backs_up),
        Check(
            "bundle_not_published",
            issuing.bundle_not_published,
            applies=lambda snapshot: snapshot.asked.publish_ca and _live(snapshot),
        ),
        Check("request_has_no_effect", idle_requests.request_has_no_effect),
        Check("change_of_issuer_unrecorded", issuer_change.change_of_issuer_unrecorded, applies=_asks_to_change),
        Check("hosts_deferred", names.hosts_deferred, applies=_live),
        Check("issuer_not_changed", issuer_change.issuer_not_changed, Link.TLS, _changing),
        Check(
            "former_issuer_left",
            issuer_change.former_issuer_left,
            applies=lambda snapshot: snapshot.asked.change_issuer and _live(snapshot) and not is_changing(snapshot),
        ),
        Check("tls_secret_shared", issuing.tls_secret_shared, Link.TLS, _enabled),
        Check(
            "pods_trust_unrecorded",
            issuing.pods_trust_unrecorded,
            Link.TLS,
            lambda snapshot: _by_our_ca(snapshot) and not snapshot.diagnose,
        ),
        Check(
            "authority_unrecorded",
            issuing.authority_unrecorded,
            applies=lambda snapshot: _by_our_ca(snapshot) and not snapshot.diagnose,
        ),
        Check("clients_cas_not_kept", issuing.clients_cas_not_kept, applies=_by_our_ca),
        Check("certificate_not_issued", issuing.certificate_not_issued, Link.TLS, _by_our_ca),
        # Before the ssl Secret's swap, so that pods which have rolled to that have this too.
        Check(
            "pbm_certificate_outdated",
            pbm_issuing.pbm_certificate_outdated,
            Link.TLS,
            lambda snapshot: _agent_follows(snapshot, builtin=True),
        ),
        Check("certificate_outdated", builtin.certificate_outdated, Link.TLS, _by_our_ca),
        Check("certificate_request_outdated", cert_manager.certificate_request_outdated, Link.TLS, _by_cert_manager),
        Check(
            "pbm_request_outdated",
            cert_manager.pbm_request_outdated,
            Link.TLS,
            lambda snapshot: _agent_follows(snapshot, builtin=False),
        ),
    ),
)
