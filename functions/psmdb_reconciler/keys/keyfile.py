"""Whether the keyfile is valid, is the main site's, and is the one that the running members hold."""

from datetime import datetime
from enum import Enum, auto

from ..model.checks import Outcomes
from ..model.findings import Code, blocked, invalid_value
from ..model.proofs import passed, untried
from ..model.sites import not_from_main_site, written_here
from ..model.snapshot import Snapshot
from ..psmdb.keys import KEYFILE_KEY, keyfile_fault
from ..psmdb.objects import Obj, created_at
from ..psmdb.pods import has_read, running, running_mongod, spec_of
from ..psmdb.secret import UNDATED

_KEYFILE_ADVICE = "Restart nothing, and restore the original. If it is lost, pause the cluster and resume it."


class KeyfileState(Enum):
    IN_USE = auto()
    """Also where no member runs: members that all start together agree on any keyfile."""
    REWRITTEN = auto()
    """Someone wrote the keyfile after the members had started, perhaps with the same value."""
    REPLACED = auto()
    LOST = auto()


def keyfile_state(snapshot: Snapshot) -> KeyfileState:
    name, workloads = snapshot.cluster.keyfile_secret, snapshot.running_workloads
    if not workloads:
        return KeyfileState.IN_USE
    if (secret := snapshot.secret(name)) is None:
        return KeyfileState.LOST if snapshot.is_absent(name) else KeyfileState.IN_USE
    if KEYFILE_KEY not in secret.data:
        return KeyfileState.LOST
    written = secret.write_of(KEYFILE_KEY)
    if written.not_before is None or not any(written.is_after(created_at(workload)) for workload in workloads):
        return KeyfileState.IN_USE
    if snapshot.pods and not any(_may_hold_an_older_keyfile(pod, written.not_before) for pod in snapshot.pods):
        return KeyfileState.IN_USE
    return KeyfileState.REPLACED if written.by_operator else KeyfileState.REWRITTEN


def _may_hold_an_older_keyfile(pod: Obj, written_at: datetime) -> bool:
    server = running_mongod(pod) or running(pod, "mongos")
    if server is None or "--clusterAuthMode=x509" in (spec_of(pod, server.name).get("args") or ()):
        return False
    return not has_read(pod, server, written_at)


def keyfile_made_here(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    keyfile = snapshot.secret(cluster.keyfile_secret) if cluster.uses_keyfile else None
    if keyfile and written_here(keyfile):
        yield not_from_main_site(keyfile, "the keyfile")


def keyfile_invalid(snapshot: Snapshot) -> Outcomes:
    secret = snapshot.secret(snapshot.cluster.keyfile_secret)
    if secret is None or KEYFILE_KEY not in secret.readable:
        return
    if fault := keyfile_fault(secret.data[KEYFILE_KEY]):
        advice = "Beside running members, restore the original. Otherwise use the output of: openssl rand -base64 756"
        yield invalid_value(secret.ref, KEYFILE_KEY, fault, advice)
    else:
        yield passed(secret)


def keyfile_changed(snapshot: Snapshot) -> Outcomes:
    name, state = snapshot.cluster.keyfile_secret, keyfile_state(snapshot)
    secret = snapshot.secret(name)
    if state == KeyfileState.LOST:
        message = f"The members use the keyfile of Secret {name}, which is gone."
        yield blocked(Code.KeyfileLost, f"Secret/{name}", message, _KEYFILE_ADVICE)
    elif state == KeyfileState.REPLACED:
        message = f"The operator made the keyfile in Secret {name} after the members had started."
        yield blocked(Code.KeyfileReplaced, f"Secret/{name}", message, _KEYFILE_ADVICE)
    elif state == KeyfileState.REWRITTEN:
        yield untried("written after the members had started")
    elif secret and snapshot.running_workloads:
        written = secret.write_of(KEYFILE_KEY)
        if written.not_before and not written.at:
            yield untried(UNDATED)
