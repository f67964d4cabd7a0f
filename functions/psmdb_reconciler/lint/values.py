"""Values in the Secrets for Vault and LDAP, which no other function reads."""

from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import invalid_value
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.references import references
from psmdb_reconciler.psmdb.users import text_fault


def _bundle_fault(value: bytes) -> str:
    return "" if b"CERTIFICATE-----" in value else "is not a PEM certificate"


_FAULTS = {
    "vault.syncUsers.tokenSecret": ("token", text_fault),
    "vault.tlsSecret": ("ca.crt", _bundle_fault),
    "secrets.ldapSecret": ("ca.crt", _bundle_fault),
    # mongod reads this one from a file, which may end in a newline.
    "secrets.vault": ("token", lambda value: text_fault(value.strip())),
}


def other_value_invalid(snapshot: Snapshot) -> Outcomes:
    for reference in references(snapshot.cluster, snapshot.versions):
        if reference.field in _FAULTS and (secret := snapshot.secret(reference.name)):
            key, fault_of = _FAULTS[reference.field]
            if key in secret.readable and (fault := fault_of(secret.data[key])):
                yield invalid_value(secret.ref, key, fault, "Correct it at its source.")
