"""Everything around the product, and one round of all that runs there."""

import base64
import re
import string
from functools import partial
from random import Random

from tests.simulation.world import applications, backups, gate, kubelet, restores, tasks
from tests.simulation.world.api import CLUSTERS, KINDS, ApiServer, decoded, name_of
from tests.simulation.world.certificates import Mint
from tests.simulation.world.clock import Clock
from tests.simulation.world.names import DISASTER, OPERATOR, SYSTEM_USERS
from tests.simulation.world.operator import OperatorPass
from tests.simulation.world.site import Site
from tests.simulation.world.store import Store
from tests.simulation.world.suppliers import CertManager, ExternalSecrets

ROUND_SECONDS = 5
_OPERATOR_NAMESPACE = "psmdb-operator"
_SECRET_KEYS = re.compile(r"password|token|secret|\.key|-key|custom_|^pair_.*_(idle|new|old|final)$", re.IGNORECASE)


class World:
    def __init__(self, operator_version, make_api=ApiServer):
        # The steps are the only source of chance. This only makes names and passwords differ.
        self.clock, self.random = Clock(), Random(0)
        self.api = make_api(self.clock, self.random)
        self.api.admission.append(partial(gate.admit, self.api))
        self.api.observers.append(self._observe)
        self.mint = Mint(self.clock, self.random)
        self.store = Store(self.note_secrets)
        self.external_secrets, self.cert_manager = ExternalSecrets(self), CertManager(self)
        self.sites = {}
        self.clock.observers.append(self._note_users)
        self.pmm_tokens = set()
        self.secret_values = set()
        """Every password and key that there has been."""
        self.changes = 0
        """Counts the writes that more may follow from. A cluster's status and annotations are left out."""
        self.operator_version, self.operator_runs = operator_version, True
        self.operator_cut_off_after = None
        """How many more users the operator sets in MongoDB before it loses its connection, once."""
        self.sidecar_start_takes = 0
        """The seconds between the kubelet's read of a sidecar's variables and its start."""
        self.kubelet_is_quick = False
        """Whether ended containers start again at once, until the operator has next ended some."""
        self._install_operator()

    def _install_operator(self):
        image = f"percona/{OPERATOR}:{'.'.join(map(str, self.operator_version))}"
        labels, pod = {"name": OPERATOR}, {"serviceAccountName": OPERATOR}
        template = {"metadata": {"labels": labels}, "spec": pod | {"containers": [{"name": OPERATOR, "image": image}]}}
        deployment = {
            "metadata": {"name": OPERATOR},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        }
        self.api.create("namespaces", "", {"metadata": {"name": _OPERATOR_NAMESPACE}}, "helm")
        self.api.create("deployments", _OPERATOR_NAMESPACE, deployment, "helm")
        self.scale_operator(1)

    def scale_operator(self, replicas):
        self.operator_runs = bool(replicas)
        where = "deployments", _OPERATOR_NAMESPACE, OPERATOR
        scaled = self.api.patch(*where, {"spec": {"replicas": replicas}}, "kubectl")
        status = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas", "updatedReplicas"), replicas or None)
        status["observedGeneration"] = scaled["metadata"]["generation"]
        self.api.patch(*where, {"status": status}, "kube-controller-manager", "status")

    def operator_is_cut_off(self):
        if self.operator_cut_off_after is None:
            return False
        self.operator_cut_off_after = self.operator_cut_off_after - 1 or None
        return self.operator_cut_off_after is None

    def add_site(self, namespace, labels):
        self.api.create("namespaces", "", {"metadata": {"name": namespace, "labels": labels}}, "kubectl")
        self.sites[namespace] = Site(self.api, namespace)
        return self.sites[namespace]

    def replace_site(self, lost, labels):
        """An empty namespace of the same name. Only the bucket is left of the lost site."""
        # The namespace goes first, since its labels may protect a key.
        self.api.delete("namespaces", "", lost.namespace, DISASTER)
        for plural in KINDS:
            for obj in lost.list(plural):
                self.api.delete(plural, lost.namespace, name_of(obj), DISASTER)
        site = self.add_site(lost.namespace, labels)
        site.bucket, site.backups = lost.bucket, lost.complete_backups
        return site

    def new_password(self):
        return "".join(self.random.choices(string.ascii_letters + string.digits, k=18)).encode()

    def new_users(self):
        names = {f"{user}_USER": name.encode() for user, name in SYSTEM_USERS.items()}
        return names | {f"{user}_PASSWORD": self.new_password() for user in SYSTEM_USERS}

    def new_key(self):
        return base64.b64encode(self.random.randbytes(32))

    def new_pmm_token(self):
        token = b"glsa_" + self.new_password()
        self.pmm_tokens.add(token)
        return token

    def note_secrets(self, data):
        self.secret_values.update(value for key, value in data.items() if value and _SECRET_KEYS.search(key))

    def _observe(self, write, before, after):
        if write.plural not in (CLUSTERS, "events", "pods"):
            self.changes += 1
        if after is None and write.namespace in self.sites:
            kubelet.forget_what_is_gone(self.sites[write.namespace], write)
        elif after and write.plural == "secrets":
            self.note_secrets(decoded(after))

    def _note_users(self):
        for site in self.sites.values():
            site.oplog.note(self.clock.seconds, site.users)

    def run_operator(self, site):
        if self.operator_runs and site.cluster:
            OperatorPass(self, site).run()
            backups.follow_backups(self, site)
            restores.follow_restores(self, site)

    def round(self):
        """Each controller looks at each namespace once. Returns whether anything changed."""
        changes = self.changes
        for site in self.sites.values():
            self.external_secrets.run(site)
            self.cert_manager.run(site)
            if self.kubelet_is_quick:
                kubelet.run_pods(self, site)
            tasks.run_task(self, site)
            self.run_operator(site)
            restores.run_logical_restores(self, site)
            backups.copy_oplog(self, site)
            kubelet.run_pods(self, site)
            applications.run_applications(self, site)
        return self.changes != changes
