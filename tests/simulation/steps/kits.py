"""A person seals a kit, and opens one. What unseal prints is judged here, and applied in disaster.py."""

import os
from unittest import mock

from tests.simulation.invariants.groups import ON_COMMAND
from tests.simulation.invariants.reports import Ran
from tests.simulation.product import commands
from tests.simulation.product.buckets import IDENTITY, RECIPIENT
from tests.simulation.steps.backups import TIMES, backup_at, has_backups, time_after
from tests.simulation.steps.registry import step
from tests.simulation.world.names import CLUSTER, STORAGE

_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
SEAL_FLAGS = ("", "-A --operator-version 1.22.0")
UNSEAL_FLAGS = (
    "",
    "--read-all",
    "--backup OLDEST",
    "--as rehearsal",
    f"-n elsewhere --storage {STORAGE} --output-file OUTPUT",
    "--bucket-endpoint http://127.0.0.1:1 --allow-cloud-identity *",
)


def _kit_file(simulation, tenant):
    return simulation.directory / f"{tenant.site.namespace}.age"


@step("bucket", disturbs=False, flags=SEAL_FLAGS)
def seal(simulation, tenant, flags):
    # seal overwrites nothing, and unseal is given the newest file.
    _kit_file(simulation, tenant).unlink(missing_ok=True)
    file = str(_kit_file(simulation, tenant))
    commands.run(simulation, tenant.site, "seal", CLUSTER, "--to", RECIPIENT, "--output-file", file, *flags.split())


@step(
    "bucket",
    when=has_backups,
    weight=2,
    disturbs=False,
    source=("bucket", "file"),
    time=(None, None, None, *TIMES),
    flags=UNSEAL_FLAGS,
)
def unseal(simulation, tenant, source, time, flags):
    """The person has a key of the bucket in the environment, or else a cloud identity. Returns the outcome."""
    site, kit, oldest = tenant.site, _kit_file(simulation, tenant), backup_at(tenant.site, 0)[1]
    if source == "file" and not kit.exists():
        seal(simulation, tenant, "")
    identity, output = simulation.directory / "key.txt", simulation.directory / "back.yaml"
    identity.write_text(f"{IDENTITY}\n")
    words = [str(kit) if source == "file" else f"s3://{site.namespace}", "--identity", str(identity)]
    words += [{"OLDEST": oldest.name, "OUTPUT": str(output)}.get(word, word) for word in flags.split()]
    words += ["--time", time_after(simulation, site, oldest, time)] if time else []
    key = ("", "") if "--allow-cloud-identity" in words else min(site.bucket.keys)
    with mock.patch.dict(os.environ, zip(_KEY_VARIABLES, key, strict=True)):
        outcome = commands.run_as_printed(simulation, "unseal", *words)
    if outcome.code == 0 and "--output-file" in words:
        outcome = outcome._replace(stdout=output.read_text())
    simulation.check(ON_COMMAND, tenant, Ran("unseal", tuple(words), outcome))
    return outcome
