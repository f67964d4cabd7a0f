"""Reads what the backup agents keep in MongoDB."""

from datetime import UTC, datetime, timedelta
from typing import Any

from bson import Timestamp

from psmdb_reconciler.clients.mongodb import Primary
from psmdb_reconciler.model.backup_agents import Agent, AgentRecords
from psmdb_reconciler.psmdb.objects import mapping, text
from psmdb_reconciler.psmdb.users import Login

_MAX_RECORDS = 500
_MAX_TIME_MS = 3000
# The agents report every five seconds.
_SILENT_AFTER = timedelta(seconds=40)


def _time(value: Any) -> datetime | None:
    return datetime.fromtimestamp(value.time, UTC) if isinstance(value, Timestamp) else None


def read_records(primary: Primary, login: Login) -> AgentRecords:
    limits = {"limit": _MAX_RECORDS, "max_time_ms": _MAX_TIME_MS}
    stores = [{"$match": {"status": "done"}}, {"$group": {"_id": "$store"}}, {"$limit": _MAX_RECORDS}]
    with primary.session(login) as admin:
        now = admin.command("hello")["localTime"].replace(tzinfo=UTC)
        found = admin.pbmConfig.find({}, ["name", "storage", "epoch"], **limits)
        configs = {text(config, "name"): config for config in found}
        agents = list(admin.pbmAgents.find({}, ["n", "hb", "stors"], **limits))
        backup_stores = [mapping(group, "_id") for group in admin.pbmBackups.aggregate(stores, maxTimeMS=_MAX_TIME_MS)]
    reporting = (agent for agent in agents if (beat := _time(agent.get("hb"))) and now - beat < _SILENT_AFTER)
    return AgentRecords(
        now,
        _time(mapping(configs, "").get("epoch")),
        {name: mapping(config, "storage") for name, config in configs.items()},
        backup_stores,
        [Agent(text(agent, "n"), text(agent, "stors", "e")) for agent in reporting],
    )
