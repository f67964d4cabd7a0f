"""Runs the commands of docs/runbook.md as they are printed."""

import re

import pytest

from psmdb_reconciler.certificates import pki
from tests.support.mongodb import all_work, awkward_users
from tests.support.paths import ROOT
from tests.support.samples import INTERNAL

SECTIONS = {
    section.partition("\n")[0]: blocks
    for section in (ROOT / "docs" / "runbook.md").read_text().split("\n## ")
    if (blocks := re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
}
OURS, THEIRS = awkward_users("ours"), awkward_users("theirs")
HALFWAY = THEIRS | {"MONGODB_BACKUP_PASSWORD": OURS["MONGODB_BACKUP_PASSWORD"]}
# What MongoDB and the internal Secret hold, and each block's exit code.
LOCK_OUTS = {
    "After a restore": (HALFWAY, OURS, [0]),
    "Locked out, with no password": (THEIRS, OURS, [0, 0]),
    "The internal Secret was regenerated": (OURS, THEIRS, [0]),
    "Rotate passwords": (HALFWAY, THEIRS, [0]),
}
HAND_BACK = "Hand the certificates back to the operator"


def follow(world, block, directory):
    return world.shell(re.sub(r"\bdb\b", world.name, block), cwd=directory).returncode


def test_no_section_is_left_out():
    assert SECTIONS.keys() == {*LOCK_OUTS, "Rotate our CA", "Change the issuer", HAND_BACK}


@pytest.mark.parametrize("section", LOCK_OUTS)
def test_each_way_back_in(database, rs0, tmp_path, section):
    in_mongodb, internal, exit_codes = LOCK_OUTS[section]
    world = database(in_mongodb, OURS, internal)
    world.put_secret("source-users", {key: value for key, value in THEIRS.items() if "USER_ADMIN" in key})
    assert [follow(world, block, tmp_path) for block in SECTIONS[section]] == exit_codes
    assert all_work(rs0, OURS)
    assert OURS.items() <= world.data(INTERNAL).items()


def test_rotating_our_ca_with_nothing_installed(world, operator, tmp_path):
    world.create_cluster(asks={"tls-issuer": "builtin"})
    world.cli("fix", "mdb", "--yes")
    operator.reconcile(world.cluster())
    world.roll()
    assert follow(world, SECTIONS["Rotate our CA"][0], tmp_path) == 0
    _, new = pki.load_certificates((tmp_path / "ca.crt").read_bytes())
    for _ in range(3):
        assert "CaRotationInProgress" in world.doctor()
        world.roll()
        assert world.cli("fix", "mdb", "--yes").exit_code == 0
    assert "CaRotationInProgress" not in world.doctor()
    assert pki.load_certificates(world.data("mdb-ssl")["ca.crt"]) == [new]


def test_changing_the_issuer_and_handing_it_back(world, operator, tmp_path):
    operator.reconcile(world.create_cluster())
    for _ in range(3):
        world.roll()
        assert follow(world, SECTIONS["Change the issuer"][0], tmp_path) == 0
    assert world.secret("mdb-ssl").made_by_us is True
    assert "CaRotationInProgress" not in world.doctor()

    assert [follow(world, block, tmp_path) for block in SECTIONS[HAND_BACK]] == [0, 0]
    operator.reconcile(world.cluster())
    assert world.cluster().controls(world.secret("mdb-ssl").raw)
    assert world.cluster().paused is False
    assert list(tmp_path.iterdir()) == []
