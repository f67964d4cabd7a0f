"""Minting a PMM3 token, which only a person with an admin login can ask for."""

import os
import secrets
from contextlib import AbstractContextManager
from typing import Any

import click

from psmdb_reconciler.cli.stop import Stop
from psmdb_reconciler.clients.pmm import PmmServer
from psmdb_reconciler.model.decision import WriteSecret
from psmdb_reconciler.model.guards import owned_elsewhere, users_write_obstacle
from psmdb_reconciler.model.snapshot import Snapshot
from psmdb_reconciler.pmm_enable.credential import expected_key
from psmdb_reconciler.psmdb.pmm import TOKEN, server_host

# No flag for it: a command line shows in the process list.
_PASSWORD_VARIABLE = "PSMDB_RECONCILER_PMM_ADMIN_PASSWORD"


def _host(snapshot: Snapshot, given: dict[str, Any]) -> str:
    if not (host := given["pmm_server"] or server_host(snapshot.cluster)):
        raise Stop("spec.pmm.serverHost is not a host; give --pmm-server")
    return str(host)


def token_write(snapshot: Snapshot, given: dict[str, Any], token: bytes = b"to-be-minted") -> WriteSecret:
    """Refuses before anything is minted, where the token could not be stored."""
    cluster = snapshot.cluster
    if not cluster.enabled("pmm") or expected_key(snapshot) != TOKEN:
        raise Stop("a token needs spec.pmm.enabled, a PMM3 client image and operator 1.21 or later")
    name = snapshot.asked.pmm_secret or cluster.users_secret
    base = snapshot.secret(name)
    if name != cluster.users_secret:
        obstacle = owned_elsewhere(snapshot, name, [TOKEN])
    elif base is None:
        raise Stop(f"Secret {name} does not exist yet")
    else:
        obstacle = users_write_obstacle(snapshot, [TOKEN], asked=True)
    if obstacle:
        raise Stop(f"no token was minted. {obstacle.message}")
    return WriteSecret(
        name,
        base,
        {TOKEN: token},
        f"a new Admin token, minted at {_host(snapshot, given)}",
        "pmm-client; or every mongod and mongos pod, if they have yet to gain the sidecar",
        "delete the new service account in PMM; a token that this replaces is not kept",
    )


def minted(snapshot: Snapshot, given: dict[str, Any]) -> AbstractContextManager[bytes]:
    cluster, admin = snapshot.cluster, given["pmm_admin"]
    password = os.environ.get(_PASSWORD_VARIABLE) or click.prompt(f"PMM password of {admin}", hide_input=True)
    server = PmmServer(_host(snapshot, given), snapshot.settings.pmm_ca_file, snapshot.settings.pmm_insecure_tls)
    return server.minted_token(f"psmdb-{cluster.namespace}-{cluster.name}-{secrets.token_hex(3)}", admin, password)
