"""The three stages by which members move to another CA, in a rotation of ours and in a change of issuer alike.

    trust   ca.crt gains the new CAs, and the certificate stays.
    issue   The certificate is replaced with one from a new CA, and ca.crt keeps the old.
    drop    ca.crt loses the old CAs.

The next stage is read from the Secret. ladder_guards.py holds each back until the pods have rolled to the one before.
"""

from typing import Literal, NamedTuple

from cryptography import x509

from ..psmdb.secret import Secret
from . import pki
from .our_ca import cas_in

Stage = Literal["trust", "issue", "drop"]


class Rung(NamedTuple):
    stage: Stage
    bundle: list[x509.Certificate]
    """What ca.crt is to hold."""

    @property
    def data(self) -> dict[str, bytes]:
        return {"ca.crt": pki.to_pem(self.bundle)}


class Ladder(NamedTuple):
    new: list[x509.Certificate]
    """The signer comes first."""
    old: list[x509.Certificate]

    def trust(self, secret: Secret) -> Rung:
        return Rung("trust", [*cas_in(secret), *self.new])

    def is_trusted_by(self, secret: Secret) -> bool:
        return set(self.new) <= set(cas_in(secret))

    def next_rung(self, secret: Secret, *, is_issued: bool) -> Rung | None:
        """`is_issued` says whether the Secret has the certificate that it is to end with."""
        if not self.is_trusted_by(secret):
            return self.trust(secret)
        trusted = cas_in(secret)
        if not is_issued:
            # The signer goes first, so that an operator which watches ca.crt alone sees a change.
            return Rung("issue", [*self.new, *trusted])
        remaining = [authority for authority in trusted if authority not in self.old]
        return Rung("drop", remaining) if remaining != trusted else None
