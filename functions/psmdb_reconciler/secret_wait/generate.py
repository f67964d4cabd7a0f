"""Random values for a new cluster that asks for them."""

import base64
import secrets

from psmdb_reconciler.model.decision import Decision, WriteSecret, report
from psmdb_reconciler.model.findings import Code, Finding, blocked
from psmdb_reconciler.model.guards import owned_elsewhere, users_write_obstacle
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.references import ENCRYPTION_KEY
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.users import missing_core_keys, random_users


def generate(snapshot: Snapshot) -> Decision:
    cluster, asked, decision = snapshot.cluster, snapshot.asked, Decision()
    if "users" in asked.generate and asked.users_source:
        message = "psmdb-reconciler/generate=users contradicts psmdb-reconciler/users-source, so nothing is generated."
        decision += report(blocked(Code.AnnotationInvalid, cluster.ref, message, "Remove one of the two."))
    elif "users" in asked.generate and (missing := missing_core_keys(snapshot.users.data if snapshot.users else {})):
        sharing = [Snapshot(snapshot.view, other) for other in snapshot.others_using(cluster.users_secret)]
        obstacle = _beside_data(cluster.users_secret, snapshot, *sharing)
        values = {key: value for key, value in random_users().items() if key in missing}
        obstacle = obstacle or users_write_obstacle(snapshot, missing, asked=True)
        decision += _write(snapshot, cluster.users_secret, values, obstacle)
    name = cluster.encryption_key_secret
    if "keys" in asked.generate and snapshot.secret(name) is None:
        obstacle = _beside_data(name, snapshot) or owned_elsewhere(snapshot, name, [ENCRYPTION_KEY])
        decision += _write(snapshot, name, {ENCRYPTION_KEY: base64.b64encode(secrets.token_bytes(32))}, obstacle)
    return decision


def _beside_data(name: str, *snapshots: Snapshot) -> Finding | None:
    for snapshot in snapshots:
        if evidence := snapshot.data_evidence:
            message = f"Secret {name} was not generated: {evidence}."
            return blocked(Code.GenerationRefused, f"Secret/{name}", message, "Put the original Secret back.")
    return None


def _write(snapshot: Snapshot, name: str, data: Data, obstacle: Finding | None) -> Decision:
    if obstacle:
        return report(obstacle)
    base = snapshot.secret(name)
    write = WriteSecret(
        name,
        base,
        data,
        "random values, as psmdb-reconciler/generate asks",
        undo="none once the database exists: it is created with these values",
        labels={} if base else {MANAGED_BY: RECONCILER},
    )
    return Decision(actions=[write])
