"""One tenant's namespace, and what is true of its cluster beyond the Kubernetes objects."""

import base64
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from tests.simulation.world.api import BACKUPS, CLUSTERS, PREFIX, annotations_of, dig
from tests.simulation.world.bucket import Bucket
from tests.simulation.world.certificates import Tls, signer_in
from tests.simulation.world.names import BACKUP, BACKUP_LEASE, CLUSTER, ENCRYPTION_KEY, KEY, SSL, SSL_INTERNAL
from tests.simulation.world.oplog import Oplog

_PARTS = ("USER", "PASSWORD")


def key_in(value):
    """The key as mongod reads its file: the first word, which is 32 bytes or their base64. Otherwise None."""
    word = (value.split() or [b""])[0]
    if len(word) == 44:
        try:
            word = base64.b64decode(word, validate=True)
        except ValueError:
            return None
    return word if len(word) == 32 else None


@dataclass
class Sidecar:
    started_at: str
    variables: dict
    read: dict
    """The values of the internal Secret that it started with, by key."""
    has_logged_in: bool = False
    """An agent tries until MongoDB accepts it, and then keeps those connections whatever its password becomes."""


@dataclass
class Member:
    """A pod. A container that is not running has no entry, or None."""

    pod: dict
    replica_set: str
    tls: Tls | None = None
    started_at: str | None = None
    sidecars: dict = field(default_factory=dict)
    probe_fails_since: int | None = None

    @property
    def runs(self):
        return self.started_at is not None


class Site:
    def __init__(self, api, namespace):
        self.api, self.namespace = api, namespace
        self.users = {}
        """For each initialised replica set, the password that it accepts for each name."""
        self.granted = set()
        """The roles that users have gained since they were made: each is a replica set, a name and a role."""
        self.volume_keys = {}
        """The key that each volume claim's data is encrypted with."""
        self.members = {}
        self.ended_by_the_probe = 0
        """How often the liveness probe has ended a mongod."""
        self.bucket, self.oplog = Bucket(), Oplog()
        self.backups = {}
        """By the name of its Backup, which may be gone, until its data is deleted."""
        self.restore_runs = {}
        """By the agents' name for each."""
        self.courses = {}
        """How a Restore is to go, by its name."""
        self.hanging = set()
        """The names of the Backups and Restores at which the agents get no further."""
        self.task_looked_at = None
        """When the scheduler last saw the backup task enabled. None while it is not."""
        self.task_has_been_due = False
        self.task_is_stalled = False
        """Whether the operator, which otherwise works, creates no Backups for the task."""
        self.agents_storage = None
        """The storage's settings and key, as the backup agents have them in MongoDB."""
        self.agents_configured_at = 0
        self.last_reports = {}
        """When the agent of each pod last reported before it was ended. It has no time to remove that record."""
        self.clients_trust = b""
        """The CAs with which applications verify the servers."""
        self.client_certificate = b""
        """What an application shows for an x509 login."""
        self.workloads, self.pods_started = {}, 0
        self.logins = []
        """The latest lines of the servers' logs: a time, an address, a client's name, a user, and success."""

    def get(self, plural, name):
        return self.api.get(plural, self.namespace, name)

    def list(self, plural):
        return self.api.list(plural, self.namespace)

    def data(self, name):
        return self.api.data(self.namespace, name)

    @property
    def cluster(self):
        return self.get(CLUSTERS, CLUSTER)

    def spec(self, *path):
        return dig(self.cluster, "spec", *path)

    def asked(self, annotation):
        return annotations_of(self.cluster).get(PREFIX + annotation, "")

    @property
    def state(self):
        return dig(self.cluster, "status", "state")

    @property
    def running(self):
        return [member for member in self.members.values() if member.runs]

    def is_up(self, replica_set):
        """Elections are not modelled: one running member is a primary."""
        return any(member.replica_set == replica_set for member in self.running)

    def accepts(self, replica_set, login):
        name, password = login
        return password is not None and self.users.get(replica_set, {}).get(name) == password

    def accepts_everywhere(self, login):
        return all(self.accepts(replica_set, login) for replica_set in self.users)

    @property
    def home(self):
        """The replica set that keeps the custom users and the backup agents' records."""
        return "cfg" if self.spec("sharding", "enabled") else "rs0"

    @property
    def agents(self):
        """The backup agents that run, by pod."""
        return {pod: agent for pod, member in self.members.items() if (agent := member.sidecars.get("backup-agent"))}

    def let_agents_log_in(self):
        for agent in self.agents.values():
            login = (unquote_to_bytes(agent.read[f"{BACKUP}_{part}_ESCAPED"].replace(b"+", b" ")) for part in _PARTS)
            agent.has_logged_in |= self.accepts(self.home, tuple(login))

    @property
    def key(self):
        return key_in((self.data(KEY) or {}).get(ENCRYPTION_KEY, b""))

    @property
    def tls(self):
        """What a member would start with now."""
        return Tls.of(ssl, self.data(SSL_INTERNAL)) if (ssl := self.data(SSL)) else None

    @property
    def signer(self):
        """The CA of the servers' certificate."""
        return (tls := self.tls) and signer_in(tls.server_cas, tls.server)

    @property
    def complete_backups(self):
        """Oldest first."""
        return {name: contents for name, contents in self.backups.items() if contents.done}

    @property
    def newest_backup(self):
        """Of those that still have their Backup, or None."""
        return next((it for name, it in reversed(self.complete_backups.items()) if self.get(BACKUPS, name)), None)

    @property
    def is_held_up(self):
        """Whether a job hangs, or the next backup would wait for a Lease that nobody holds."""
        return bool(self.hanging or self.get("leases", BACKUP_LEASE))

    def unfinished(self, plural):
        return [job for job in self.list(plural) if dig(job, "status", "state") not in ("ready", "error")]
