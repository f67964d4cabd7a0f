"""Follows the guides about rotations against a real mongod. A stand-in for the operator sets the passwords there."""

from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime

import pytest

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.model.annotations import Annotations
from tests.support.applications import BINDING, Drivers, set_custom_users, start_pod, variable
from tests.support.guide_sections import section_of
from tests.support.mongodb import ANY_SIZE, all_work, awkward_users, working
from tests.support.rotation import Fleet
from tests.support.samples import INTERNAL, tls_data

AFTER_A_FAILURE = section_of("rotate-passwords.md", "After a failure")


@pytest.fixture(scope="module")
def authority():
    """The servers accept an application's certificate only from the members' own CA."""
    return pki.new_authority("mdb", datetime.now(UTC))


@pytest.fixture(scope="module")
def ssl(authority):
    return tls_data(authority=authority)


@pytest.fixture
def fleet(world, operator, rs0, ssl):
    return Fleet(world, operator, rs0, ssl)


@pytest.fixture
def confirmed(world, tmp_path):
    def run(section, meanwhile):
        """Runs the section's first block, and says yes. Until it ends, `meanwhile` gets what it has printed so far."""
        (output := tmp_path / "output").touch()
        before = f"export PSMDB_RECONCILER_PROBES=login; exec >{output} 2>&1\n"
        # The command takes the shell's place, so that a timeout ends it too.
        before += "alias psmdb-reconciler='exec psmdb-reconciler'"
        with ThreadPoolExecutor() as pool:
            command = pool.submit(section.run, world, before=before, input="y\n", timeout=240)
            while not wait([command], timeout=0.1).done:
                meanwhile(output.read_text())
        assert command.exception() is None, output.read_text()
        return output.read_text().replace(world.name, "db")

    return run


def test_one_cluster_is_rotated(fleet, confirmed, rs0):
    section = section_of("rotate-passwords.md", "Rotate one cluster")
    old = fleet.add(spec=ANY_SIZE)

    def slow_operator(printed):
        if "Not yet proven" in printed:
            fleet.operator_rotates()

    section.assert_shows(confirmed(section, slow_operator))
    assert all_work(rs0, fleet.users())
    assert working(rs0, old) == []


def test_a_fleet_is_rotated_with_its_canary_first(fleet, confirmed):
    for name in ("another", "mdb"):
        fleet.add(name, spec=ANY_SIZE, labels={"tier": "staging"})
    order = []

    printed = confirmed(
        section_of("rotate-passwords.md", "Rotate a fleet"),
        lambda _: order.extend(name for name in fleet.in_mongodb if fleet.operator_rotates(name)),
    )
    assert order == ["mdb", "another"]
    assert "2 of 2 proven" in printed


def test_the_annotations_for_a_schedule_are_valid(world):
    annotations = section_of("rotate-passwords.md", "Rotate by age").manifest["metadata"]["annotations"]
    annotations |= section_of("applications.md", "Rotate on a schedule").manifest

    asked = Annotations(world.create_cluster(annotations=annotations))
    assert asked.faults == {}
    assert asked.rotate_every.days == 90
    assert asked.rotate_applications == ("orders",)


def test_a_rotation_that_failed_halfway_is_finished_and_resumed(fleet, world, rs0):
    fleet.add(asks={"rotate-passwords": "first"}, spec=ANY_SIZE)
    fleet.start()
    fleet.operator_rotates(only=2)
    fleet.later(minutes=11)
    assert fleet.phase() == "failed"

    AFTER_A_FAILURE.assert_shows(AFTER_A_FAILURE.run(world, 0), 0)
    AFTER_A_FAILURE.assert_shows(AFTER_A_FAILURE.run(world, 1), 1)
    assert all_work(rs0, fleet.users())
    assert fleet.phase() == "resumed"


def test_an_application_keeps_a_login_that_works_throughout_its_rotation(
    fleet, world, confirmed, rs0, authority, tmp_path
):
    declared = section_of("applications.md", "Declare two users").manifest
    section = section_of("applications.md", "Rotate")
    world.put_secret("mdb-reconciler-ca", {"ca.crt": authority.certificate_pem, "ca.key": authority.key_pem})
    fleet.add(spec=ANY_SIZE | declared["spec"], **declared["metadata"])
    set_custom_users(world, rs0)
    fleet.reconcile()
    start_pod(world, "api", variable(BINDING, "uri"))
    before, old_login_worked = world.data(BINDING), []

    with Drivers(tmp_path) as drivers:

        def installation_operator_and_person(printed):
            set_custom_users(world, rs0)
            fleet.reconcile()
            if old_login_worked:
                fleet.later(minutes=1)
            elif "Deployment/api read the password" in printed:
                old_login_worked.append(drivers.can_log_in(before))
                start_pod(world, "api", variable(BINDING, "uri"))

        printed = confirmed(section, installation_operator_and_person)
        assert old_login_worked == [True]
        assert not drivers.can_log_in(before)
        assert drivers.can_log_in(world.data(BINDING))
    section.assert_shows(printed, 0)
    section.assert_shows(printed, 1)


def test_a_change_by_hand_that_stalled_halfway_is_finished(database, rs0):
    ours, theirs = awkward_users("ours"), awkward_users("theirs")
    world = database(theirs | {"MONGODB_BACKUP_PASSWORD": ours["MONGODB_BACKUP_PASSWORD"]}, ours, theirs)

    AFTER_A_FAILURE.run(world)
    assert all_work(rs0, ours)
    assert ours.items() <= world.data(INTERNAL).items()


def test_an_unmanaged_site_records_the_main_sites_new_passwords(database):
    old, new = awkward_users("old"), awkward_users("new")
    world = database(new, new, old, state="ready")
    world.patch_spec({"unmanaged": True, "updateStrategy": "OnDelete"})
    (command,) = section_of("sites.md", "Change passwords").blocks("sh")

    world.shell(command.replace("-n db", f"-n {world.name}").replace("other", "sandbox"), input="y\n")
    assert new.items() <= world.data(INTERNAL).items()
