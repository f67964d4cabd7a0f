"""Where the report says which passwords a backup holds, it holds them."""

from tests.simulation.invariants.groups import ON_COMMAND
from tests.simulation.world.names import GENERATIONS, INTERNAL, SYSTEM_USERS, login_in


def _has_logins_of(backup, data):
    logins = {login_in(data, user) for user in SYSTEM_USERS}
    return all(logins <= users.items() for users in backup.users.values())


def _values_of(site, generation):
    if generation == "present":
        return site.data(INTERNAL)
    entries = (site.data(GENERATIONS) or {}).items()
    return {key.partition(".")[2]: value for key, value in entries if key.startswith(f"{generation}.")}


@ON_COMMAND
def the_timeline_tells_the_truth(simulation, tenant, ran):
    if ran.command != "report" or "json" not in ran.arguments or ran.outcome.disturbed:
        return
    site = tenant.site
    for timeline in filter(None, (report.get("timeline") for report in ran.outcome.clusters(site.namespace))):
        for era in timeline["generations"]:
            if era["inUse"] != (_values_of(site, era["id"]).items() <= (site.data(INTERNAL) or {}).items()):
                yield "in use", f"generation {era['id']} is shown with inUse {era['inUse']}"
        for event in timeline["events"]:
            backup = site.complete_backups.get(event["name"]) if event["kind"] == "backup" else None
            # Only a backup's own users can show that MongoDB had other passwords than the operator's record.
            if backup and event["generations"] and backup.had_recorded_logins:
                simulation.reached["the report named a backup's passwords"] += 1
                if not any(_has_logins_of(backup, _values_of(site, one)) for one in event["generations"]):
                    yield "backup", f"{event['name']} is shown with generation {event['generations']}, and has others"
