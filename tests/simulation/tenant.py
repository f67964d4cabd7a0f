"""A team: its namespace, its repository, and what the invariants remember of it."""

from contextlib import suppress
from dataclasses import dataclass, field

from tests.simulation.world.api import CLUSTERS, PREFIX, Refused, annotations_of
from tests.simulation.world.certificates import Pair
from tests.simulation.world.gitops import Repository
from tests.simulation.world.names import CLUSTER, PASSWORD_KEYS, USERS, passwords_in
from tests.simulation.world.site import Site

_ASKING_FOR_A_CA = ("rotate-ca", "tls-issuer", "change-issuer")


@dataclass
class Tenant:
    site: Site
    repository: Repository
    authority: Pair
    """The team's own CA."""
    store_path: str | None = None
    lost: dict = field(default_factory=dict)
    """Each Secret from before the team first damaged it, to put back."""

    faulty_since: dict = field(default_factory=dict)
    asked_doctor_about: set = field(default_factory=set)
    asked_status_about: tuple = ()
    was_overdue: bool = False
    """Whether a backup was overdue after the last step."""
    touched_at: int = 0
    """When a person or a fault last did anything that may concern this cluster."""
    changed_unseen_at: int | None = None
    """When a password was last changed in MongoDB or PMM directly."""
    accepted_key: bytes | None = None
    store_note: str | None = None
    """The last value that a colleague gave to another key of the store's secret."""

    logins_tried: set = field(default_factory=set)
    earlier_passwords: frozenset = frozenset()
    """Those that the last change of the users Secret replaced."""
    ever_replaced: frozenset = frozenset()
    proven_gone: frozenset = frozenset()
    """Those that the last proven rotation replaced."""
    rotated_at: int | None = None
    """When the product last gave the users Secret new passwords."""
    all_rotated_at: int | None = None
    """When it last replaced every one of them."""
    all_replaced: frozenset = frozenset()
    rotated_by_functions: bool = False
    rotation_began_healthy: bool = False
    tokens_seen: set = field(default_factory=set)
    wants_passwords: bool = False
    open_tokens: set = field(default_factory=set)
    """The rotate-passwords values that ask for them. Going back to any other value withdraws the request."""
    wants_ca_other_than: object = None
    open_ca_tokens: set = field(default_factory=set)
    """The rotate-ca values that ask for another. Going back to any other value withdraws the request."""
    new_cas_asked_for: int = 0
    issuer_change_ended: bool = False
    supplied_since_issuer_change: bytes | None = None
    changing_issuer: bool = False
    forged_its_record: bool = False
    lost_its_record: bool = False
    """The rotation's Secret was deleted, and with it the memory of earlier passwords."""
    has_an_older_record: bool = False
    """A person put an earlier copy of that Secret back, and no rotation has been written since."""

    damaged_at: int | None = None
    """When an object in the bucket was last damaged."""
    sound_restore: tuple | None = None
    """For the last Restore, if nothing was wrong as it began: its name, that time, and the probe's count then."""
    seen_in_use: set = field(default_factory=set)
    """The passwords and keys that were in use when the functions looked, and that they were to keep."""
    seen_running: set = field(default_factory=set)
    """The backups that were running when they looked, by their names in the bucket."""
    retired_at: dict = field(default_factory=dict)
    """For each kept password that is no longer in use, when they first saw that."""

    first_paired_passwords: dict = field(default_factory=dict)
    unpublished_login: tuple | None = None
    """The one that the application's Secret had before its last switch."""

    lost_the_generations: bool = False
    taken_beside_a_change: set = field(default_factory=set)
    """The backups that ran while a login failed, after a password was changed in MongoDB directly."""

    def forget_what_was_kept(self):
        self.lost_the_generations = True
        self.seen_in_use, self.seen_running, self.retired_at = set(), set(), {}

    def annotate(self, key, value):
        self.repository.commit(CLUSTERS, CLUSTER, {"metadata": {"annotations": {PREFIX + key: value}}})

    def annotate_by_hand(self, key, value):
        patch = {"metadata": {"annotations": {PREFIX + key: value}}}
        with suppress(Refused):
            self.site.api.patch(CLUSTERS, self.site.namespace, CLUSTER, patch, "kubectl-annotate")

    def edit_spec(self, patch):
        self.repository.commit(CLUSTERS, CLUSTER, {"spec": patch})

    def forget_the_database(self):
        self.rotated_at, self.rotated_by_functions, self.rotation_began_healthy = None, False, False
        self.all_rotated_at = None
        self.wants_passwords, self.proven_gone, self.lost = False, frozenset(), {}

    def ask_for_another_issuer(self):
        self.new_cas_asked_for += 1
        self.issuer_change_ended, self.supplied_since_issuer_change = False, None

    def note_requests(self, before, after):
        """From a person's write to the cluster."""
        old, new = annotations_of(before), annotations_of(after)
        asked = {key.removeprefix(PREFIX): value for key, value in new.items() if old.get(key) != value}
        if any(key in asked for key in _ASKING_FOR_A_CA):
            self.new_cas_asked_for += 1
        if asked.keys() & {"tls-issuer", "change-issuer"}:
            self.issuer_change_ended, self.supplied_since_issuer_change = False, None
        fresh = {key for key, value in asked.items() if (key, value) not in self.tokens_seen}
        self.tokens_seen.update(asked.items())
        if "rotate-passwords" in fresh and self.site.users:
            self.open_tokens = (self.open_tokens if self.wants_passwords else set()) | {asked["rotate-passwords"]}
            self.wants_passwords = True
        if "rotate-ca" in fresh and self.site.running:
            still_open = self.open_ca_tokens if self.wants_ca_other_than == self.site.signer else set()
            self.open_ca_tokens = still_open | {asked["rotate-ca"]}
            self.wants_ca_other_than = self.site.signer

    def note_passwords(self, before):
        """From anyone's write to the users Secret."""
        if replaced := passwords_in(before) - passwords_in(self.site.data(USERS)):
            self.earlier_passwords = replaced
            self.ever_replaced |= replaced
            self.wants_passwords &= len(replaced) < len(PASSWORD_KEYS)
