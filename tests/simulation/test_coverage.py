"""Whatever the product gains, the simulation must learn too."""

import inspect
import sys
from collections import Counter

import pytest

from tests.simulation import traces
from tests.simulation.product import commands
from tests.simulation.product.lookup import find
from tests.simulation.steps import STEPS
from tests.simulation.steps.annotations import ANNOTATIONS
from tests.simulation.steps.commands import USES
from tests.simulation.steps.kits import SEAL_FLAGS, UNSEAL_FLAGS

NOT_FOR_A_LIVE_CLUSTER = {"gate", "run", "serve", "forward", "demo", "sandbox", "explain"}
FOR_MANIFESTS = {"--filename", "--recursive", "--kustomize", "--chart", "--exclude", "--complete"}
# These only set up a client that the model stands in for.
FOR_A_CLIENT = {"--pmm-ca-file", "--vault-address", "--vault-role", "--vault-auth-mount"}


def step(name, then=90, **choices):
    return {"name": name, "then": then, **choices}


# Ways to the rarer actions, by the same steps that random runs take.
SCENARIOS = [
    (
        {"users": "store", "gated": True},
        [step("set_rotate_passwords"), step("secrets_manager_rotates"), step("replace")],
    ),
    ({"users": "supplier"}, [step("change_passwords", notify=True), step("forget")]),
    ({"pmm": "no token"}, [step("fix", arguments=next(use for use in USES["fix"] if "--mint" in use))]),
    ({}, [step("set_publish_ca"), step("ask_for_another_issuer", 300, to="Issuer/team")]),
    ({"certificate": "issuer"}, [step("set_tls_extra_names")]),
    ({"certificate": "builtin"}, [step("set_rotate_ca", 300)]),
    ({"pmm": "token", "restarts_sidecars": True}, [step("set_rotate_passwords", 180)]),
    ({"custom_user": True}, [step("change_on_the_server", what="custom"), step("recover")]),
    (
        {},
        [
            step("stop_functions"),
            step("change_passwords", whose="monitor"),
            step("back_up", 600, kind="physical"),
            step("put_back", 0),
            step("cut_off_the_operator", 4),
            step("fix", arguments="mdb --yes --login"),
        ],
    ),
    ({"operator_version": "1.21.2"}, [step("back_up"), step("change_storage_key"), step("fix")]),
    (
        {"logrotate": True},
        [step("back_up"), step("set_after_restore"), step("rotate"), step("restore", 180), step("faults_stop")],
    ),
    (
        {"point_in_time": True, "seals": True, "custom_user": True},
        [
            step("back_up_and_go_on", changes=2),
            *(step("ask_about_a_backup", 0, flags=flags) for flags in STEPS["ask_about_a_backup"].choices["flags"]),
            step("ask_about_a_backup", 0, time="latest"),
            *(step("seal", 0, flags=flags) for flags in SEAL_FLAGS),
            *(step("unseal", 0, flags=flags) for flags in UNSEAL_FLAGS),
            step("unseal", 0, source="file", time="before the last change"),
            step("report", 0),
            step("set_after_restore"),
            step("restore_to_a_time", time="before the last change", lasts=300, watches=1200),
            step("back_up_and_go_on", changes=0),
            step("delete_backup"),
            step("delete_old_chunks", before="now"),
            step("days_pass"),
            step("delete_old_chunks", before="now"),
            step("days_pass"),
        ],
    ),
    ({}, [step("hang", what="Lease"), step("follow_advice"), step("damage_an_object"), step("follow_advice")]),
    ({}, [step("days_pass", days=3), step("follow_advice"), step("hang"), step("follow_advice")]),
    (
        {"applications": True, "custom_user": True, "certificate": "builtin"},
        [
            *(step("rotate_the_application") for _ in range(3)),
            step("recover", arguments=next(use for use in USES["recover"] if "--undo" in use)),
            step("set_rotate_ca", 300),
            *(step("restart_workload", 300) for _ in range(2)),
        ],
    ),
    ({"applications": True, "certificate": "issuer"}, [step("time_passes")]),
    ({}, [step(name, 0, arguments=use) for name, uses in USES.items() for use in dict.fromkeys(uses)]),
]


@pytest.fixture(scope="module")
def runs():
    return [traces.replay({"shape": shape, "steps": steps}) for shape, steps in SCENARIOS]


@pytest.fixture(scope="module")
def reached(runs):
    return sum((run.reached for run in runs), Counter())


def kinds_of(action):
    own = [] if inspect.isabstract(action) else [action.__name__]
    return own + [kind for subclass in action.__subclasses__() for kind in kinds_of(subclass)]


def test_the_scenarios_break_no_invariant(runs):
    assert [violation for run in runs for violation in run.violations] == []


def test_applications_are_rotated_and_follow_a_new_ca(runs):
    (run,) = (run for run in runs if run.shape.applications and run.shape.custom_user)

    assert run.reached["Event ApplicationProven"] == 3
    assert run.reached["certificate from a new CA"] == 1


def test_the_report_names_the_passwords_of_backups(reached):
    assert reached["the report named a backup's passwords"]


def test_each_annotation_has_a_step():
    known = sys.modules[find("Annotations").__module__]._GRAMMAR

    assert set(ANNOTATIONS) == set(known)
    assert {f"set_{key.replace('-', '_')}" for key in known} <= STEPS.keys()


def test_each_command_is_run(reached):
    live = set(commands.main().list_commands(None)) - NOT_FOR_A_LIVE_CLUSTER

    assert {name for name in live if not reached[f"command {name}"]} == set()


@pytest.mark.parametrize("name", [*USES, "seal", "unseal"])
def test_each_flag_is_given(reached, name):
    flags = set(commands.options_of(name).values()) - FOR_MANIFESTS - FOR_A_CLIENT

    assert {flag for flag in flags if not reached[f"flag {name} {flag}"]} == set()


def test_each_type_of_action_is_made(reached):
    assert {kind for kind in kinds_of(find("Action")) if not reached[f"action {kind}"]} == set()
