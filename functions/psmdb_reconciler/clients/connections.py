"""Asks one server who is connected to it, and who has lately logged in or failed to."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..model.connections import Account, Attempt, Client, Clients
from ..model.errors import Unreachable
from ..psmdb.objects import RECONCILER, Obj, items, latest_time, mapping, text
from ..psmdb.users import Login
from .mongodb import Server

_MOST_CLIENTS = 5000
_MAX_TIME_MS = 3000
_LOGGED_IN, _FAILED_TO_LOG_IN = 5286306, 5286307
_AUTHENTICATION_FAILED = 18
# Each entry also has the running command, which may quote a password, so the server must leave that out.
_CONNECTIONS: list[Obj] = [
    {"$currentOp": {"allUsers": True, "idleConnections": True, "localOps": True}},
    # An entry with runBy is work that a mongos does here for a client of its own.
    {"$match": {"client": {"$type": "string"}, "runBy": {"$exists": False}}},
    {"$project": {"appName": 1, "effectiveUsers": 1, "from": {"$regexFind": {"input": "$client", "regex": "^.*:"}}}},
    {"$group": {"_id": {"client": "$from.match", "appName": "$appName", "users": "$effectiveUsers"}}},
    {"$limit": _MOST_CLIENTS + 1},
]


class ServerView(NamedTuple):
    clients: Clients
    own_host: str
    members: list[str]
    """The hosts of its replica set that hold data. A mongos has none."""


def view_of(server: Server, login: Login) -> ServerView:
    with server.session(login, reads_only=True) as admin:
        own_host = text(admin.command("hello"), "me")
        config = admin.command("replSetGetConfig") if own_host else {}
        groups = [mapping(group, "_id") for group in admin.aggregate(_CONNECTIONS, maxTimeMS=_MAX_TIME_MS)]
        log = admin.command("getLog", "global")["log"]
    if len(groups) > _MOST_CLIENTS:
        raise Unreachable(f"it has more than {_MOST_CLIENTS} different clients")
    connected = frozenset(filter(_is_an_application, map(_connected, groups)))
    attempts = tuple(attempt for attempt in _attempts(log) if _is_an_application(attempt.client))
    members = [text(member, "host") for member in items(config, "config", "members") if not member.get("arbiterOnly")]
    return ServerView(Clients(connected, attempts), own_host, members)


def _is_an_application(client: Client) -> bool:
    """Our own probes log in as every user, and members are each other's clients."""
    return client.name != RECONCILER and client.account != Account("local", "__system")


def _address(client: str) -> str:
    return client.rpartition(":")[0].strip("[]").removeprefix("::ffff:")


def _connected(group: Obj) -> Client:
    account = next((Account(text(user, "db"), text(user, "user")) for user in items(group, "users")), None)
    return Client(_address(text(group, "client")), text(group, "appName"), account)


def _attempts(log: list[Any]) -> Iterator[Attempt]:
    for line in log:
        # The server cuts a long line short, and it is then no JSON.
        with suppress(ValueError, RecursionError):
            if attempt := _attempt(mapping(json.loads(line))):
                yield attempt


def _attempt(entry: Obj) -> Attempt | None:
    fields, at = mapping(entry, "attr"), latest_time([mapping(entry, "t")], "$date")
    # A driver's first guess at a mechanism may fail with another code, and it then tries the right one.
    was_refused = entry.get("id") == _FAILED_TO_LOG_IN and fields.get("result") == _AUTHENTICATION_FAILED
    if at is None or not (was_refused or entry.get("id") == _LOGGED_IN):
        return None
    account = Account(text(fields, "db"), text(fields, "user"))
    client = Client(_address(text(fields, "client")), text(fields, "doc", "application", "name"), account)
    return Attempt(client, at, succeeded=not was_refused)
