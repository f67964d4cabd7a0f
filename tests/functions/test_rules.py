"""A seeded property: two clusters that name each other's Secrets, under any order of changes and faults.

Every write to a Secret is judged against the rules by the code below, which shares none with the guards.
"""

import random
from contextlib import suppress
from types import SimpleNamespace

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.model.errors import Failure
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import RESTORE, SECRET, STATEFUL_SET
from tests.support.samples import PMM2, mongodb_keys, tls_data, users
from tests.support.services import call

NAMES = ("a", "b")
OWN_CERTIFICATE = tls_data()


def trusts(one, other):
    return bool(pki.chain_to(pki.load_certificates(other["tls.crt"]), pki.load_certificates(one["ca.crt"])))


class Scene:
    def __init__(self, world, operator, proxy, vault, seed):
        self.world, self.operator, self.proxy, self.vault = world, operator, proxy, vault
        self.chance = random.Random(seed)
        self.running, self.restoring, self.broken_rules = {}, set(), []
        self.count, self.before = 0, None
        for name, other in (NAMES, NAMES[::-1]):
            choose = self.chance.choice
            named = {
                "users": choose([f"{name}-users"] * 3 + ["shared"] * 3 + [f"internal-{other}-users", f"{other}-ssl"]),
                "ssl": choose([f"{name}-ssl"] * 5 + [f"{other}-ssl"]),
            }
            world.create_cluster(PMM2 | {"secrets": named}, {"mode": "auto", "tls-issuer": "builtin"}, name)
            self.change_store(name)
            self.change_pmm_secret(name)
            self.annotate(name, choose(["users-source", "generate"]))
            self.annotate(name)

    def fresh(self, stem="value"):
        self.count += 1
        return f"{stem}-{self.count}"

    def annotate(self, name, key=None):
        other = NAMES[name == "a"]
        values = {
            "users-source": [f"vault://secret/{self.world.name}/{path}" for path in (name, name, other)],
            "pmm-secret": [f"{name}-pmm", f"{other}-pmm", f"{other}-users", None],
            "generate": ["both"],
            "tls-issuer": ["builtin", None],
            "rotate-ca": [self.fresh("token")],
            "tls-extra-names": [self.fresh("host"), "fe80::1%eth0"],
        }
        key = key or self.chance.choice(sorted(values))
        self.world.annotate({key: self.chance.choice(values[key])}, name)

    def change_store(self, name):
        values = {key: value.decode() for key, value in users(self.fresh()).items()}
        body, path = (
            {"data": values | {"PMM_SERVER_API_KEY": self.fresh()}},
            f"/v1/secret/data/{self.world.name}/{name}",
        )
        assert call(self.vault, "POST", path, json=body, headers={"X-Vault-Token": "root"}).status == 200

    def change_pmm_secret(self, name):
        self.world.put_secret(f"{name}-pmm", {"PMM_SERVER_API_KEY": self.fresh().encode()})

    def operator_passes(self, name):
        self.operator.reconcile(cluster := self.world.cluster(name))
        self.running.setdefault(name, self.world.data(cluster.ssl_secret))
        if self.chance.random() < 0.7:
            self.world.roll(name=name)
            self.running[name] = self.world.data(cluster.ssl_secret)
            self.world.set_state(self.chance.choice(["ready", "ready", "error"]), name)

    def delete_a_secret(self, name):
        cluster = self.world.cluster(name)
        with suppress(Failure):
            self.world.delete(
                SECRET, self.chance.choice([cluster.ssl_secret, cluster.our_ca_secret, cluster.users_secret])
            )

    def supply_a_certificate(self, name):
        self.world.put_secret(self.world.cluster(name).ssl_secret, OWN_CERTIFICATE)

    def toggle_restore(self, name):
        if name in self.restoring:
            self.world.delete(RESTORE, name)
        else:
            self.world.create(RESTORE, name, {"clusterName": name}, {"state": "running"})
        self.restoring ^= {name}

    def function_runs(self, name, faulty=True):
        functions = self.chance.choice([(), *((function,) for function in FUNCTION_NAMES)]) if faulty else ()
        forbidden = self.chance.choice(["statefulsets", "externalsecrets", "/secrets/", *["nothing"] * 9])
        killed_after = self.chance.choice([1, 2, 3, 99, 99, 99])

        def intercept(method, path):
            if faulty and (forbidden in path or len(self.proxy.writes) >= killed_after):
                return (403 if forbidden in path else 500), {}
            if method != "GET" and "/secrets" in path:
                self.judge_last_write(name)
                self.before = self.world.secrets()
            return None

        self.proxy.requests.clear()
        self.proxy.intercept = intercept
        store = {"vault_address": self.vault.url, "allowed_store_paths": ("vault://secret/{namespace}/*",)}
        reconciler = self.world.reconciler(*functions, kubeconfig=self.proxy.kubeconfig, probes=("store",), **store)
        with suppress(*[Failure] * faulty):
            reconciler.reconcile(self.world.name, name, poll=True)
        self.judge_last_write(name)
        return self.proxy.writes

    def judge_last_write(self, writer):
        before, self.before = self.before, None
        if before is None:
            return
        for name, after in self.world.secrets().items():
            if after != before.get(name):
                write = SimpleNamespace(name=name, old=before.get(name, {}), new=after, others=before)
                self.broken_rules += [f"{writer} wrote {name}: {rule}" for rule in self.rules_broken_by(writer, write)]

    def rules_broken_by(self, writer, write):
        clusters = {name: self.world.cluster(name) for name in NAMES}
        own, other = clusters[writer], clusters[NAMES[writer == "a"]]
        if write.old.keys() - write.new.keys():
            yield "a key was deleted"
        if write.name in (other.internal_secret, other.ssl_secret, other.our_ca_secret):
            yield "it belongs to the other cluster"
        changed = {key for key in mongodb_keys(write.new) if write.new[key] != write.old.get(key)}
        if write.name == own.internal_secret and changed and self.has_data(own):
            yield "the record of a database's passwords changed, unproven"
        if write.name == own.users_secret:
            for cluster in (cluster for cluster in clusters.values() if cluster.users_secret == write.name):
                yield from self.users_rules(cluster, write, changed)
        if write.name == own.ssl_secret:
            if write.old.get("tls.key") == OWN_CERTIFICATE["tls.key"]:
                yield "the user's certificate was replaced"
            if (pods := self.running.get(writer)) and "tls.crt" in pods:
                was_sound = not write.old or (trusts(pods, write.old) and trusts(write.old, pods))
                if was_sound and not (trusts(pods, write.new) and trusts(write.new, pods)):
                    yield "restarted pods and running ones would not trust each other"

    def has_data(self, cluster):
        return cluster.ready or self.world.kube.get(STATEFUL_SET, self.world.name, f"{cluster.name}-rs0") is not None

    def users_rules(self, cluster, write, changed):
        recorded = write.others.get(cluster.internal_secret, {})
        if any(recorded.get(key, value) != value for key, value in mongodb_keys(write.old).items()):
            yield f"{cluster.name} was in the middle of a rotation"
        if not write.old and len(mongodb_keys(write.new)) < 10:
            yield "a placeholder"
        if changed and self.has_data(cluster):
            if not all(write.new[key].startswith(b"value-") for key in changed if key.endswith("_PASSWORD")):
                yield f"random passwords beside the data of {cluster.name}"
            if changed & write.old.keys() and not cluster.ready:
                yield f"{cluster.name} was not ready"
            if cluster.name in self.restoring and any(recorded.get(key) != write.new[key] for key in changed):
                yield f"{cluster.name} was being restored"

    def step(self):
        steps = [self.annotate, self.change_store, self.change_pmm_secret, self.toggle_restore, self.delete_a_secret]
        steps += [self.supply_a_certificate, self.annotate, *[self.operator_passes] * 4, *[self.function_runs] * 9]
        self.chance.choice(steps)(self.chance.choice(NAMES))


@pytest.mark.parametrize("seed", range(6))
def test_no_rule_is_broken_and_the_writes_stop(world, operator, proxy, vault, seed):
    scene = Scene(world, operator, proxy, vault, seed)
    specs = [world.cluster(name).spec for name in NAMES]
    for name in NAMES:
        scene.function_runs(name, faulty=False)
    for _ in range(40):
        scene.step()
    quiet = any(not any([scene.function_runs(name, faulty=False) for name in NAMES]) for _ in range(4))  # noqa: C419
    assert scene.broken_rules == []
    assert quiet is True
    assert [world.cluster(name).spec for name in NAMES] == specs
    assert not {"InternalError", "WriteNotConverging"} & (world.found("a") | world.found("b")).keys()
    assert "value-" not in str([[world.cluster(name).annotations for name in NAMES], world.events()])
