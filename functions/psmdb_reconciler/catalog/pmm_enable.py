"""Names the real reason why PMM does not start, and brings its credential to where the operator looks."""

from psmdb_reconciler.model.decision import Check, Function
from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.pmm import delivery, in_use


def _enabled(snapshot: Snapshot) -> bool:
    return snapshot.cluster.enabled("pmm")


FUNCTION = Function(
    "pmm-enable",
    (
        Check("credential_not_delivered", delivery.credential_not_delivered, Link.PMM, _enabled),
        Check("credential_unusable", in_use.credential_unusable, Link.PMM, _enabled),
        Check(
            "login_mechanism_disabled",
            in_use.login_mechanism_disabled,
            Link.PMM,
            lambda s: _enabled(s) and s.cluster.tls_enabled,
        ),
        Check("credential_rejected", in_use.credential_rejected, Link.PMM, _enabled, probe="pmm"),
    ),
)
