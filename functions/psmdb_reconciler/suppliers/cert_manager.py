"""cert-manager. Its Certificates are read only for TLS Secrets, so they are not among the listed supplier kinds."""

from psmdb_reconciler.psmdb.objects import CERTIFICATE, text
from psmdb_reconciler.suppliers.supplier import Controller, Supplier

CERT_MANAGER_NAME = "cert-manager.io/certificate-name"


class Certificate(Supplier):
    kind = CERTIFICATE
    # It is not Ready while it is being issued, which is no failure.
    conditions = ("Issuing",)

    @property
    def target(self) -> str:
        return text(self.spec, "secretName")


CONTROLLER = Controller("cert-manager", lambda secret: CERT_MANAGER_NAME in secret.annotations)
