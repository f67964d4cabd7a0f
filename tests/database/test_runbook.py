"""Runs the commands of docs/guides/lock-out.md as they are printed."""

import pytest

from tests.support.guide_sections import follow, sections_of
from tests.support.mongodb import all_work, awkward_users
from tests.support.samples import INTERNAL

SECTIONS = sections_of("lock-out.md")
OURS, THEIRS = awkward_users("ours"), awkward_users("theirs")
AFTER_A_LOGICAL_RESTORE = THEIRS | {"MONGODB_BACKUP_PASSWORD": OURS["MONGODB_BACKUP_PASSWORD"]}
USUAL_CASE = "Set the passwords again"
# What MongoDB and the internal Secret hold.
OTHER_CASES = {
    "If no login works": (THEIRS, OURS),
    "If you have no password at all": (THEIRS, OURS),
    "If only the internal Secret is wrong": (OURS, THEIRS),
}


def test_no_section_is_left_out():
    assert SECTIONS.keys() == {USUAL_CASE, *OTHER_CASES}


def test_the_usual_case_prints_what_the_guide_shows(database, rs0, tmp_path):
    world = database(AFTER_A_LOGICAL_RESTORE, OURS, OURS)
    recover, check = SECTIONS[USUAL_CASE].blocks("sh")
    printed = follow(world, recover, tmp_path)
    assert all_work(rs0, OURS)
    world.set_state("ready")
    printed += follow(world, check, tmp_path)
    assert SECTIONS[USUAL_CASE].lines_missing_from(printed) == []


@pytest.mark.parametrize("section", OTHER_CASES)
def test_each_other_way_back_in(database, rs0, tmp_path, section):
    in_mongodb, internal = OTHER_CASES[section]
    world = database(in_mongodb, OURS, internal)
    world.put_secret("source-users", {key: value for key, value in THEIRS.items() if "USER_ADMIN" in key})
    follow(world, SECTIONS[section].commands, tmp_path)
    assert all_work(rs0, OURS)
    assert OURS.items() <= world.data(INTERNAL).items()
