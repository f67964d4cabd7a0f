"""Who can mend a faulty certificate."""

from psmdb_reconciler.model.our_ca import ca_may_be_elsewhere, is_our_certificate
from psmdb_reconciler.model.sites import CA_IS_ELSEWHERE, REPLACE_FROM_MAIN_SITE
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.suppliers import marked_owner
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_NAME


def remedy(snapshot: Snapshot, secret: Secret) -> tuple[str, str]:
    """The advice and the command."""
    cluster, ssl = snapshot.cluster, snapshot.secret(snapshot.cluster.ssl_secret)
    if ssl and is_our_certificate(snapshot, ssl) and is_our_certificate(snapshot, secret):
        return (CA_IS_ELSEWHERE, "") if ca_may_be_elsewhere(snapshot, ssl) else ("", snapshot.our_command("fix"))
    if cluster.unmanaged and not snapshot.certificate_for(secret.name):
        return REPLACE_FROM_MAIN_SITE, ""
    others = (
        each
        for each in snapshot.view.clusters_naming(secret.name)
        if each.name != cluster.name and each.backs_up_over_tls
    )
    if secret.made_by_us and (other := next((each for each in others if each.pbm_secret == secret.name), None)):
        return f"It is also the backup agent's of {other.name}. Name a Secret of this cluster's in secrets.sslPBM.", ""
    if command := snapshot.kubectl("describe certificate", text(secret.annotations, CERT_MANAGER_NAME)):
        return "", command
    if owner := marked_owner(secret):
        return f"Reissue it under a CA that the members trust, at the source from which {owner} fills the Secret.", ""
    return f"Reissue the certificate in Secret {secret.name} under a CA that the members trust.", ""
