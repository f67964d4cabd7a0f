"""A command that is printed under "Next" works."""

from typing import NamedTuple

from tests.simulation.invariants import unknowable
from tests.simulation.invariants.groups import ON_ADVICE
from tests.simulation.product.seams import CONTEXT, KUBECONFIG


class Followed(NamedTuple):
    finding: dict
    words: list
    code: int
    failure: str
    """What the command said, if it could not do its job."""
    undone_by_gitops: bool
    sidecars_were_sound: bool
    """Whether, in truth, none was stale when the command ended."""
    rotated_since: bool
    afterwards: dict
    """doctor's report once the command has had time to take effect."""


@ON_ADVICE
def a_printed_command_reaches_the_same_cluster(simulation, tenant, followed):
    for flag, value in (("--kubeconfig", KUBECONFIG), ("--context", CONTEXT)):
        if value not in " ".join(followed.words):
            yield f"no {flag}", f"{followed.finding['code']} prints: {' '.join(followed.words)}"


@ON_ADVICE
def a_printed_command_works(simulation, tenant, followed):
    finding, piped = followed.finding, followed.words[0] == "echo"
    command = " ".join(followed.words[3:5] if piped else followed.words[:2])
    others = [other for other in followed.afterwards["findings"] if other["code"] != finding["code"]]
    # The command says that it has not succeeded, and doctor names an error that must be mended first.
    held_up = followed.code and any(other["severity"] == "error" for other in others)
    if followed.undone_by_gitops:
        yield "undone by Flux", f"{finding['code']} prints: {' '.join(followed.words)}"
    elif held_up:
        simulation.reached["printed command held up by another error"] += 1
    elif followed.failure:
        yield f"{finding['code']} {command} fails", f"{finding['message']} Then: {followed.failure}"
    elif any(_is_the_same(finding, later) for later in followed.afterwards["findings"]):
        if not (
            unknowable.stale_again(simulation, followed) or unknowable.shows_a_bad_key(simulation, tenant, followed)
        ):
            yield f"{finding['code']} {command} cures nothing", finding["message"]
    else:
        simulation.reached["cured by the printed command"] += 1


def _is_the_same(finding, later):
    return all(finding[field] == later[field] for field in ("code", "object", "message", "fix"))
