"""Who can mend a faulty certificate."""

from psmdb_reconciler.model.our_ca import is_our_certificate
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME


def remedy(snapshot: Snapshot, secret: Secret) -> tuple[str, str]:
    """The advice and the command."""
    if is_our_certificate(snapshot, secret):
        return "", snapshot.our_command("fix")
    if command := snapshot.kubectl("describe certificate", text(secret.annotations, CERT_MANAGER_NAME)):
        return "", command
    if snapshot.cluster.unmanaged:
        return f"Reissue it at the main site, and copy Secret {secret.name} here again.", ""
    return f"Reissue the certificate in Secret {secret.name} under a CA that the members trust.", ""
