"""Checks the credential that the users Secret holds: its form, its way to the sidecar, and PMM's verdict."""

from ..model.checks import Outcomes, Probe
from ..model.errors import Unreachable
from ..model.findings import Code, Finding, blocked, pending, unknown, warning
from ..model.probes import AskPmm
from ..model.proofs import basis_of, untried
from ..model.settings import setting_name
from ..model.snapshot import Snapshot
from ..psmdb.cluster import ReplicaSet
from ..psmdb.objects import mapping, text
from ..psmdb.pmm import API_KEY, TOKEN, pmm_entries, selected_keys, server_host
from ..psmdb.secret import Data, Secret, data_of, differing
from ..psmdb.versions import Feature
from .credential import chosen_keys, malformed, mismatch
from .delivery import credential_not_delivered


def credential_unusable(snapshot: Snapshot) -> Outcomes:
    if (users := _delivered(snapshot)) is None:
        return
    if fault := _fault(snapshot, users):
        yield fault
    elif snapshot.source.live:
        yield from _not_yet_internal(snapshot, users)


def _not_yet_internal(snapshot: Snapshot, users: Secret) -> Outcomes:
    cluster, internal = snapshot.cluster, snapshot.internal
    if not (late := differing(_credential(snapshot, users), data_of(internal))):
        return
    message = f"{', '.join(late)} has not reached {cluster.internal_secret} yet."
    if internal is None or (cluster.ready and not cluster.unmanaged):
        yield pending(Code.PmmCredentialPending, users.ref, message, "Wait.")
        return
    if cluster.unmanaged:
        message += " The operator never copies it on an unmanaged site."
    else:
        message += " The operator copies it only when the cluster is ready."
    yield pending(Code.PmmCredentialPending, users.ref, message, command=snapshot.our_command("fix"))


def credential_rejected(snapshot: Snapshot) -> Outcomes:
    users = _delivered(snapshot)
    if users is None or _fault(snapshot, users):
        return
    if host := server_host(snapshot.cluster):
        yield Probe(f"{host} {basis_of(users)}", lambda: _ask_server(snapshot, host, users), "PMM accepts it")
    else:
        message = "PMM was not asked: spec.pmm.serverHost is not a HOST or HOST:PORT."
        yield from (untried(), unknown(Code.PmmUnverified, users.ref, message, "Give it no scheme and no path."))


def _delivered(snapshot: Snapshot) -> Secret | None:
    """The users Secret, once it holds the credential that is meant to be used."""
    users = snapshot.users
    return users if users and pmm_entries(users.data) and not any(credential_not_delivered(snapshot)) else None


def _credential(snapshot: Snapshot, users: Secret) -> Data:
    return {key: users.data[key] for key in chosen_keys(snapshot, users.data)}


def _fault(snapshot: Snapshot, users: Secret) -> Finding | None:
    entries = pmm_entries(users.data)
    # The operator's rotation looks at the PMM2 keys even beside a token, and aborts on an empty one.
    empty = {key: b"" for key in selected_keys(entries, pmm3_supported=False) if not entries[key]}
    judged = {**(_credential(snapshot, users) or entries), **empty}
    return mismatch(snapshot, users.name, entries) or malformed(users, judged)


def _ask_server(snapshot: Snapshot, host: str, users: Secret) -> Outcomes:
    credential = _credential(snapshot, users)
    answer = snapshot.answers.need(AskPmm(host, tuple(credential.items())))
    if isinstance(answer, Unreachable):
        ca_file, insecure = setting_name("--pmm-ca-file"), setting_name("--pmm-insecure-tls")
        advice = f"For a self-signed PMM server, set {ca_file} or {insecure}."
        yield unknown(Code.PmmUnverified, users.ref, f"PMM at {host} was not asked: {answer}.", advice)
    else:
        advice = f"Put a new {TOKEN if answer.major == 3 else API_KEY} with the Admin role in its place."
        if (answer.major == 3) != (TOKEN in credential):
            message = f"{host} runs PMM{answer.major}, but Secret {users.name} holds the other version's credential."
            yield blocked(Code.PmmVersionMismatch, users.ref, message, advice)
        elif answer.refusal:
            message = f"PMM at {host} refuses {', '.join(credential)}: {answer.refusal}."
            yield blocked(Code.PmmCredentialRejected, users.ref, message, advice)


def mechanism_disabled(snapshot: Snapshot) -> Outcomes:
    """The operator names a mechanism only where TLS is on."""
    cluster, mechanism, otherwise = snapshot.cluster, "SCRAM-SHA-1", "raise crVersion to 1.23"
    if snapshot.versions.has(Feature.PMM_MECHANISM):
        mechanism = text(cluster.spec, "pmm", "authenticationMechanism") or "SCRAM-SHA-256"
        otherwise = "set pmm.authenticationMechanism"
    routers = [ReplicaSet("mongos", mapping(cluster.spec, "sharding", "mongos"))] if cluster.enabled("sharding") else []
    for part in (*cluster.replica_sets, *routers):
        allowed = str(mapping(part.configuration, "setParameter").get("authenticationMechanisms") or mechanism)
        if mechanism not in allowed and not (snapshot.unresolved(allowed) or snapshot.unresolved(mechanism)):
            message = f"The sidecar logs in with {mechanism}, which the configuration of {part.name} does not allow."
            advice = f"Add it to setParameter.authenticationMechanisms, or {otherwise}."
            yield warning(Code.PmmMechanismDisabled, cluster.ref, message, advice)
