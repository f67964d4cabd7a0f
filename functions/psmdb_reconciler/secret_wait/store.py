"""Fills the users Secret from the store that `users-source` names."""

import re
from fnmatch import fnmatchcase

from psmdb_reconciler.model.actions import WriteSecret
from psmdb_reconciler.model.decision import Outcomes, Probe
from psmdb_reconciler.model.errors import Forbidden, Unreachable
from psmdb_reconciler.model.findings import Code, blocked, unknown, warning
from psmdb_reconciler.model.guards import ownership
from psmdb_reconciler.model.probes import ReadStore, StoredValue
from psmdb_reconciler.model.proofs import basis_of
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.psmdb.claims import Use
from psmdb_reconciler.psmdb.objects import BACKUP, MANAGED_BY, RECONCILER, RESTORE
from psmdb_reconciler.psmdb.pmm import PMM_KEYS, credential_fault
from psmdb_reconciler.psmdb.users import CORE_KEYS, SEARCH, backup_faults, text_fault, unusable_because


def reads_store(snapshot: Snapshot) -> bool:
    return bool(snapshot.asked.users_source) and "store" in snapshot.settings.probes


def store_differs(snapshot: Snapshot) -> Outcomes:
    cluster, url = snapshot.cluster, snapshot.asked.users_source
    allowed = (pattern.replace("{namespace}", cluster.namespace) for pattern in snapshot.settings.allowed_store_paths)
    # doctor does not know the allowance. It reads no store, and wants only the basis.
    if reads_store(snapshot) and not any(fnmatchcase(url, pattern) for pattern in allowed):
        message = f"{url} is not among the store paths allowed for namespace {cluster.namespace}, so it was not read."
        yield blocked(Code.StoreNotAllowed, cluster.ref, message, "See the setting --allow-store-path.")
    elif obstacle := next(ownership.refusals(snapshot, cluster.users_secret, Use.USERS, ["the store's values"]), None):
        yield obstacle
    else:
        basis = f"{url} {basis_of(snapshot.users)}"
        yield Probe(basis, lambda: _read(snapshot, url), "the Secret has its values", poll=True)


def backups_unreadable(snapshot: Snapshot) -> Outcomes:
    for kind, what in ((BACKUP, "backup"), (RESTORE, "restore")):
        try:
            snapshot.source.objects(kind)
        except Forbidden as error:
            message = f"New passwords from the store do not wait for a running {what}: {error}."
            yield warning(Code.ReadFailed, snapshot.cluster.ref, message, "Grant that access; see docs/security.md.")


def _read(snapshot: Snapshot, url: str) -> Outcomes:
    answer = snapshot.answers.get(request := ReadStore(url))
    if answer is None:
        yield request
    elif isinstance(answer, Unreachable):
        ref = f"Secret/{snapshot.cluster.users_secret}"
        advice = "Put the ten MONGODB_* keys at that path, as a JSON object, or correct psmdb-reconciler/users-source."
        if not re.search("absent|NotFound", str(answer)):
            advice = "Mend the store, or our access to it. The next sweep tries again."
        yield unknown(Code.StoreUnavailable, ref, f"{url} could not be read: {answer}.", advice)
    else:
        yield from _fill(snapshot, url, answer)


def _fill(snapshot: Snapshot, url: str, answer: StoredValue) -> Outcomes:
    name, users, stored = snapshot.cluster.users_secret, snapshot.users, answer.value
    sharing = snapshot.with_others_using(name, Use.USERS)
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
    current = users.data if users else {}
    if faults:
        message = f"In {url}, {'; '.join(faults)}."
        yield blocked(Code.StoreValueInvalid, f"Secret/{name}", message, "Correct it in the store.")
    elif changes := {key: value for key, value in values.items() if current.get(key) != value}:
        labels = {} if users else {MANAGED_BY: RECONCILER}
        yield WriteSecret(
            Use.USERS, name, users, changes, f"from {url}", labels=labels, asked=True, source_version=answer.version
        )
