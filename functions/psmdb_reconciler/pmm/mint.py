"""Minting a PMM3 token, which only a person with an admin login can ask for."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..model.actions import Action, WriteSecret
from ..model.errors import GiveUp
from ..model.findings import Finding
from ..model.snapshot import Snapshot
from ..model.writes import WithPmmToken, Write
from ..psmdb.pmm import TOKEN, server_host
from ..psmdb.references import Use
from .credential import expected_key


def minting_host(snapshot: Snapshot, given: str | None) -> str:
    if not (host := given or server_host(snapshot.cluster)):
        raise GiveUp("spec.pmm.serverHost is not a host; give --pmm-server")
    return host


def token_write(snapshot: Snapshot, host: str) -> WriteSecret:
    """Refuses before anything is minted, where the token could not be stored."""
    cluster = snapshot.cluster
    if not cluster.enabled("pmm") or expected_key(snapshot) != TOKEN:
        raise GiveUp("a token needs spec.pmm.enabled, a PMM3 client image and operator 1.21 or later")
    name = snapshot.asked.pmm_secret or cluster.users_secret
    write = WriteSecret(
        Use.USERS if name == cluster.users_secret else Use.UNCLAIMED,
        name,
        snapshot.secret(name),
        {TOKEN: b"to-be-minted"},
        reason=f"a new Admin token, minted at {host}",
        restarts="pmm-client; or every mongod and mongos pod, if they have yet to gain the sidecar",
        undo="delete the new service account in PMM; a token that this replaces is not kept",
        asked=True,
    )
    if obstacle := snapshot.refusal(write):
        raise GiveUp(f"no token was minted. {obstacle.message}")
    return write


@dataclass(frozen=True)
class MintPmmToken(Action):
    write: WriteSecret
    host: str
    admin: str
    password: str = field(repr=False)
    logged_as = ""

    @property
    def ref(self) -> str:
        return self.write.ref

    def describe(self) -> str:
        return self.write.describe()

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        if finding := snapshot.refusal(self.write):
            yield finding

    def writes(self, snapshot: Snapshot) -> Iterable[Write]:
        yield WithPmmToken(self.host, self.admin, self.password, action_for=self._storing)

    def _storing(self, token: bytes) -> WriteSecret:
        return replace(self.write, data={TOKEN: token})
