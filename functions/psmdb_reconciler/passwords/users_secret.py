"""What can be wrong with the users Secret once it exists, or with the choice of it."""

from ..model.checks import Outcomes
from ..model.findings import Code, Finding, blocked, info, invalid_value, listed, supplier_patch, warning, yaml_patch
from ..model.snapshot import Snapshot
from ..psmdb.cluster import Cluster
from ..psmdb.custom_users import custom_users
from ..psmdb.objects import OPERATOR, created_at, text
from ..psmdb.references import Use, internal_secret_of
from ..psmdb.secret import Secret, text_fault
from ..psmdb.users import CORE_KEYS, DATABASE_ADMIN, SEARCH, backup_faults, duplicate_usernames, value_faults
from ..suppliers import marked_owner


def users_value_invalid(snapshot: Snapshot) -> Outcomes:
    if (users := snapshot.users) is None:
        return
    faults = backup_faults(users.readable) if snapshot.cluster.enabled("backup") else {}
    faults |= value_faults(users.readable, snapshot.versions, snapshot.system_users)
    for key, fault in faults.items():
        yield invalid_value(users.ref, key, fault)
    if duplicates := duplicate_usernames(users.readable, snapshot.system_users):
        message, advice = f"{', '.join(duplicates)} do not all differ.", "Give each system user its own name."
        yield blocked(Code.DuplicateUsername, users.ref, message, advice).at_keys(*duplicates)
    if users.immutable:
        advice = "Recreate it with the same values, without immutable, before changing any password."
        yield warning(Code.ImmutableUsersSecret, users.ref, f"Secret {users.name} is immutable.", advice)


def custom_password_invalid(snapshot: Snapshot) -> Outcomes:
    for user in custom_users(snapshot.cluster):
        secret = snapshot.secret(user.secret)
        if secret and user.key in secret.readable and (fault := text_fault(secret.data[user.key])):
            yield invalid_value(secret.ref, user.key, fault)


def search_user_not_supplied(snapshot: Snapshot) -> Outcomes:
    if SEARCH not in snapshot.system_users or not (supplier := snapshot.supplier(snapshot.cluster.users_secret)):
        return
    users = snapshot.users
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
    cluster, users, name = snapshot.cluster, snapshot.users, snapshot.cluster.users_secret
    owner = internal_secret_of(users) if users else ""
    if claimants := snapshot.view.using(name, Use.INTERNAL):
        owner = claimants[0].name
    if owner:
        effect = "no password can be rotated" if owner == cluster.name else f"it follows {owner}'s passwords"
        message = f"secrets.users names {name}, the internal Secret of {owner}, so {effect}."
        advice = "Do not edit that Secret. Copy all but its _ESCAPED keys to a new Secret, and name the copy."
        patch = _own_users_secret(cluster)
        yield blocked(Code.UsersSecretIsInternal, f"Secret/{name}", message, advice, patch=patch).at("secrets.users")


def users_secret_shared(snapshot: Snapshot) -> Outcomes:
    name = snapshot.cluster.users_secret
    others = snapshot.others_using(name, Use.USERS)
    # The sites of one replica set must have the same passwords.
    if others := [other for other in others if not (other.unmanaged or snapshot.cluster.unmanaged)]:
        message = f"Secret {name} is also the users Secret of {listed(sorted(other.name for other in others))}."
        advice = "Copy it under a name of this cluster's own first, then point the cluster at the copy."
        patch = _own_users_secret(snapshot.cluster)
        yield warning(Code.SharedUsersSecret, f"Secret/{name}", message, advice, patch=patch)


def _own_users_secret(cluster: Cluster) -> str:
    return yaml_patch(cluster.ref, {"spec": {"secrets": {"users": f"{cluster.name}-users"}}})


def users_secret_generated_or_deleted(snapshot: Snapshot) -> Outcomes:
    if (users := snapshot.users) is None:
        return
    if users.made_by_operator and not marked_owner(users) and not snapshot.cluster.uses_vault:
        yield _generated(snapshot, users)
    elif snapshot.cluster.deletes_secrets and (owner := snapshot.users_secret_manager):
        ref, name = users.ref, users.name
        message = f"The delete-psmdb-pvc finalizer deletes Secret {name} with the cluster, though {owner} manages it."
        if snapshot.gate_holds("users", name):
            message += " The gate stops the operator from recreating it."
            yield info(Code.SecretDeletedWithCluster, ref, message, "Keep the values somewhere else too.")
        else:
            yield warning(Code.SecretDeletedWithCluster, ref, message, "Gate the namespace, or drop the finalizer.")


def _generated(snapshot: Snapshot, users: Secret) -> Finding:
    message = f"The operator generated Secret {users.name}."
    if (supplier := snapshot.supplier(users.name)) is None:
        advice = "Keep a copy of it with your backups."
        if _replaced_a_deleted_one(snapshot, users):
            message += " It took the place of a deleted one, whose passwords the operator replaces with random ones."
            advice = "If you chose those passwords, put them back into this Secret. Otherwise keep a copy of it."
        return info(Code.GeneratedByOperator, users.ref, message, advice)
    if (takeover := supplier.takeover) is None:
        message += f" {supplier.ref} has not replaced its values yet."
        return warning(Code.GeneratedByOperator, users.ref, message, "The operator rotates to them once it has.")
    command = takeover.secret_annotation and snapshot.kubectl("annotate secret", users.name, takeover.secret_annotation)
    message += f" {supplier.ref} will not overwrite a Secret that it did not make."
    return blocked(Code.GeneratedByOperator, users.ref, message, takeover.advice, command)


def _replaced_a_deleted_one(snapshot: Snapshot, users: Secret) -> bool:
    """The operator makes the internal Secret from the users Secret. A tool that restores both keeps no such order."""
    if users.data_managers != [OPERATOR] or snapshot.internal is None:
        return False
    made, internal_made = created_at(users.raw), created_at(snapshot.internal.raw)
    return made is not None and internal_made is not None and made > internal_made


def helm_secret_unused(snapshot: Snapshot) -> Outcomes:
    cluster, name = snapshot.cluster, snapshot.cluster.helm_secret
    if snapshot.view.using(name, Use.USERS) or snapshot.unresolved(cluster.users_secret):
        return
    secret = snapshot.secret(name)
    if not _is_meant_for_cluster(snapshot, name, secret):
        return
    message = f"Secret {name} holds credentials, but the cluster uses {cluster.users_secret}."
    message += " Repointing a live cluster rotates its passwords."
    if secret and duplicate_usernames(secret.readable):
        message += f" That rotation would fail midway, because the usernames in {name} do not all differ."
    advice = "Apply this patch before the first install. On a live cluster, apply it only if you mean to rotate."
    patch = yaml_patch("Helm values (in a CR, the same under spec)", {"secrets": {"users": name}})
    yield warning(Code.UnusedUsersSecret, f"Secret/{name}", message, advice, patch=patch)


def _is_meant_for_cluster(snapshot: Snapshot, name: str, secret: Secret | None) -> bool:
    cluster = snapshot.cluster
    names_its_own = text(cluster.spec, "secrets", "users")
    telling = set(CORE_KEYS)
    if names_its_own:
        # An application may hold a copy of the one login that is meant for people.
        telling -= set(DATABASE_ADMIN.keys)
    if secret:
        return bool(telling & secret.data.keys())
    if snapshot.source.live or (supplier := snapshot.supplier(name)) is None:
        return False
    if supplier.declared_keys is not None:
        return bool(supplier.declared_keys & telling)
    # The keys are unknown, so only a cluster that is left with no users Secret suggests a slip.
    return not (names_its_own or snapshot.users or snapshot.supplier(cluster.users_secret) or cluster.uses_vault)
