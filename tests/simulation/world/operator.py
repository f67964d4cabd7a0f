"""One pass of the Percona operator, in the order of its Reconcile. tests/conformance holds it against the real one."""

import base64
import hashlib
from urllib.parse import quote_plus

from tests.simulation.world import backups, restores, workloads
from tests.simulation.world.api import CLUSTERS, Refused, annotations_of, controlled_by, dig, encoded, labels_of
from tests.simulation.world.kubelet import is_outdated, run_pods, stop_container
from tests.simulation.world.names import (
    BACKUP,
    CLUSTER,
    CLUSTER_ADMIN,
    ENCRYPTION_KEY,
    INTERNAL,
    KEY,
    KEYFILE,
    OPERATOR,
    PMM_TOKEN,
    SSL,
    SSL_INTERNAL,
    SYSTEM_KEYS,
    SYSTEM_USERS,
    USER_ADMIN,
    USERS,
    login_in,
)

_AUTH_ERROR = "dial: auth error: (AuthenticationFailed) Authentication failed."


class PassFailed(Exception):
    pass


def certificate_names(namespace):
    def local(part):
        plain = [f"{CLUSTER}-{part}{suffix}" for suffix in ("", f".{namespace}", f".{namespace}.svc.cluster.local")]
        return plain + [f"*.{name}" for name in plain]

    def exported(part):
        return [f"{wildcard}{CLUSTER}-{part}.{namespace}.svc.clusterset.local" for wildcard in ("", "*.")]

    shard = ["localhost", *local("rs0"), *exported("rs0"), f"*.{namespace}.svc.clusterset.local"]
    return shard + local("mongos") + local("cfg") + exported("mongos") + exported("cfg")


def with_escaped(data):
    return data | {f"{key}_ESCAPED": quote_plus(value, safe="").encode() for key, value in data.items()}


class OperatorPass:
    def __init__(self, world, site):
        self._world, self._site, self._api = world, site, world.api
        self._groups = workloads.groups_of(site)
        self._replica_sets = list(dict.fromkeys(group.replica_set for group in self._groups))
        self._status = dict(site.cluster.get("status", {}))

    def run(self):
        try:
            self._fill_users_secret()
            self._sync_internal_secret()
            self._make_certificates()
            self._make_keys()
            self._update_stateful_sets()
            for replica_set in self._replica_sets:
                self._look_after(replica_set)
            for user in self._site.spec("users") or ():
                self._set_custom_user(user)
            backups.configure_agents(self._world, self._site, self._status)
            self._write_status(self._state(), None)
        except PassFailed as failure:
            self._write_status("error", f"Error: {failure}")

    def _create(self, name, data, *, owned=False, type_="Opaque"):
        metadata = {"name": name, "labels": workloads.LABELS}
        if owned:
            metadata["ownerReferences"] = controlled_by(self._site.cluster)
        try:
            secret = {"metadata": metadata, "type": type_, "data": encoded(data)}
            self._api.create("secrets", self._site.namespace, secret, OPERATOR)
        except Refused as refusal:
            raise PassFailed(refusal.status["message"]) from None

    def _update(self, name, patch):
        try:
            self._api.patch("secrets", self._site.namespace, name, patch, OPERATOR)
        except Refused as refusal:
            raise PassFailed(refusal.status["message"]) from None

    def _fill_users_secret(self):
        users = self._site.data(USERS)
        if users is None:
            self._create(USERS, self._world.new_users())
        elif missing := [key for key in SYSTEM_KEYS if key not in users]:
            made = self._world.new_users()
            self._update(USERS, {"data": encoded({key: made[key] for key in missing})})

    def _sync_internal_secret(self):
        site = self._site
        users, internal = site.data(USERS), site.data(INTERNAL)
        if internal is None:
            self._create(INTERNAL, with_escaped(users))
        elif site.state == "ready" and internal != (wanted := with_escaped(users)):
            changed = [user for user in SYSTEM_USERS if login_in(users, user) != login_in(internal, user)]
            if changed:
                self._rotate(changed, internal, users)
            if BACKUP in changed:
                self._kill("backup-agent")
            if users.get(PMM_TOKEN) != internal.get(PMM_TOKEN):
                self._kill("pmm-client")
            self._update(INTERNAL, {"data": dict.fromkeys(internal) | encoded(wanted)})

    def _rotate(self, changed, old, new):
        """It has no rollback."""
        site = self._site
        for replica_set in self._replica_sets:
            if not (site.is_up(replica_set) and site.accepts(replica_set, login_in(old, USER_ADMIN))):
                raise PassFailed(f"manage sys users: {_AUTH_ERROR}")
            accepted = site.users[replica_set]
            for user in changed:
                (old_name, _), (name, password) = login_in(old, user), login_in(new, user)
                if old_name not in accepted or (name != old_name and name in accepted):
                    raise PassFailed("manage sys users: mongo: update system users: update user")
                del accepted[old_name]
                accepted[name] = password
                if self._world.operator_is_cut_off():
                    raise PassFailed("manage sys users: connection reset by peer")

    def _kill(self, container):
        """It lists the pods by a label that a shard's hidden and non-voting members lack."""
        for member in self._site.members.values():
            if labels_of(member.pod)[workloads.COMPONENT] in ("mongod", "cfg"):
                stop_container(self._world, self._site, member, container)
        if self._world.kubelet_is_quick:
            self._world.kubelet_is_quick = False
            run_pods(self._world, self._site)

    def _is_supplied(self, name):
        secret = self._site.get("secrets", name)
        owners = dig(secret, "metadata", "ownerReferences") or ()
        return secret and all(owner["uid"] != self._site.cluster["metadata"]["uid"] for owner in owners)

    def _make_certificates(self):
        site, mint = self._site, self._world.mint
        if self._is_supplied(SSL):
            return
        if site.data(SSL) is None and self._is_supplied(SSL_INTERNAL):
            original = site.get("secrets", SSL_INTERNAL)
            metadata = {key: original["metadata"].get(key) for key in ("labels", "annotations", "ownerReferences")}
            self._api.create("secrets", site.namespace, original | {"metadata": metadata | {"name": SSL}}, OPERATOR)
            return
        for name in (SSL, SSL_INTERNAL):
            if site.data(name) is None:
                data = mint.tls_secret(mint.authority("O=Root CA"), "O=PSMDB", certificate_names(site.namespace), 36500)
                self._create(name, data, owned=True, type_="kubernetes.io/tls")

    def _make_keys(self):
        if self._site.data(KEYFILE) is None:
            self._create(KEYFILE, {"mongodb-key": base64.b64encode(self._world.random.randbytes(768))}, owned=True)
        if self._site.data(KEY) is None:
            self._create(KEY, {ENCRYPTION_KEY: self._world.new_key()})

    def _update_stateful_sets(self):
        site = self._site
        for group in self._groups:
            spec, current = workloads.stateful_set_spec(site, group), site.get("statefulsets", group.name)
            if current is None:
                labels, owners = spec["selector"]["matchLabels"], controlled_by(site.cluster)
                metadata = {"name": group.name, "labels": labels, "ownerReferences": owners}
                self._api.create("statefulsets", site.namespace, {"metadata": metadata, "spec": spec}, OPERATOR)
            elif current["spec"] != spec:
                self._api.patch("statefulsets", site.namespace, group.name, {"spec": spec}, OPERATOR)
        self._smart_update()

    def _smart_update(self):
        """One outdated pod at a time, while all are ready and no backup runs."""
        site = self._site
        if self._all_run() and not backups.running(site):
            outdated = [name for name, member in site.members.items() if is_outdated(site, member)]
            if outdated:
                self._api.delete("pods", site.namespace, max(outdated), OPERATOR)

    def _all_run(self):
        return len(self._site.running) == sum(group.size for group in self._groups)

    def _look_after(self, replica_set):
        """Makes the system users, and later any that is missing. It never resets a password."""
        site, internal = self._site, self._site.data(INTERNAL)
        if site.spec("pause") or not site.is_up(replica_set) or restores.is_restoring_files(site):
            return
        if replica_set not in site.users:
            site.users[replica_set] = dict(login_in(internal, user) for user in SYSTEM_USERS)
        if not all(site.accepts(replica_set, login_in(internal, user)) for user in (CLUSTER_ADMIN, USER_ADMIN)):
            raise PassFailed(_AUTH_ERROR)
        for user in SYSTEM_USERS:
            site.users[replica_set].setdefault(*login_in(internal, user))
        known = {replica_set: {"initialized": True, "ready": 0, "size": 0}}
        self._status["replsets"] = self._status.get("replsets", {}) | known

    def _set_custom_user(self, user):
        """It goes by its own note on the Secret, and never tries the password."""
        site, name, reference = self._site, user["name"].encode(), user["passwordSecretRef"]
        password = (site.data(reference["name"]) or {}).get(reference.get("key", "password"))
        if not (password and site.state == "ready" and site.is_up(site.home)):
            return
        digest, accepted = hashlib.sha256(password).hexdigest(), site.users.get(site.home, {})
        note = f"percona.com/{CLUSTER}-{user['name']}-hash"
        if name not in accepted or annotations_of(site.get("secrets", reference["name"])).get(note) != digest:
            accepted[name] = password
            self._update(reference["name"], {"metadata": {"annotations": {note: digest}}})

    def _state(self):
        site = self._site
        if site.spec("pause"):
            return "stopping" if site.members else "paused"
        rolling = any(is_outdated(site, member) for member in site.members.values())
        if rolling or not self._all_run() or restores.is_restoring_files(site):
            return "initializing"
        if self._world.operator_version >= (1, 22) and site.spec("backup", "storages"):
            if not site.accepts(site.home, login_in(site.data(INTERNAL), BACKUP)):
                raise PassFailed(f"new pbm connection: {_AUTH_ERROR}")
            if not self._status.get("backupConfigHash"):
                return "initializing"
        return "ready"

    def _write_status(self, state, message):
        site, conditions = self._site, self._status.get("conditions", [])
        if all(condition["type"] != state for condition in conditions):
            conditions = [*conditions, {"type": state, "status": "True", "lastTransitionTime": self._world.clock.stamp}]
        status = self._status | {
            "state": state,
            "message": message,
            "conditions": conditions,
            "observedGeneration": site.cluster["metadata"]["generation"],
            "size": sum(group.size for group in self._groups),
            "ready": len(site.running),
        }
        self._api.patch(CLUSTERS, site.namespace, CLUSTER, {"status": status}, OPERATOR, "status")
