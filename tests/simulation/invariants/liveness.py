"""Once faults stop, every request is answered, and every wait ends or names its holder."""

from typing import NamedTuple

from tests.simulation.invariants.groups import ONCE_CALM
from tests.simulation.world.store import CURRENT, PENDING

_NOTE_KEY = "note"


class Calm(NamedTuple):
    """doctor's reports, twelve minutes after the faults stopped, and again after more than a day."""

    soon: dict
    late: dict
    row: dict
    """What status shows at the end."""


def codes(report):
    return {finding["code"] for finding in report["findings"]}


def _finding(report, code):
    return next((finding for finding in report["findings"] if finding["code"] == code), None)


def _says_something(report, function, prefix):
    """Whether there is a finding that could be the answer."""
    findings = report["findings"]
    named = any(code.startswith((prefix, "WriteDeferred")) for code in codes(report))
    return named or any(finding["function"] == function and finding["severity"] == "error" for finding in findings)


@ONCE_CALM
def a_request_for_passwords_is_answered(simulation, tenant, calm):
    asked = tenant.wants_passwords and tenant.site.asked("rotate-passwords") in tenant.open_tokens
    dropped = calm.row.get("rotation", {}).get("phase") == "dropped"
    if asked and not dropped and not _says_something(calm.late, "secret-wait", "Rotation"):
        yield "silent", "rotate-passwords has had no rotation, and nothing says why"


@ONCE_CALM
def a_request_for_a_ca_is_answered(simulation, tenant, calm):
    site = tenant.site
    asked = site.asked("rotate-ca") in tenant.open_ca_tokens
    unchanged = asked and site.signer and tenant.wants_ca_other_than == site.signer
    if unchanged and not (_says_something(calm.late, "tls", "Ca") or "rotate-ca" in str(calm.late["findings"])):
        owner = "the operator's" if site.signer.subject.rfc4514_string() == "O=Root CA" else "another"
        yield f"{owner} CA", "rotate-ca has had no rotation, and nothing says why"


@ONCE_CALM
def what_cannot_succeed_is_refused_at_once(simulation, tenant, calm):
    refusal = _finding(calm.late, "RotationRefused")
    if refusal and not any(code.startswith("Rotation") for code in codes(calm.soon)):
        yield "rotate-every", f"it is refused only once it is due: {refusal['message']}"


@ONCE_CALM
def no_tenant_holds_another_without_end(simulation, tenant, calm):
    others = [namespace for namespace in simulation.tenants if namespace != tenant.site.namespace]
    queued, halted = _finding(calm.late, "RotationQueued"), _finding(calm.late, "RotationsHalted")
    if queued and _finding(calm.soon, "RotationQueued"):
        yield "queued", f"after more than a day: {queued['message']}"
    if halted and not any(namespace in halted["message"] for namespace in others):
        yield "holder not named", halted["message"]
    if (
        halted
        and simulation.shape.rotation_groups
        and getattr(simulation.functions.settings, "rotation_group_label", "")
    ):
        yield "halted across groups", halted["message"]
    for finding in calm.late["findings"]:
        if finding["code"] == "RotationRefused" and "also reads" in finding["message"] and others:
            yield "store path", finding["message"]


@ONCE_CALM
def every_wait_ends(simulation, tenant, calm):
    if any(finding["severity"] == "error" for finding in calm.late["findings"]) or tenant.site.spec("pause"):
        return
    if tenant.site.asked("rotate-ca-hold") or tenant.site.asked("rotation-window"):
        return
    for finding in calm.late["findings"]:
        only_waits = finding["fix"].startswith("Wait") and finding["severity"] == "info"
        if only_waits and finding["code"] in codes(calm.soon) and finding["code"] != "RotationQueued":
            yield finding["code"], f"after more than a day, the advice is still to wait: {finding['message']}"


@ONCE_CALM
def a_colleagues_edit_of_the_store_stays(simulation, tenant, calm):
    if tenant.store_note is None:
        return
    store = simulation.world.store
    labels = store.secrets[tenant.store_path].labels
    if store.current(tenant.store_path).get(_NOTE_KEY) != tenant.store_note and labels.get(PENDING) in (
        None,
        labels[CURRENT],
    ):
        yield "edit dropped", "the store's current version lacks a key that a colleague set during a rotation"
