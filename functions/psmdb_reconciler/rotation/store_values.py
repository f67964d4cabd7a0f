"""What of a store's value belongs in the users Secret."""

from psmdb_reconciler.model.probes import StoredValue
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.model.stores import is_allowed
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.pmm import PMM_KEYS, credential_fault
from psmdb_reconciler.psmdb.secret import Data
from psmdb_reconciler.psmdb.users import CORE_KEYS, SEARCH, backup_faults, blocked_rename, text_fault, unusable_because


def reads_store(snapshot: Snapshot) -> bool:
    return bool(snapshot.asked.users_source) and "store" in snapshot.settings.probes


def may_read(snapshot: Snapshot) -> bool:
    allowed = snapshot.settings.allowed_store_paths
    return reads_store(snapshot) and is_allowed(snapshot.asked.users_source, allowed, snapshot.cluster.namespace)


def usable_values(snapshot: Snapshot, answer: StoredValue) -> tuple[dict[str, bytes], list[str]]:
    """The values, and what is wrong with them."""
    stored, sharing = answer.value, snapshot.with_others_using(snapshot.cluster.users_secret, Use.USERS)
    # Where any cluster on this Secret has pmm-secret, the PMM keys are pmm-enable's to write.
    from_pmm_secret = any(each.asked.pmm_secret for each in sharing)
    wanted = (*CORE_KEYS, *SEARCH.keys, *(() if from_pmm_secret else PMM_KEYS))
    faults = [f"{key} is not a string" for key in wanted if not isinstance(stored.get(key, ""), str)]
    values = {key: stored[key].encode(errors="surrogatepass") for key in wanted if isinstance(stored.get(key), str)}
    if not faults:
        faults = unusable_because(values, snapshot.versions, snapshot.system_users)
        if any(each.cluster.enabled("backup") for each in sharing):
            faults += [f"{key} {fault}" for key, fault in backup_faults(values).items()]
        for key in sorted(values.keys() - set(CORE_KEYS)):
            fault = credential_fault(key, values[key]) if key in PMM_KEYS else text_fault(values[key])
            if fault and f"{key} {fault}" not in faults:
                faults.append(f"{key} {fault}")
    return values, faults or _taken_names(snapshot, values)


def _taken_names(snapshot: Snapshot, values: Data) -> list[str]:
    """The operator would fail at each try to set such a name."""
    users, internal = snapshot.users, snapshot.internal
    user = blocked_rename(values, internal.data) if internal else None
    if not (user and users) or users.data.get(user.user_key) == values[user.user_key] or not snapshot.data_evidence:
        return []
    return [f"{user.user_key} is the name that another system user has in MongoDB"]
