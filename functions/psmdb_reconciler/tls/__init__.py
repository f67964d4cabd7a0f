"""Checks a cluster's certificates, and issues and maintains them where the operator cannot."""

from psmdb_reconciler.model.decision import Check, Function
from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.tls import (
    builtin,
    cert_manager,
    checks,
    issuing,
    names,
    operator_faults,
    pbm_checks,
    pbm_issuing,
    requests,
    settings,
    sites,
)


def _enabled(snapshot: Snapshot) -> bool:
    return snapshot.cluster.tls_enabled


def _in_manifests(snapshot: Snapshot) -> bool:
    return _enabled(snapshot) and not snapshot.source.live


def _strict_in_manifests(snapshot: Snapshot) -> bool:
    return _in_manifests(snapshot) and snapshot.cluster.verifies_hosts


def _backs_up(snapshot: Snapshot) -> bool:
    return snapshot.cluster.backs_up_over_tls


def _by_our_ca(snapshot: Snapshot) -> bool:
    return _enabled(snapshot) and snapshot.source.live and snapshot.asked.tls_issuer in ("", "builtin")


def _by_cert_manager(snapshot: Snapshot) -> bool:
    return _enabled(snapshot) and snapshot.source.live and not _by_our_ca(snapshot)


FUNCTION = Function(
    "tls",
    (
        Check(settings.tls_setting_refused, Link.TLS),
        Check(settings.tls_turned_off, applies=lambda snapshot: not _enabled(snapshot)),
        Check(settings.issuer_setting_overridden, Link.TLS, _enabled, optional=True),
        Check(operator_faults.owner_conflict, Link.TLS, _enabled),
        Check(operator_faults.owner_conflict_ahead, Link.TLS, _in_manifests),
        Check(operator_faults.supplied_certificate_replaced, Link.TLS, _enabled, optional=True),
        Check(requests.certificate_request_invalid, Link.TLS, _in_manifests),
        Check(operator_faults.old_secret_left, Link.TLS, _enabled),
        Check(operator_faults.ca_formatting_differs, Link.TLS, _enabled),
        Check(checks.certificate_invalid, Link.TLS, _enabled),
        Check(
            sites.certificate_made_here,
            Link.TLS,
            lambda snapshot: _enabled(snapshot) and snapshot.cluster.only_ever_joined,
        ),
        Check(names.operators_names_missing, Link.TLS, _strict_in_manifests),
        Check(pbm_checks.pbm_certificate_missing, Link.TLS, _backs_up),
        Check(issuing.tls_secret_shared, Link.TLS, _enabled),
        Check(issuing.pods_trust_unrecorded, Link.TLS, lambda snapshot: _by_our_ca(snapshot) and not snapshot.diagnose),
        Check(issuing.certificate_not_issued, Link.TLS, _by_our_ca),
        # Before the ssl Secret's swap, so that pods which have rolled to that have this too.
        Check(
            pbm_issuing.pbm_certificate_outdated,
            Link.TLS,
            lambda snapshot: _by_our_ca(snapshot) and _backs_up(snapshot),
        ),
        Check(builtin.certificate_outdated, Link.TLS, _by_our_ca),
        Check(cert_manager.certificate_request_outdated, Link.TLS, _by_cert_manager),
        Check(
            cert_manager.pbm_request_outdated,
            Link.TLS,
            lambda snapshot: _by_cert_manager(snapshot) and _backs_up(snapshot),
        ),
    ),
)
