"""cert-manager. Its Certificates are read only for TLS Secrets, so they are not among the listed supplier kinds."""

from ..psmdb.kinds import CERTIFICATE
from ..psmdb.objects import Obj, dig, items, text
from ..psmdb.secret import Secret
from .supplier import Controller, Supplier

CERT_MANAGER_NAME = "cert-manager.io/certificate-name"
CERT_MANAGER_LABEL = "controller.cert-manager.io/fao"


def cert_manager_annotations(secret: Secret) -> Obj:
    return {key: value for key, value in secret.annotations.items() if key.startswith("cert-manager.io/")}


def issuer_of(secret: Secret) -> str:
    """As KIND/NAME, or "" where cert-manager did not write the Secret."""
    name = text(secret.annotations, "cert-manager.io/issuer-name")
    return name and f"{text(secret.annotations, 'cert-manager.io/issuer-kind')}/{name}"


def issuer_named_by(certificate: Obj) -> str:
    name = text(certificate, "spec", "issuerRef", "name")
    return name and f"{text(certificate, 'spec', 'issuerRef', 'kind')}/{name}"


def owns_its_secrets(deployment: Obj) -> bool:
    """Whether this is cert-manager's controller, with the flag that makes each Certificate its Secret's owner."""
    flag = "--enable-certificate-owner-ref"
    containers = items(deployment, "spec", "template", "spec", "containers")
    lists = (dig(container, field) for container in containers for field in ("command", "args"))
    given = [word for words in lists if isinstance(words, list) for word in map(str, words) if word.startswith(flag)]
    return bool(given) and given[-1].lower() in (flag, f"{flag}=true", f"{flag}=t", f"{flag}=1")


class Certificate(Supplier):
    kind = CERTIFICATE
    target_field = ("secretName",)
    # A Certificate is not Ready while it is being issued, which is no failure.
    conditions = ("Issuing",)


CONTROLLER = Controller("cert-manager", annotations=(CERT_MANAGER_NAME,))
