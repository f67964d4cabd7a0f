"""Each command that acts on a live cluster, with each of its flags, and Secrets Manager's rotation."""

import json

from tests.simulation.invariants.groups import ON_COMMAND
from tests.simulation.invariants.reports import Ran, status_row
from tests.simulation.product import commands
from tests.simulation.product.functions import STORE_PATHS
from tests.simulation.steps.people import edit_the_stores_note
from tests.simulation.steps.registry import always, has_cluster, step
from tests.simulation.world.api import PREFIX, annotations_of
from tests.simulation.world.names import CLUSTER, INTERNAL, USERS, passwords_in

_STORE = f"--allow-store-path {STORE_PATHS} --allow-store-write {STORE_PATHS}"
_ENDINGS = frozenset(("provenAt", "unverifiedAt", "failedAt", "undoneAt", "resumedAt", "droppedAt"))
_HOST = "--host rs0=mdb-rs0-0.given.NAMESPACE:27017"

# Each line is one way to run the command.
USES = {
    "doctor": (
        "mdb -o json",
        "-o json",
        "-A -o json",
        "mdb --login -o json",
        "mdb --no-login -o json",
        f"mdb --login -o json {_HOST} --mongodb-insecure-tls --pmm-insecure-tls",
        "mdb --backup BACKUP -o json",
        "-v --fail-on warning --operator-version 1.22.0",
    ),
    "report": (
        "-o json",
        "mdb --login -o json",
        "-A -l !tier --no-login -o json",
        f"--login --output-file PAGE {_HOST} --mongodb-insecure-tls --pmm-insecure-tls --operator-version 1.22.0",
    ),
    "status": ("-o json", "mdb", "-A -l tier"),
    "wait": (
        "mdb --timeout 20s",
        "mdb --timeout 10s --no-login --grace 0s",
        f"mdb --timeout 10s --operator-version 1.22.0 {_HOST} --mongodb-insecure-tls",
    ),
    "fix": (
        "mdb --yes",
        "mdb --yes",
        "mdb",
        "mdb -A --dry-run --operator-version 1.22.0",
        "mdb --yes --login",
        f"mdb --yes --login {_HOST} --mongodb-insecure-tls",
        "mdb --yes --accept-key",
        "mdb --yes --mint-pmm-token --pmm-admin admin --pmm-server pmm.invalid --pmm-insecure-tls",
    ),
    "recover": (
        "mdb --yes",
        "mdb --yes --with-member-certificate",
        "mdb --yes --wait 20m",
        f"mdb --yes --undo-rotation {_STORE}",
        f"mdb --yes --undo-rotation --system-users {_STORE}",
        "mdb --yes --undo-rotation --application orders",
        "mdb -A --dry-run --operator-version 1.22.0",
        f"mdb --yes --from-secret mdb-users {_HOST} --mongodb-insecure-tls",
    ),
    "rotate": (
        "mdb --yes --timeout 3m",
        "mdb --yes --timeout 10s",
        f"mdb --yes --timeout 3m --alone --max-rotations 1 {_STORE}",
        "mdb --yes --timeout 2m --alone --probes none",
        "mdb --yes --timeout 3m --custom-user app",
        "mdb --yes --timeout 3m --application orders",
        "mdb --yes --timeout 20m --application orders --alone",
        f"mdb --dry-run {_HOST} --mongodb-insecure-tls --operator-version 1.22.0",
        "-A -l !tier --dry-run",
        "mdb --resume",
        "mdb --resume",
        "mdb --cancel",
    ),
    "forget": ("mdb", "--all", "-A", "mdb --dry-run"),
}


def note_the_persons_word(tenant, name, arguments):
    if "--accept-key" in arguments:
        tenant.accepted_key = tenant.site.key
    if name == "rotate" and not {"--cancel", "--resume"}.isdisjoint(arguments):
        tenant.wants_passwords = False
    if "--resume" in arguments and tenant.all_replaced & passwords_in(tenant.site.data(USERS)):
        # The old passwords are back and as old as they were, and a person lets rotate-every see to that.
        tenant.all_rotated_at = None


def _phase_of_rotation(simulation, tenant):
    """status reads a copy on the cluster, which kubectl replace erases. The record itself is in a Secret."""
    if shown := status_row(simulation, tenant).get("rotation"):
        return shown["phase"]
    stored = annotations_of(tenant.site.get("secrets", f"{CLUSTER}-reconciler-rotation")).get(PREFIX + "rotation")
    current = json.loads(stored or "{}").get("current", {})
    is_open = current and _ENDINGS.isdisjoint(current)
    return "requested" if is_open else ""


def _enter(name, *themes, **options):
    def run(simulation, tenant, arguments):
        site = tenant.site
        backup = next(reversed(site.backups), "no")
        words = arguments.replace("NAMESPACE", site.namespace).replace("BACKUP", backup).split()
        page = simulation.directory / "report.html"
        words = [str(page) if word == "PAGE" else word for word in words]
        if not commands.offers(name, words):
            return
        passwords = passwords_in(site.data(INTERNAL))
        phase = _phase_of_rotation(simulation, tenant) if name == "rotate" else ""
        note_the_persons_word(tenant, name, words)
        outcome = commands.run(simulation, site, name, *words)
        if str(page) in words and page.exists():
            simulation.said("the report's page", page.read_text())
        simulation.check(ON_COMMAND, tenant, Ran(name, tuple(words), outcome, passwords, phase))

    run.__name__ = name
    step(*themes, arguments=USES[name], **options)(run)


_enter("doctor", when=always, weight=2, disturbs=False)
_enter("report", "backups", "bucket", "rotation", when=always, disturbs=False)
_enter("status", when=always, disturbs=False)
_enter("wait", "passwords", "keys", "backups", when=always, disturbs=False)
_enter("fix", weight=2)
_enter("recover", "passwords", "backups", "bucket", "rotation", "store", "applications", weight=2)
_enter("rotate", "applications", "rotation", "tenants", "backups", "bucket", weight=2)
_enter("forget")


def _rotates_by_schedule(simulation, tenant):
    return has_cluster(simulation, tenant) and simulation.shape.users == "store"


@step("store", when=_rotates_by_schedule, weight=3, edited_meanwhile=(False, True), tries=(2, 1))
def secrets_manager_rotates(simulation, tenant, edited_meanwhile, tries):
    """After a step that fails, Secrets Manager tries the whole rotation again."""
    version = simulation.world.store.begin_rotation(tenant.store_path)
    for attempt in range(tries):
        for name in ("createSecret", "setSecret", "testSecret", "finishSecret"):
            if not simulation.functions.rotation_step(tenant.store_path, version, name):
                break
            if edited_meanwhile and name == "createSecret" and not attempt:
                edit_the_stores_note(simulation, tenant)
        else:
            return
