"""What an unmanaged site must have from the main one."""

from ..psmdb.objects import OPERATOR, RECONCILER, managers_of
from ..psmdb.secret import Secret
from .findings import Code, Finding, blocked

COPY_FROM_MAIN_SITE = "Copy it from the main site, as in docs/guides/sites.md."
REPLACE_FROM_MAIN_SITE = (
    "Replace it with the main site's, as in docs/guides/sites.md, or delete it if that site has none."
)


def written_here(secret: Secret) -> bool:
    """A copy that was applied over it keeps its labels and its owner, and shows only in who wrote the data."""
    # Whoever created it keeps an empty entry for the data, even once all keys are someone else's.
    managers = managers_of(secret.raw, "f:data")
    return bool(managers) and all(name.startswith("cert-manager") for name in managers - {OPERATOR, RECONCILER})


def not_from_main_site(secret: Secret, what: str) -> Finding:
    message = f"This site is unmanaged, but {what} in Secret {secret.name} was made here."
    return blocked(Code.NotFromMainSite, secret.ref, message, REPLACE_FROM_MAIN_SITE)
