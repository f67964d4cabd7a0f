"""The truth about a cluster before and after one write of the product's."""

import json
from copy import deepcopy
from typing import NamedTuple

from tests.simulation.world.api import name_of
from tests.simulation.world.names import INTERNAL, PMM_TOKEN, SSL, SSL_INTERNAL, USERS, passwords_in
from tests.simulation.world.truth import faults_of, working_logins


class View(NamedTuple):
    secrets: dict
    stored: set
    """The values in those versions of the store's secret that have a label."""
    users: dict
    faults: list
    working_logins: int
    tls: object
    certificates: dict

    @classmethod
    def of(cls, world, tenant):
        site, secret = tenant.site, world.store.secrets.get(tenant.store_path)
        versions = [secret.versions.get(version, "{}") for version in secret.labels.values()] if secret else []
        return cls(
            {name_of(obj): site.data(name_of(obj)) for obj in site.list("secrets")},
            {value.encode() for version in versions for value in json.loads(version).values()},
            deepcopy(site.users),
            faults_of(world, site),
            working_logins(site, site.data(INTERNAL)),
            site.tls,
            {name_of(obj): obj["spec"] for obj in site.list("certificates")},
        )

    @property
    def values(self):
        """Everything that a person could still read somewhere."""
        return self.stored | {value for data in self.secrets.values() for value in data.values()}


class Change(NamedTuple):
    process: object
    tenant: object
    kind: str
    name: str
    before: View
    after: View

    @property
    def site(self):
        return self.tenant.site

    def alters(self, secret):
        return self.before.secrets.get(secret) != self.after.secrets.get(secret)

    @property
    def restarts_members(self):
        """A TLS Secret's hash is in the pod template, and so is the sidecar that a first PMM token brings."""
        spec = self.after.certificates.get(self.name, {}) if self.kind == "certificates" else {}
        reissues = spec.get("secretName") == SSL and spec != self.before.certificates.get(self.name)
        had, has = (
            {PMM_TOKEN in view.secrets.get(name, {}) for name in (USERS, INTERNAL)}
            for view in (self.before, self.after)
        )
        adds_sidecar = self.site.spec("pmm", "enabled") and not any(had) and any(has)
        return bool(self.site.running and (self.alters(SSL) or self.alters(SSL_INTERNAL) or reissues or adds_sidecar))

    @property
    def starts_a_rotation(self):
        """Whether the users Secret got passwords that the operator will set in MongoDB."""
        old, new = (passwords_in(view.secrets.get(USERS)) for view in (self.before, self.after))
        return bool(self.site.users and new - old - passwords_in(self.after.secrets.get(INTERNAL)))
