"""Tries the logins of `spec.users`. The operator never asks MongoDB whether they still work."""

from psmdb_reconciler.model.checks import CallAt, Outcomes, Probe
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code, awaited, blocked
from psmdb_reconciler.model.probes import TryLogin
from psmdb_reconciler.model.proofs import basis_of, untried
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.passwords.drift import PATIENCE
from psmdb_reconciler.passwords.logins import last_restore, unverified, why_no_login
from psmdb_reconciler.psmdb.custom_users import CustomUser, custom_users, home_of_custom_users, is_applied
from psmdb_reconciler.psmdb.secret import Secret

_MAX_USERS = 50


def login_rejected(snapshot: Snapshot) -> Outcomes:
    cluster, internal = snapshot.cluster, snapshot.internal
    home = home_of_custom_users(cluster)
    reason = why_no_login(snapshot) if cluster.ready else "the operator sets them only when the cluster is ready"
    if reason or home is None or cluster.unmanaged:
        yield untried(f"logins were not tried: {reason or 'the cluster is unmanaged'}")
        return
    # The operator skips a custom user who has a system user's name.
    reserved = {internal.data.get(user.user_key) for user in snapshot.system_users if internal}
    users = [user for user in custom_users(cluster) if user.name.encode(errors="replace") not in reserved]
    secrets = {user: snapshot.secret(user.secret) for user in users[:_MAX_USERS] if not user.restricted}
    read = {secret.name: secret for secret in secrets.values() if secret}
    basis = f"{cluster.generation} {last_restore(snapshot)} {basis_of(*read.values())}"
    yield Probe(basis, lambda: _try_all(snapshot, home.name, secrets, total=len(users)), "every login works")


def _try_all(snapshot: Snapshot, replica_set: str, secrets: dict[CustomUser, Secret | None], *, total: int) -> Outcomes:
    tried = [
        (user, secret, TryLogin(replica_set, login))
        for user, secret in secrets.items()
        if secret and (login := user.login(secret))
    ]
    for user, secret, request in tried:
        answer = snapshot.answers.get(request)
        if answer is None:
            yield request
        elif isinstance(answer, Unreachable):
            yield unverified(snapshot, replica_set, answer)
        elif not answer:
            yield from _rejection(snapshot, user, secret)
    if len(tried) < total or not tried:
        yield untried(f"{len(tried)} of {total} logins were tried")


def _rejection(snapshot: Snapshot, user: CustomUser, secret: Secret) -> Outcomes:
    cluster = snapshot.cluster
    message = f"MongoDB rejects the password in Secret {secret.name} for custom user {user.name} of {user.database}."
    changed = max(filter(None, (secret.written_at, cluster.status_written_at)), default=snapshot.now)
    if is_applied(cluster, user, secret):
        advice = "Remove this user's percona.com/ annotation from that Secret, so that the operator sets it again; or:"
        yield blocked(Code.LoginRejected, secret.ref, message, advice, snapshot.our_command("recover"))
    elif snapshot.now - changed < PATIENCE:
        yield awaited(Code.LoginRejected, secret.ref, f"{message} The operator has yet to set it.", "Wait.")
        yield CallAt(min(changed, snapshot.now) + PATIENCE)
    else:
        yield blocked(Code.LoginRejected, secret.ref, f"{message} The operator has not set it.", "Read its log.")
