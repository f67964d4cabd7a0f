"""Who can mend a faulty certificate."""

from contextlib import suppress

from ..model.actions import WriteSecret
from ..model.errors import GiveUp
from ..model.sites import REPLACE_FROM_MAIN_SITE
from ..model.snapshot import Snapshot
from ..psmdb.objects import text
from ..psmdb.references import Use
from ..psmdb.secret import Secret
from ..suppliers import marked_owner
from ..suppliers.cert_manager import CERT_MANAGER_NAME
from . import ca_consent
from .issuer_stages import STAGE_KEY
from .leaf import leaf_recipe, why_reissue
from .our_ca import CA_IS_ELSEWHERE, ca_may_be_elsewhere, cas_in, is_our_certificate, pair


def remedy(snapshot: Snapshot, secret: Secret) -> tuple[str, str]:
    """The advice and the command."""
    cluster, ssl = snapshot.cluster, snapshot.ssl
    if ssl and text(ssl.annotations, STAGE_KEY) and secret.name in cluster.tls_secrets:
        return "Let the change of issuer go on: nobody renews the former issuer's certificate.", ""
    if ssl and is_our_certificate(snapshot, ssl) and is_our_certificate(snapshot, secret):
        return (CA_IS_ELSEWHERE, "") if ca_may_be_elsewhere(snapshot, ssl) else _renewal(snapshot, ssl, secret)
    if cluster.unmanaged and not snapshot.certificate_for(secret.name):
        return REPLACE_FROM_MAIN_SITE, ""
    return _elsewhere(snapshot, secret)


def _elsewhere(snapshot: Snapshot, secret: Secret) -> tuple[str, str]:
    """For a certificate that fix does not renew for this cluster."""
    naming = (other for other in snapshot.view.clusters_naming(secret.name) if other.name != snapshot.cluster.name)
    others = [other.name for other in naming if other.backs_up_over_tls and other.pbm_secret == secret.name]
    if secret.made_by_us and others:
        return f"It is also the backup agent's of {others[0]}. Name a Secret of this cluster's in secrets.sslPBM.", ""
    if command := snapshot.kubectl("describe certificate", text(secret.annotations, CERT_MANAGER_NAME)):
        return "", command
    if owner := marked_owner(secret):
        return f"Reissue it under a CA that the members trust, at the source from which {owner} fills the Secret.", ""
    return f"Reissue the certificate in Secret {secret.name} under a CA that the members trust.", ""


def _renewal(snapshot: Snapshot, ssl: Secret, secret: Secret) -> tuple[str, str]:
    """fix renews a certificate of ours, unless something holds that back."""
    if snapshot.asked.tls_issuer not in ("", "builtin"):
        return "Nothing renews it while tls-issuer names another issuer; see CertificateNotIssued.", ""
    ca = snapshot.our_ca
    signer, successor, leaf = pair(ca, "ca"), pair(ca, "next"), pair(ssl, "tls")
    # fix makes a successor to a lost CA only once there is something to sign.
    makes_a_successor = ca is None and (secret.name != ssl.name or why_reissue(snapshot, leaf))
    if signer is None and not makes_a_successor:
        return f"Nothing can renew it without Secret {snapshot.cluster.our_ca_secret}; see CertificateNotIssued.", ""
    if signer is None or secret.name != ssl.name:
        return "", snapshot.our_command("fix")
    if why_reissue(snapshot, leaf):
        renewal = WriteSecret(Use.TLS, ssl.name, ssl, recipe=leaf_recipe(snapshot, signer, leaf))
        # A read that fails must not cost the finding that this advice is for.
        with suppress(GiveUp):
            trusted = signer.certificate in cas_in(ssl)
            if trusted and (obstacle := snapshot.refusal(renewal)):
                return f"Its renewal waits. {obstacle.message} {obstacle.advice}", obstacle.command
    elif successor and ca_consent.lacks_consent(snapshot, ssl, successor.certificate):
        held = ca_consent.held(snapshot, ssl, successor.certificate)
        return held.advice, held.command
    return "", snapshot.our_command("fix")
