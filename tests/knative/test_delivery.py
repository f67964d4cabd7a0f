"""From Knative's adapter, through its broker ingress, channel and filter, to our functions."""

import base64
import json
import signal

from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import Kind
from tests.support.failures import see_all_three_cured
from tests.support.samples import OWN_USERS
from tests.support.waiting import eventually

ROLE = Kind("Role", "roles", "rbac.authorization.k8s.io")


def test_events_alone_cure_the_three_failures(installed, world, operator):
    installed.start_source()
    see_all_three_cured(world, operator)
    assert "undelivered" not in installed.services["dead-letters"].log.read_text()


def test_a_ping_catches_up_with_what_the_source_missed(installed, world):
    world.create_cluster(OWN_USERS)
    assert installed.ping()
    eventually(lambda: all(world.status(function) for function in FUNCTION_NAMES))


def test_a_secrets_value_is_not_on_the_bus(installed, world):
    installed.start_source()
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "applied"}, "stringData": {"a": "hunter-two"}}
    assert world.shell(f"kubectl apply -n {world.name} -f -", input=json.dumps(secret)).returncode == 0
    eventually(lambda: installed.is_heard('"name":"applied"'))
    assert not installed.is_heard("hunter-two")
    assert not installed.is_heard(base64.b64encode(b"hunter-two").decode())


def test_a_function_that_hangs_holds_up_no_other(installed, world):
    installed.start_source()
    installed.services["tls"].child.send_signal(signal.SIGSTOP)
    for name in ("first", "second", "third"):
        world.create_cluster(OWN_USERS, name=name)
        eventually(lambda name=name: world.status("secret-wait", name))
    installed.services["tls"].child.send_signal(signal.SIGCONT)
    eventually(lambda: world.status("tls", "third"))


def test_a_function_that_was_down_gets_the_event_again(installed, world):
    world.create_cluster(OWN_USERS)
    installed.services["tls"].stop()
    assert installed.ping()
    eventually(lambda: world.status("secret-wait"))
    assert not world.status("tls")
    installed.services["tls"].start()
    eventually(lambda: world.status("tls"))


def test_a_refused_write_is_not_retried_and_its_dead_letter_names_the_function(installed, world):
    role = world.kube.get(ROLE, world.name, f"psmdb-reconciler.{world.name}.tls")
    reads = [rule for rule in role["rules"] if "patch" not in rule["verbs"]]
    world.kube.patch(ROLE, world.name, role["metadata"]["name"], {"rules": reads})
    world.create_cluster(OWN_USERS)
    assert installed.ping()
    log = installed.services["dead-letters"].log
    # Eight retries would take longer than this waits.
    (line,) = eventually(lambda: [line for line in log.read_text().splitlines() if "undelivered" in line])
    assert json.loads(line)["function"] == "tls"
    assert json.loads(line)["status"] == "422"
    eventually(lambda: world.status("secret-wait"))
