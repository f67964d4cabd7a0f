"""Secrets Manager's rotation steps, on moto. The tests call the handler as Secrets Manager would."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from psmdb_reconciler.clients.stores import aws_secrets_manager
from psmdb_reconciler.engine import driver
from psmdb_reconciler.entrypoints import aws_lambda
from psmdb_reconciler.model.errors import GiveUp, Retry
from psmdb_reconciler.operations import aws_rotation
from psmdb_reconciler.rotation.values import PASSWORD_KEYS
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.chart import install_roles
from tests.support.lambdas import cold_start
from tests.support.rotation import Fleet, InAws, passwords
from tests.support.samples import external_secret

STEPS = ("createSecret", "setSecret", "testSecret", "finishSecret")


class SecretsManager:
    def __init__(self, world, operator, aws, monkeypatch):
        self.fleet = Fleet(world, operator)
        self.store = InAws(self.fleet, aws)
        self.old, self.token = self.store.add(), str(uuid.uuid4())
        self.arn = self.store.client.describe_secret(SecretId=self.store.location())["ARN"]
        # With no function named, moto only switches rotation on.
        self.store.client.rotate_secret(SecretId=self.arn, RotationRules={"AutomaticallyAfterDays": 30})
        self.store.put({key: value.decode() for key, value in self.old.items()}, "mdb")
        install_roles(world, transport="eventbridge", eventbridge={"bus": "bus"})
        pattern = self.fleet.settings["allowed_store_paths"][0]
        kubeconfig = world.plane.group_kubeconfig("psmdb-reconciler:secret-wait")
        settings = {"allow_store_path": pattern, "allow_store_write": pattern, "probes": "store"}
        cold_start(monkeypatch, kubeconfig=kubeconfig, namespace=world.name, **settings)
        monkeypatch.setattr(driver, "POLL_SECONDS", 0.05)
        self._label_the_empty_version(monkeypatch)

    def _label_the_empty_version(self, monkeypatch):
        """A stand-in: Secrets Manager labels the pending version before it has a value, and moto cannot."""
        call = aws_rotation.call

        def labelled(operation, **parameters):
            answer = call(operation, **parameters)
            if operation == "describe_secret":
                answer["VersionIdsToStages"].setdefault(self.token, ["AWSPENDING"])
            return answer

        monkeypatch.setattr(aws_rotation, "call", labelled)

    def call(self, step, seconds=60, **event):
        context = SimpleNamespace(get_remaining_time_in_millis=lambda: 30_000 + seconds * 1000)
        return aws_lambda.rotation(
            {"Step": step, "SecretId": self.arn, "ClientRequestToken": self.token} | event, context
        )

    def run(self, *steps, operator=True):
        """With the functions and the operator at work meanwhile."""
        for step in steps:
            with ThreadPoolExecutor(1) as pool:
                called = pool.submit(self.call, step)
                while not called.done():
                    self.fleet.reconcile()
                    if operator:
                        self.fleet.operator_rotates()
                called.result()

    def edit(self, changes):
        pending = self.store.get(stage="AWSPENDING")
        self.store.edit(changes)
        # moto drops the label at that edit; Secrets Manager does not.
        labels = {"ClientRequestToken": self.token, "VersionStages": ["AWSPENDING"]}
        self.store.client.put_secret_value(SecretId=self.arn, SecretString=json.dumps(pending), **labels)

    def current(self):
        return {key: value.encode() for key, value in self.store.get().items()}


@pytest.fixture
def manager(world, operator, aws, monkeypatch):
    return SecretsManager(world, operator, aws, monkeypatch)


def test_the_four_steps_rotate_through_the_operator_and_each_may_be_repeated(manager, world):
    manager.run(*(step for step in STEPS[:3] for _ in range(2)))
    new = manager.fleet.users()
    assert len(passwords(new) - passwords(manager.old)) == 5
    assert manager.fleet.phase() == "unverified"
    # The current version is the old one still, and must not be delivered.
    manager.fleet.later(minutes=11)
    assert manager.fleet.users() == new
    assert manager.current() == manager.old
    assert world.status("secret-wait") == "Blocked"
    assert "StoreBehind" in world.found()

    manager.run("finishSecret", *STEPS)
    manager.fleet.reconcile()
    assert manager.fleet.users() == new
    assert manager.current() == new
    assert world.status("secret-wait") == "Ready"
    assert manager.store.client.describe_secret(SecretId=manager.arn)["VersionIdsToStages"][manager.token] == [
        "AWSCURRENT"
    ]


def test_an_edit_of_another_key_meanwhile_is_kept(manager):
    manager.run(*STEPS[:3])
    manager.edit({"note": "mine"})
    manager.fleet.start()
    manager.run("finishSecret")
    assert manager.current() == manager.fleet.users() | {"note": b"mine"} != manager.old | {"note": b"mine"}


def test_a_step_that_runs_out_of_time_leaves_no_request_and_a_retry_goes_on(manager):
    manager.call("createSecret")
    with pytest.raises(Retry, match="has not begun"):
        manager.call("setSecret", seconds=0)
    manager.fleet.start()
    assert manager.fleet.users() == manager.old
    manager.run(*STEPS)
    assert manager.current() == manager.fleet.users() != manager.old


def test_a_version_that_is_not_proven_does_not_become_current(manager):
    manager.call("createSecret")
    with pytest.raises(GiveUp, match="does not run with"):
        manager.call("finishSecret")
    manager.run("setSecret", operator=False)
    manager.fleet.later(minutes=11)
    for step in STEPS[2:]:
        with pytest.raises(GiveUp, match="is failed"):
            manager.call(step)
    assert manager.current() == manager.old


def test_the_trial_of_a_new_schedule_passes_and_changes_nothing(manager):
    manager.call("testSecret")
    assert manager.fleet.users() == manager.old
    assert manager.fleet.phase() is None


def test_what_cannot_be_rotated_gets_no_pending_value(manager, world):
    def refused(words, **event):
        with pytest.raises(GiveUp, match=words):
            manager.call("createSecret", **event)

    refused("needs a SecretId", Step="rotate")
    refused("is not AWSPENDING", ClientRequestToken=str(uuid.uuid4()))
    world.create(EXTERNAL_SECRET, "supply", external_secret("mdb-users"))
    refused("ExternalSecret/supply")
    manager.fleet.add("twin", {"users-source": manager.store.url("mdb")})
    refused("2 clusters")
    assert manager.token not in manager.store.client.describe_secret(SecretId=manager.arn)["VersionIdsToStages"]


def test_with_read_only_no_version_is_stored(manager, monkeypatch):
    cold_start(monkeypatch, read_only=True)
    with pytest.raises(GiveUp):
        manager.call("createSecret")
    assert manager.token not in manager.store.client.describe_secret(SecretId=manager.arn)["VersionIdsToStages"]


class Killed(Exception):
    pass


@pytest.mark.parametrize("writes", [1, 2])
def test_an_edit_is_kept_though_the_last_step_is_cut_off(manager, monkeypatch, writes):
    manager.run(*STEPS[:3])
    manager.edit({"note": "mine"})
    call, made = aws_secrets_manager.call, []

    def cut_off(operation, **parameters):
        answer = call(operation, **parameters)
        if operation in ("put_secret_value", "update_secret_version_stage"):
            made.append(operation)
        if len(made) == writes:
            raise Killed
        return answer

    with monkeypatch.context() as patched:
        patched.setattr(aws_secrets_manager, "call", cut_off)
        with pytest.raises(Killed):
            manager.call("finishSecret")
    assert manager.store.get().get("note") == "mine"
    manager.run(*STEPS)
    assert manager.current() == manager.fleet.users() | {"note": b"mine"}


def test_an_edit_of_one_password_meanwhile_is_kept_and_takes_no_other_back(manager):
    manager.run(*STEPS[:3])
    new = manager.fleet.users()
    manager.edit({PASSWORD_KEYS[0]: "by hand"})
    manager.fleet.start()
    assert manager.fleet.users() == new
    manager.call("finishSecret")
    manager.fleet.start()
    assert manager.fleet.users() == new | {PASSWORD_KEYS[0]: b"by hand"}


def test_a_second_rotation_after_one_that_was_never_finished_brings_no_old_password_back(manager):
    manager.run(*STEPS[:3])
    manager.store.client.update_secret_version_stage(
        SecretId=manager.arn, VersionStage="AWSPENDING", RemoveFromVersionId=manager.token
    )
    manager.token = str(uuid.uuid4())
    manager.run(*STEPS[:3])
    manager.fleet.start()
    assert passwords(manager.fleet.users()).isdisjoint(passwords(manager.old))
    manager.run("finishSecret")
    assert manager.current() == manager.fleet.users()


def test_one_password_that_a_person_copied_does_not_count_as_the_last_step(manager):
    manager.run(*STEPS[:3])
    manager.edit({PASSWORD_KEYS[0]: manager.fleet.users()[PASSWORD_KEYS[0]].decode()})
    manager.run(*STEPS)
    assert manager.current() == manager.fleet.users()


def test_a_pending_version_takes_back_no_later_edit_of_another_key(manager):
    manager.call("createSecret")
    manager.edit({"MONGODB_DATABASE_ADMIN_USER": "dba"})
    manager.fleet.start()
    manager.fleet.finish()
    manager.run(*STEPS)
    assert manager.fleet.users()["MONGODB_DATABASE_ADMIN_USER"] == b"dba"
    assert manager.current() == manager.fleet.users()
