"""Fills the users Secret from the store that `users-source` names."""

from fnmatch import fnmatchcase

from psmdb_reconciler.engine.prober import Probes, probe_when_changed
from psmdb_reconciler.model.decision import Decision, WriteSecret, report
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.model.findings import Code, blocked, pending, unknown
from psmdb_reconciler.model.guards import owned_elsewhere, users_write_obstacle
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER, Obj
from psmdb_reconciler.psmdb.pmm import PMM_KEYS, credential_fault
from psmdb_reconciler.psmdb.secret import revision
from psmdb_reconciler.psmdb.users import CORE_KEYS, is_mongodb_key, text_fault, unusable_because

_SEARCH_KEYS = ("MONGODB_SEARCH_USER", "MONGODB_SEARCH_PASSWORD")


def fill_from_store(snapshot: Snapshot, probes: Probes, state: Obj) -> Decision:
    cluster, url = snapshot.cluster, snapshot.asked.users_source
    if not url or not probes.enabled("store"):
        return Decision()
    allowed = (pattern.replace("{namespace}", cluster.namespace) for pattern in snapshot.settings.allowed_store_paths)
    if not any(fnmatchcase(url, pattern) for pattern in allowed):
        message = f"{url} is not among the store paths allowed for namespace {cluster.namespace}, so it was not read."
        return report(blocked(Code.StoreNotAllowed, cluster.ref, message, "See the setting --allow-store-path."))
    if finding := owned_elsewhere(snapshot, cluster.users_secret, ["the store's values"]):
        return report(finding)
    key = f"{url} {revision(snapshot.users)} {revision(snapshot.internal)} {cluster.ready}"
    return probe_when_changed(state, key, probes, lambda: _read_and_fill(snapshot, probes, url), poll=True)


def _read_and_fill(snapshot: Snapshot, probes: Probes, url: str) -> Decision:
    cluster, users = snapshot.cluster, snapshot.users
    ref = f"Secret/{cluster.users_secret}"
    try:
        stored = probes.read_store(url)
    except Unreachable as error:
        return report(unknown(Code.StoreUnavailable, ref, f"{url} could not be read: {error}."))
    # With pmm-secret set, the PMM keys are pmm-enable's to write.
    wanted = (*CORE_KEYS, *_SEARCH_KEYS, *(() if snapshot.asked.pmm_secret else PMM_KEYS))
    faults = [f"{key} is not a string" for key in wanted if not isinstance(stored.get(key, ""), str)]
    values = {key: stored[key].encode(errors="surrogatepass") for key in wanted if isinstance(stored.get(key), str)}
    if not faults:
        faults = unusable_because(values, snapshot.versions)
        for key in sorted(values.keys() - set(CORE_KEYS)):
            if fault := credential_fault(key, values[key]) if key in PMM_KEYS else text_fault(values[key]):
                faults.append(f"{key} {fault}")
    if faults:
        return report(
            blocked(Code.StoreValueInvalid, ref, f"In {url}, {'; '.join(faults)}.", "Correct it in the store.")
        )

    current = users.data if users else {}
    changes = {key: value for key, value in values.items() if current.get(key) != value}
    if not changes:
        return Decision()
    if obstacle := users_write_obstacle(snapshot, sorted(changes), asked=True):
        return report(obstacle)
    if any(is_mongodb_key(key) and key in current for key in changes):
        for each in (
            snapshot,
            *(Snapshot(snapshot.view, other) for other in snapshot.others_using(cluster.users_secret)),
        ):
            if not each.cluster.ready and each.data_evidence:
                message = f"{url} has new passwords, which wait until {each.cluster.name} is ready."
                return report(pending(Code.WriteDeferred, ref, message))
    labels = {} if users else {MANAGED_BY: RECONCILER}
    return Decision(actions=[WriteSecret(cluster.users_secret, users, changes, f"from {url}", labels=labels)])
