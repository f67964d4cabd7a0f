"""Random values for a new cluster that asks for them."""

import base64
import secrets
from dataclasses import dataclass
from datetime import datetime

from psmdb_reconciler.model.actions import Recipe, WriteSecret
from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, blocked
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.keys import ENCRYPTION_KEY
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.references import Use
from psmdb_reconciler.psmdb.secret import Data, Secret, data_of
from psmdb_reconciler.psmdb.users import missing_core_keys, random_users


@dataclass(frozen=True)
class RandomUsers(Recipe):
    missing: tuple[str, ...]

    @property
    def keys(self) -> tuple[str, ...]:
        return self.missing

    def make(self, now: datetime) -> Data:
        return {key: value for key, value in random_users().items() if key in self.missing}


class RandomKey(Recipe):
    keys = (ENCRYPTION_KEY,)

    def make(self, now: datetime) -> Data:
        return {ENCRYPTION_KEY: base64.b64encode(secrets.token_bytes(32))}


def generate_users(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    if snapshot.asked.users_source:
        message = "psmdb-reconciler/generate=users contradicts psmdb-reconciler/users-source, so nothing is generated."
        yield blocked(Code.AnnotationInvalid, cluster.ref, message, "Remove one of the two.")
    elif missing := missing_core_keys(data_of(snapshot.users)):
        yield _write(Use.USERS, cluster.users_secret, snapshot.users, recipe=RandomUsers(tuple(missing)))


def generate_key(snapshot: Snapshot) -> Outcomes:
    if snapshot.secret(name := snapshot.cluster.encryption_key_secret) is None:
        yield _write(Use.KEY, name, None, recipe=RandomKey())


def _write(use: Use, name: str, base: Secret | None, *, recipe: Recipe) -> WriteSecret:
    return WriteSecret(
        use,
        name,
        base,
        reason="random values, as psmdb-reconciler/generate asks",
        undo="none once the database exists: it is created with these values",
        recipe=recipe,
        labels={} if base else {MANAGED_BY: RECONCILER},
        asked=True,
    )
