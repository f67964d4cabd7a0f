"""Names the real reason why PMM does not start, and brings its credential to where the operator looks."""

from ..model.checks import Check
from ..model.findings import Link
from ..model.snapshot import Snapshot
from ..pmm import delivery, in_use, script
from .conditions import has_tls


def _has_pmm(snapshot: Snapshot) -> bool:
    return snapshot.cluster.enabled("pmm")


CHECKS = (
    Check("credential_not_delivered", delivery.credential_not_delivered, Link.PMM, _has_pmm),
    Check("helm_credential_unused", delivery.other_credential_in_helm_secret, Link.PMM, _has_pmm),
    Check("credential_unusable", in_use.credential_unusable, Link.PMM, _has_pmm),
    Check("login_mechanism_disabled", in_use.mechanism_disabled, Link.PMM, lambda it: _has_pmm(it) and has_tls(it)),
    Check("login_breaks_script", script.login_breaks_script, Link.PMM, _has_pmm),
    Check("credential_rejected", in_use.credential_rejected, Link.PMM, _has_pmm, probe="pmm"),
)
