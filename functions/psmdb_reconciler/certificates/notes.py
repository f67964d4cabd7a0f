"""What the checks of certificates remember. This file loads no cryptography."""

from datetime import datetime

from ..model.proofs import Record
from ..model.state import Note

EXPIRES = Note("expires", datetime)
"""The first expiry among the certificates and their CAs."""
SERVED_BY = Note("servedBy", str)
"""The serial number of the CA that our certificate was last seen to be from."""
ANSWERED_REQUEST = Note("rotatedFor", str)
HOSTS_DEFERRED = Note("hostsDeferred", str)
"""Members' hosts that are left out of the certificate for now, with spaces between them."""
CERTIFICATE_BY = Note("certificateBy", str)
"""Who was last seen to have made the ssl Secret: user, operator or issuer."""


class PodsTrust(Record):
    """Which of our CAs every pod trusts, for as long as its StatefulSet stays at this generation."""

    serials: tuple[str, ...]
    generations: dict[str, int]


PODS_TRUST = Note("podsTrust", PodsTrust)
