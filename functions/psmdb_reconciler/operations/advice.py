"""Keeps a finding from naming a command that would refuse, do nothing, or be undone."""

from dataclasses import replace

from ..catalog import load_functions
from ..engine.decide import decide
from ..model.checks import Decision, Function
from ..model.findings import Annotate, Finding, OurCommand, annotation_patch, is_plain_fix
from ..model.snapshot import Caller, Snapshot
from ..psmdb.objects import PREFIX
from ..suppliers.deployers import is_set_by_flux

_COMMANDS_THAT_WRITE = ("fix", "recover", "rotate")


def with_working_command(snapshot: Snapshot, finding: Finding) -> Finding:
    """Where something holds the finding's command back, the advice names that instead."""
    if not (snapshot.source.live and finding.command):
        return finding
    return _kept_by_flux(snapshot, _able_to_act(snapshot, finding))


def _able_to_act(snapshot: Snapshot, finding: Finding) -> Finding:
    writes = isinstance(finding.command, OurCommand) and finding.command.verb in _COMMANDS_THAT_WRITE
    if writes and snapshot.mode == "disabled":
        advice = f"Nothing is repaired while {PREFIX}mode is disabled. To allow repairs:"
        return replace(finding, advice=advice, command=snapshot.annotate("mode", "manual"))
    if finding.link is None or not is_plain_fix(finding.command):
        return finding
    obstacle = _obstacle_to_fix(snapshot, finding)
    if obstacle is None:
        return finding
    advice = f"fix cannot repair this yet. {obstacle.message} {obstacle.advice}".strip()
    return replace(finding, advice=advice, command=obstacle.command)


def _kept_by_flux(snapshot: Snapshot, finding: Finding) -> Finding:
    """No field manager helps with an annotation that Git has too: Flux sets it again."""
    cluster, command = snapshot.cluster, finding.command
    if not (isinstance(command, Annotate) and is_set_by_flux(cluster.obj, PREFIX + command.key)):
        return finding
    if command.value is None:
        advice, patch = f"Flux sets {PREFIX}{command.key}, so remove it in Git.", ""
    else:
        advice = "Flux sets that annotation, so change it in Git."
        patch = annotation_patch(cluster.ref, command.key, command.value)
    return replace(finding, advice=f"{finding.advice} {advice}".strip(), command="", patch=patch)


def _obstacle_to_fix(snapshot: Snapshot, fault: Finding) -> Finding | None:
    """A guard's refusal, where fix would make no write for this fault. Nothing is probed to find out."""
    as_fix_sees_it = replace(snapshot, caller=Caller.REPAIR)
    decision = Decision()
    for function in load_functions():
        checks = tuple(check for check in function.checks if check.link == fault.link)
        decision.add(decide(Function(function.name, checks), as_fix_sees_it))
    refusals = [finding for finding in decision.findings if finding.refusal]
    if decision.actions:
        return None
    if decision.requests:
        # Another check of the link may yet ask for a write, so only the fault's own refusal settles it.
        refusals = [refusal for refusal in refusals if refusal.check == fault.check]
    return next(iter(refusals), None)
