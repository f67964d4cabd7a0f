"""Random values for a new cluster that asks for them."""

import base64
import secrets
from dataclasses import dataclass
from datetime import datetime

from ..model.actions import Recipe, WriteSecret
from ..model.checks import Outcomes
from ..model.findings import Code, blocked
from ..model.snapshot import Snapshot
from ..psmdb.keys import ENCRYPTION_KEY
from ..psmdb.objects import MANAGED_BY, RECONCILER
from ..psmdb.references import Use
from ..psmdb.secret import Data, Secret, data_of
from ..psmdb.users import missing_core_keys, random_users


@dataclass
class RandomUsers(Recipe):
    keys: tuple[str, ...]

    def make(self, now: datetime) -> Data:
        return {key: value for key, value in random_users().items() if key in self.keys}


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
    reason = "random values, as psmdb-reconciler/generate asks"
    undo = "none once the database exists: it is created with these values"
    labels = {} if base else {MANAGED_BY: RECONCILER}
    return WriteSecret(use, name, base, reason=reason, undo=undo, recipe=recipe, labels=labels, asked=True)
