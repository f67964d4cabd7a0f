"""Tries the system users on every replica set, and records what works when the operator is locked out."""

from psmdb_reconciler.engine.prober import Probes, probe_when_changed, probed_key
from psmdb_reconciler.model.decision import Decision, WriteSecret, report
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code, blocked, pending, unknown
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import Obj, text
from psmdb_reconciler.psmdb.secret import Secret, revision
from psmdb_reconciler.psmdb.users import SYSTEM_USERS, Login, internal_data


def check_logins(snapshot: Snapshot, internal: Secret, probes: Probes, state: Obj) -> Decision:
    cluster = snapshot.cluster
    if not probes.enabled("login") or cluster.paused or not snapshot.data_evidence:
        return Decision()
    if restore := snapshot.running_restore:
        finding = pending(Code.RestoreRunning, restore, f"{restore} has not finished.", "Wait.")
        return Decision([finding], memo={"probed": {"key": "restore"}})
    last_restore = max((text(obj, "metadata", "creationTimestamp") for obj in snapshot.restores), default="")
    key = f"{revision(internal)} {last_restore}"
    if not cluster.ready:
        key += f" {revision(snapshot.users)} {snapshot.mode}"
    # A cluster that is ready when first seen is the operator's own proof that its logins work.
    trusted = cluster.ready and probed_key(state) is None and not last_restore and not probes.force
    return probe_when_changed(
        state,
        key,
        probes,
        Decision if trusted else lambda: _probe(snapshot, internal, probes),
        poll=not cluster.ready,
    )


def _probe(snapshot: Snapshot, internal: Secret, probes: Probes) -> Decision:
    cluster, users = snapshot.cluster, snapshot.users
    decision = Decision()
    silent: dict[str, str] = {}

    def verdicts(login: Login | None) -> dict[str, bool]:
        answers = {}
        for replica_set in cluster.replica_sets:
            try:
                answers[replica_set.name] = login is not None and probes.accepts(snapshot, replica_set, login)
            except Unreachable as error:
                silent[replica_set.name] = str(error)
        return answers

    rejected: dict[str, list[str]] = {}
    proven: dict[str, bytes] = {}
    for user in SYSTEM_USERS:
        recorded = verdicts(user.login(internal.data))
        if all(recorded.values()):
            continue
        rejected[user.prefix] = [name for name, accepted in recorded.items() if not accepted]
        wished = user.login(users.data) if users else None
        # A value that still works somewhere is not overwritten: this Secret may be its only copy.
        if wished and not any(recorded.values()) and all(verdicts(wished).values()):
            proven |= user.entries(wished)

    for name, reason in silent.items():
        message = f"Logins on replica set {name} were not tried: {reason}."
        fix = snapshot.our_command("doctor", "--login", "--host", f"{name}=HOST:PORT")
        decision += report(unknown(Code.LoginUnverified, cluster.ref, message, fix))
    if not rejected:
        return decision
    repairable = bool(proven) and not silent and not cluster.ready and not internal.immutable
    places = sorted({name for names in rejected.values() for name in names})
    message = f"MongoDB ({', '.join(places)}) rejects what {internal.name} holds for {', '.join(rejected)}."
    if repairable:
        message += f" Values in {cluster.users_secret} work."
        fix = snapshot.our_command("fix", "--login")
    else:
        fix = snapshot.our_command("recover", "--dry-run")
    decision += report(blocked(Code.LoginRejected, internal.ref, message, fix))
    if repairable and snapshot.repairs_unasked:
        decision.actions.append(
            WriteSecret(
                internal.name,
                internal,
                internal_data(proven, snapshot.versions),
                "every replica set accepts these, and none accepts the ones they replace",
                "none by itself; restart backup-agent and pmm-client, which read passwords only at start",
                "none needed: the replaced values open nothing",
                unless_ready=True,
            )
        )
    return decision
