"""Checks the credential that the users Secret holds: its form, its way to the sidecar, and PMM's verdict."""

from psmdb_reconciler.engine.prober import Probes, probe_when_changed
from psmdb_reconciler.model.decision import Decision, report
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code, blocked, pending, unknown
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.pmm_enable.credential import chosen_keys, malformed, mismatch
from psmdb_reconciler.psmdb.objects import Obj
from psmdb_reconciler.psmdb.pmm import API_KEY, TOKEN, pmm_entries, selected_keys, server_host
from psmdb_reconciler.psmdb.secret import Data, Secret, revision


def check_in_use(snapshot: Snapshot, probes: Probes, state: Obj) -> Decision:
    cluster, users = snapshot.cluster, snapshot.users
    if users is None or not (entries := pmm_entries(users.data)):
        return Decision()
    credential = {key: entries[key] for key in chosen_keys(snapshot, entries)}
    # The operator's rotation looks at the PMM2 keys even beside a token, and aborts on an empty one.
    empty = {key: b"" for key in selected_keys(entries, pmm3_supported=False) if not entries[key]}
    if finding := mismatch(snapshot, users.name, entries) or malformed(users, (credential or entries) | empty):
        return report(finding)
    if not snapshot.source.live:
        return Decision()

    decision = Decision()
    internal = snapshot.internal
    if late := [key for key, value in credential.items() if internal is None or internal.data.get(key) != value]:
        message = f"{', '.join(late)} has not reached {cluster.internal_secret} yet."
        if internal and not cluster.ready:
            message += " The operator copies it only when the cluster is ready."
        fix = snapshot.our_command("fix") if internal and not cluster.ready else "Wait."
        decision = report(pending(Code.PmmCredentialPending, users.ref, message, fix))
    if probes.enabled("pmm") and (host := server_host(cluster)):
        key = f"{host} {revision(users)}"
        decision += probe_when_changed(state, key, probes, lambda: _ask_server(probes, host, users, credential))
    return decision


def _ask_server(probes: Probes, host: str, users: Secret, credential: Data) -> Decision:
    try:
        verdict = probes.pmm_verdict(host, credential)
    except Unreachable as error:
        fix = "For a self-signed PMM server, set --pmm-ca-file or --pmm-insecure-tls."
        return report(unknown(Code.PmmUnverified, users.ref, f"PMM at {host} was not asked: {error}.", fix))
    wanted = TOKEN if verdict.major == 3 else API_KEY
    fix = f"Put a new {wanted} with the Admin role in its place."
    if (verdict.major == 3) != (TOKEN in credential):
        message = f"{host} runs PMM{verdict.major}, but Secret {users.name} holds the other version's credential."
        return report(blocked(Code.PmmVersionMismatch, users.ref, message, fix))
    if verdict.refusal:
        message = f"PMM at {host} refuses {', '.join(credential)}: {verdict.refusal}."
        return report(blocked(Code.PmmCredentialRejected, users.ref, message, fix))
    return Decision()
