"""The last release kept a Secret for each backup. What those hold still counts, and outlasts them."""

from datetime import UTC, datetime

from psmdb_reconciler.kept.generations import Generations, Part
from psmdb_reconciler.psmdb.kinds import BACKUP, SECRET
from psmdb_reconciler.psmdb.objects import timestamp
from tests.compatibility.test_keys_carry_on import ONE_PASS
from tests.functions.test_keys import running
from tests.support.samples import KEY, S3, S3_KEYS, TO_S3, users
from tests.support.waiting import next_second


def test_kept_secrets_become_generations(world, operator, last_python):
    world.put_secret("s3", S3_KEYS)
    running(world, operator, TO_S3).annotate({"keep-credentials": "true"})
    for name, kind, following in (("physical", "physical", "second"), ("logical", "logical", "third")):
        next_second()
        status = {"state": "ready", "type": kind, "s3": S3, "completed": timestamp(datetime.now(UTC))}
        world.create(BACKUP, name, {"clusterName": "mdb", "storageName": "main", "type": kind}, status)
        last_python("-c", ONE_PASS, world.plane.kubeconfig, world.name)
        next_second()
        world.put_secret("users", users(following))
        operator.reconcile(world.cluster())
    copies = {name: data for name, data in world.secrets().items() if "-kept-" in name}
    assert list(copies.values()) == [users("second"), users("first") | KEY]
    assert "physical-kept-" in world.report("--backup", "physical").found["BackupPredatesPasswords"]["message"]

    world.reconcile()
    assert copies.items() <= world.secrets().items()
    world.delete(SECRET, *copies)
    kept = Generations.in_data(world.data("mdb-reconciler-generations"))
    assert [one.values for one in kept.of_part(Part.PASSWORDS)] == [users("first"), users("second"), users("third")]
    assert "(generation " in world.report("--backup", "physical").found["BackupPredatesPasswords"]["message"]
    assert "CredentialsNotKept" not in world.found()
