"""Applications: what each has read, when it reads again, and what the servers see of it."""

from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from tests.simulation.world.api import name_of
from tests.simulation.world.certificates import names_issuer, signer_in
from tests.simulation.world.names import APP, BINDING, PAIR, PAIRED_USERS, PAIRING, SSL

RELOADED, REREADING, NEVER_RELOADING, UNMARKED, OUTSIDER = PAIRED = (
    "reloaded",
    "rereading",
    "once",
    "unmarked",
    "outsider",
)
"""Reloader restarts the first. The fourth gives a name of its own, and the last is no pod of the namespace."""
IN_PLACE = "in-place"
"""It has the custom user's password as a variable, and mounts the ssl Secret's CA."""
WORKLOADS = (*PAIRED, IN_PLACE)
_CONTROLLER = "kube-controller-manager"
_LOG_LINES = 40


@dataclass
class Workload:
    name: str
    held: dict = field(default_factory=dict)
    """What it has read, under the keys of an application's Secret. Empty until it starts."""
    pod: str = ""
    address: str = ""
    is_idle: bool = False
    """It makes no request, and has no connection."""
    logged_in: tuple | None = None
    """The login of its open connection, which outlives that password."""

    @property
    def login(self):
        return self.held.get("username"), self.held.get("password")

    @property
    def client_name(self):
        options = parse_qs(urlsplit(self.held.get("uri", b"").decode()).query)
        return self.name if self.name in (UNMARKED, IN_PLACE) else options["appName"][0]

    @property
    def can_be_known(self):
        """Nothing shows a client outside the namespace that has no connection."""
        return bool(self.held) and not (self.name == OUTSIDER and not self.logged_in)

    def verifies(self, tls):
        return bool(signer_in(self.held.get("ca.crt", b""), tls.server))

    def is_let_in_by(self, tls):
        return "tls.crt" not in self.held or names_issuer(tls.client_cas, self.held["tls.crt"])


def present_values(site, name):
    """What that workload would read now, or nothing where it could not start."""
    if name != IN_PLACE:
        binding = site.data(BINDING) or {}
        return binding if "uri" in binding else {}
    password, ssl = (site.data(APP) or {}).get("password"), site.data(SSL)
    return (
        {"username": APP.encode(), "password": password, "ca.crt": ssl.get("ca.crt", b"")} if password and ssl else {}
    )


def source_of(site, user):
    """The password that the operator is to give this custom user."""
    if user == APP.encode():
        return (site.data(APP) or {}).get("password")
    return (site.data(PAIR) or {}).get(PAIRED_USERS.get(user.decode()))


def restart(world, site, workload):
    """Its pod is replaced in the next round."""
    if workload.pod and site.get("pods", workload.pod):
        world.api.delete("pods", site.namespace, workload.pod, _CONTROLLER)
    workload.held, workload.pod, workload.logged_in = {}, "", None


def run_applications(world, site):
    for workload in site.workloads.values():
        present = present_values(site, workload.name)
        if workload.pod and site.get("pods", workload.pod) is None:
            restart(world, site, workload)
        elif not workload.held and present:
            _start(world, site, workload, present)
        elif present and present != workload.held and workload.name == RELOADED:
            restart(world, site, workload)
            world.changes += 1
        elif present and present != workload.held and workload.name in (REREADING, UNMARKED):
            workload.held, workload.logged_in = present, None
            world.changes += 1
        _make_a_request(world, site, workload)


def _start(world, site, workload, present):
    site.pods_started += 1
    workload.held, workload.address = present, f"10.1.{site.pods_started // 250}.{site.pods_started % 250}"
    world.changes += 1
    if workload.name == OUTSIDER:
        return
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": f"{workload.name}-5d9",
        "uid": "1",
        "controller": True,
    }
    name = f"{owner['name']}-{site.pods_started}"
    metadata = {"name": name, "labels": {"pod-template-hash": "5d9"}, "ownerReferences": [owner]}
    pod = world.api.create(
        "pods", site.namespace, {"metadata": metadata, "spec": _pod_spec(workload.name)}, _CONTROLLER
    )
    running = {"name": "app", "state": {"running": {"startedAt": world.clock.stamp_in(1)}}}
    status = {"phase": "Running", "podIP": workload.address, "containerStatuses": [running]}
    world.api.patch("pods", site.namespace, name, {"status": status}, "kubelet", "status")
    workload.pod = name_of(pod)


def _pod_spec(name):
    variables = {RELOADED: (BINDING, "uri"), IN_PLACE: (APP, "password")}
    env = [
        {"name": "LOGIN", "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}
        for secret, key in filter(None, [variables.get(name)])
    ]
    files = (
        {"secretName": SSL, "items": [{"key": "ca.crt", "path": "ca.crt"}]}
        if name == IN_PLACE
        else {"secretName": BINDING}
    )
    container = {"name": "app", "image": "app", "env": env, "volumeMounts": [{"name": "files", "mountPath": "/files"}]}
    return {"containers": [container], "volumes": [{"name": "files", "secret": files}]}


def reaches_a_server(site, workload):
    servers = (member.tls for member in site.running if member.replica_set == "rs0")
    return bool(workload.held) and not workload.is_idle and any(workload.verifies(tls) for tls in servers)


def _make_a_request(world, site, workload):
    if not reaches_a_server(site, workload):
        workload.logged_in = None
        return
    succeeded = site.accepts(site.home, workload.login)
    workload.logged_in = workload.login if succeeded else workload.logged_in
    attempt = (world.clock.stamp, workload.address, workload.client_name, workload.login[0].decode(), succeeded)
    site.logins = [*site.logins, attempt][-_LOG_LINES:]


def cut_off_by_a_change(site):
    """The pods that hold a password or a CA which their Secret no longer has, and which no longer works."""
    for workload in site.workloads.values():
        if not (workload.pod and workload.held) or not (present := present_values(site, workload.name)):
            continue
        user, password = workload.login
        is_declared = workload.name == IN_PLACE or site.asked("applications") == PAIRING
        replaced = password not in (source_of(site, user), present["password"]) and not site.accepts(
            site.home, workload.login
        )
        would_verify = site.tls and signer_in(present.get("ca.crt", b""), site.tls.server)
        if is_declared and (replaced or (would_verify and not workload.verifies(site.tls))):
            yield workload
