"""The application `orders` in memory: its two users, its Secret, its pods, and what the servers show of its clients."""

import hashlib
from datetime import timedelta

from psmdb_reconciler.applications.binding import RECORD_KEY, SECRET_TYPE, BindingRecord, Revision
from psmdb_reconciler.model.connections import Account, Attempt, Client, Clients, ReadClients
from psmdb_reconciler.psmdb.kinds import POD
from psmdb_reconciler.psmdb.objects import MANAGED_BY, RECONCILER
from psmdb_reconciler.psmdb.users import CLUSTER_MONITOR
from tests.support.applications import BINDING, pair_of, pod_manifest
from tests.support.memory import NOW, ago, cluster, internal, secret, written
from tests.support.samples import users

BLUE, GREEN = "orders-blue", "orders-green"
PASSWORDS = "mdb-custom-user-secret"
OURS = {MANAGED_BY: RECONCILER}
SYSTEM_SECRETS = [secret("users", users()), internal(users())]
WITH_LOGINS = {"probes": ("login",)}
POD_ADDRESS, ELSEWHERE = "192.0.2.10", "192.0.2.99"


def minutes_ago(minutes):
    return NOW - timedelta(minutes=minutes)


def declaring(spec=None, asks=None, state="ready"):
    return cluster(
        pair_of(BLUE, GREEN) | (spec or {}), {"applications": f"orders={BLUE}+{GREEN}"} | (asks or {}), state
    )


def passwords(blue, green, applied=(BLUE, GREEN), annotations=None, **options):
    """The Secret of both users. The operator has noted the passwords of those in `applied` as set."""
    data = {BLUE: blue, GREEN: green}
    notes = {f"percona.com/mdb-{name}-hash": hashlib.sha256(data[name]).hexdigest() for name in applied}
    return secret(PASSWORDS, data, annotations=notes | (annotations or {}), **options)


def revision(number, minutes, user=BLUE, **fields):
    """What the application's Secret was given that many minutes ago."""
    return Revision(number=number, since=minutes_ago(minutes), user=user, login=number, **fields)


def binding(*revisions, password=b"published", of_cluster="mdb"):
    """The application's Secret. As in the product's, only Kubernetes has the time of the last revision."""
    *earlier, last = revisions
    stored = (*earlier, last.model_copy(update={"since": None}))
    record = BindingRecord(cluster=of_cluster, password_since=last.since, revisions=stored)
    data = {"uri": b"mongodb://", "username": last.user.encode(), "password": password}
    stamp = written(data, (NOW - last.since) / timedelta(minutes=1), RECONCILER)
    kind, obj = secret(BINDING, data, labels=OURS, annotations={RECORD_KEY: record.to_text()}, **stamp)
    return kind, obj | {"type": SECRET_TYPE}


def shop(reads, started):
    """The pod of Deployment/shop, which started that many minutes ago."""
    return POD, pod_manifest("shop", reads, ago(started), POD_ADDRESS)


def client(user, address=ELSEWHERE, has_revision=None):
    """One that took its URI from the application's Secret names the revision that it has read."""
    return Client(address, f"{BINDING}.{has_revision}" if has_revision else "", Account("admin", user))


def login_by(who, seconds):
    return Attempt(who, NOW - timedelta(seconds=seconds), succeeded=True)


def servers_show(*connected, logins=(), unseen=()):
    return servers_answer(Clients(frozenset(connected), tuple(logins), tuple(unseen)))


def servers_answer(answer):
    return {ReadClients(CLUSTER_MONITOR.login(users())): answer}
