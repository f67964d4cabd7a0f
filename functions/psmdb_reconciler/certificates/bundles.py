"""The CA bundles by which a cluster trusts other servers: Vault, LDAP and a backup storage."""

from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, warning
from ..model.snapshot import Snapshot
from ..psmdb.objects import timestamp
from ..psmdb.references import references
from . import our_ca

_FIELDS = ("secrets.vault", "vault.tlsSecret", "secrets.ldapSecret", ".caBundle")


def bundle_expired(snapshot: Snapshot) -> Outcomes:
    """A bundle may keep an old CA beside its successor, so only the end of its last one is a fault."""
    for reference in references(snapshot.cluster, snapshot.versions):
        if not reference.field.endswith(_FIELDS) or (secret := snapshot.secret(reference.name)) is None:
            continue
        authorities = our_ca.certificates(secret, *(reference.key_sets[0] or ("ca.crt",)))
        if (end := max((authority.not_valid_after_utc for authority in authorities), default=None)) is None:
            continue
        if end > snapshot.now:
            yield CallAt(end)
        else:
            message = f"The last CA in Secret {secret.name} ({reference.field}) expired at {timestamp(end)}."
            yield warning(Code.CertificateExpired, secret.ref, message, "Add the CA that the server uses now.")
