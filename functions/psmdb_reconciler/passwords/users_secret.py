"""What can be wrong with the users Secret once it exists, or with the choice of it."""

from psmdb_reconciler.model.checks import Outcomes
from psmdb_reconciler.model.findings import Code, Finding, blocked, info, warning
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.suggestions import supplier_patch, yaml_patch
from psmdb_reconciler.psmdb.claims import Use, internal_secret_of
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.custom_users import custom_users
from psmdb_reconciler.psmdb.objects import text
from psmdb_reconciler.psmdb.pmm import pmm_entries
from psmdb_reconciler.psmdb.secret import Secret
from psmdb_reconciler.psmdb.users import (
    CORE_KEYS,
    DATABASE_ADMIN,
    SEARCH,
    backup_faults,
    duplicate_usernames,
    text_fault,
    value_faults,
)
from psmdb_reconciler.suppliers import marked_owner


def users_value_invalid(snapshot: Snapshot) -> Outcomes:
    if (users := snapshot.users) is None:
        return
    faults = backup_faults(users.readable) if snapshot.cluster.enabled("backup") else {}
    for key, fault in (faults | value_faults(users.readable, snapshot.versions, snapshot.system_users)).items():
        fix = "Correct the value at its source; it is never trimmed for you."
        yield blocked(Code.SecretValueInvalid, users.ref, f"{key} {fault}.", fix).at_keys(key)
    if duplicates := duplicate_usernames(users.readable, snapshot.system_users):
        message = f"{', '.join(duplicates)} do not all differ."
        yield blocked(Code.DuplicateUsername, users.ref, message, "Give each system user its own name.").at_keys(
            *duplicates
        )
    if users.immutable:
        fix = "Recreate it with the same values, without immutable, before changing any password."
        yield warning(Code.ImmutableUsersSecret, users.ref, f"Secret {users.name} is immutable.", fix)


def custom_password_invalid(snapshot: Snapshot) -> Outcomes:
    for user in custom_users(snapshot.cluster):
        secret = snapshot.secret(user.secret)
        if secret and user.key in secret.readable and (fault := text_fault(secret.data[user.key])):
            fix = "Correct the value at its source; it is never trimmed for you."
            yield blocked(Code.SecretValueInvalid, secret.ref, f"{user.key} {fault}.", fix).at_keys(user.key)


def search_user_not_supplied(snapshot: Snapshot) -> Outcomes:
    users = snapshot.users
    if SEARCH not in snapshot.system_users or not (supplier := snapshot.supplier(snapshot.cluster.users_secret)):
        return
    delivered = supplier.declared_keys
    if delivered is None:
        delivered = frozenset(users.data if users else SEARCH.keys)
    if not supplier.keeps_other_keys(users) and (missing := [key for key in SEARCH.keys if key not in delivered]):
        message = (
            f"{supplier.ref} does not deliver {', '.join(missing)}. The operator makes them up,"
            " and rotates the search user each time that they are removed."
        )
        advice, patch = f"Have {supplier.ref} deliver these keys.", supplier_patch(supplier, missing)
        yield warning(Code.SecretKeyMissing, f"Secret/{supplier.target}", message, advice, patch=patch)


def users_secret_is_internal(snapshot: Snapshot) -> Outcomes:
    cluster, users = snapshot.cluster, snapshot.users
    whose = [each.name for each in snapshot.view.using(cluster.users_secret, Use.INTERNAL)]
    if owner := next(iter(whose), internal_secret_of(users) if users else ""):
        effect = "no password can be rotated" if owner == cluster.name else f"it follows {owner}'s passwords"
        yield blocked(
            Code.UsersSecretIsInternal,
            f"Secret/{cluster.users_secret}",
            f"secrets.users names {cluster.users_secret}, the internal Secret of {owner}, so {effect}.",
            "Do not edit that Secret. Copy its keys, without the _ESCAPED ones, to a new Secret, and name the copy.",
            patch=_own_users_secret(cluster),
        ).at("secrets.users")


def _own_users_secret(cluster: Cluster) -> str:
    return yaml_patch(cluster.ref, {"spec": {"secrets": {"users": f"{cluster.name}-users"}}})


def users_secret_generated_or_deleted(snapshot: Snapshot) -> Outcomes:
    if (users := snapshot.users) is None:
        return
    if users.made_by_operator and not marked_owner(users) and not snapshot.cluster.uses_vault:
        yield _generated(snapshot, users)
    elif snapshot.cluster.deletes_secrets and (owner := snapshot.users_secret_manager):
        gated = snapshot.gate_holds("users", users.name)
        yield (info if gated else warning)(
            Code.SecretDeletedWithCluster,
            users.ref,
            f"The delete-psmdb-pvc finalizer deletes Secret {users.name} with the cluster, though {owner} manages it."
            + (" The gate stops the operator from recreating it." if gated else ""),
            "Keep the values somewhere else too." if gated else "Gate the namespace, or drop the finalizer.",
        )


def _generated(snapshot: Snapshot, users: Secret) -> Finding:
    message = f"The operator generated Secret {users.name}."
    if (supplier := snapshot.supplier(users.name)) is None:
        return info(Code.GeneratedByOperator, users.ref, message, "Keep a copy of it with your backups.")
    if (takeover := supplier.takeover) is None:
        message += f" {supplier.ref} has not replaced its values yet."
        return warning(Code.GeneratedByOperator, users.ref, message, "The operator rotates to them once it has.")
    command = takeover.secret_annotation and snapshot.kubectl("annotate secret", users.name, takeover.secret_annotation)
    message += f" {supplier.ref} will not overwrite a Secret that it did not make."
    return blocked(Code.GeneratedByOperator, users.ref, message, takeover.advice, command)


def users_secret_shared(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    if others := snapshot.others_using(cluster.users_secret, Use.USERS):
        names = ", ".join(sorted(other.name for other in others)[:5]) + (" and more" if len(others) > 5 else "")
        yield warning(
            Code.SharedUsersSecret,
            f"Secret/{cluster.users_secret}",
            f"Secret {cluster.users_secret} is also the users Secret of {names}.",
            "Copy it under a name of this cluster's own first, then point the cluster at the copy.",
            patch=_own_users_secret(cluster),
        )


def helm_secret_unused(snapshot: Snapshot) -> Outcomes:
    cluster = snapshot.cluster
    name = cluster.helm_secret
    if snapshot.view.using(name, Use.USERS) or snapshot.unresolved(cluster.users_secret):
        return
    secret, by_default = snapshot.secret(name), not text(cluster.spec, "secrets", "users")
    # Where the cluster names its own, an application may hold a copy of the one login that is meant for people.
    telling = set(CORE_KEYS) - set(() if by_default else DATABASE_ADMIN.keys)
    if secret is None:
        if snapshot.source.live or (supplier := snapshot.supplier(name)) is None:
            return
        if (declared := supplier.declared_keys) is None:
            # Its keys are unknown, so only a cluster that is left with no users Secret suggests a slip.
            if not by_default or snapshot.users or snapshot.supplier(cluster.users_secret) or cluster.uses_vault:
                return
        elif not declared & telling:
            return
    elif not telling & secret.data.keys() and (not pmm_entries(secret.data) or snapshot.asked.pmm_secret == name):
        return
    message = (
        f"Secret {name} holds credentials, but the cluster uses {cluster.users_secret}."
        " Repointing a live cluster rotates its passwords."
    )
    if secret and duplicate_usernames(secret.readable):
        message += f" That rotation would fail midway, because the usernames in {name} do not all differ."
    yield warning(
        Code.UnusedUsersSecret,
        f"Secret/{name}",
        message,
        "Apply this patch before the first install. On a live cluster, apply it only if you mean to rotate.",
        patch=yaml_patch("Helm values (in a CR, the same under spec)", {"secrets": {"users": name}}),
    )
