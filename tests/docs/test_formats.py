"""docs/reference/formats.md lists exactly the fields that the product stores."""

import importlib
import json
import pkgutil
import re
from typing import get_args, get_origin

import pytest

import psmdb_reconciler
from psmdb_reconciler.applications.binding import BindingRecord
from psmdb_reconciler.applications.history import History
from psmdb_reconciler.catalog import load_functions
from psmdb_reconciler.kept import generations
from psmdb_reconciler.keys.standing import KeyRecord
from psmdb_reconciler.kits.format import Kit
from psmdb_reconciler.model.proofs import Record
from psmdb_reconciler.model.state import State
from psmdb_reconciler.rotation.record import Rotation, Rotations
from psmdb_reconciler.rotation.turns import Holders
from tests.support.paths import ROOT

PAGE = (ROOT / "docs" / "reference" / "formats.md").read_text()
# The heading under which each record has its table. Any other record is listed inside the one that holds it.
HEADINGS = {
    State: "The state of a function",
    Rotations: "The record of rotations",
    Rotation: "One rotation",
    Holders: "The Lease of turns",
    generations._Stored: "Kept generations",
    generations.Period: "One generation",
    KeyRecord: "The kept encryption key",
    BindingRecord: "An application's record",
    History: "The history of what pods hold",
    Kit: "Recovery kits",
}
NOTES = [(function.name, check.note) for function in load_functions() for check in function.checks if check.note]


def rows_under(heading):
    """The cells of each row of the section's table of fields."""
    section = re.split(r"\n#+ ", PAGE.partition(f"# {heading}\n")[2])[0]
    table = section.partition("\n| Field |")[2].partition("\n\n")[0]
    return [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]


def names_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def records_in(annotation, path):
    """Each record that a value of this type holds, with the path that leads to it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, Record):
        yield path, annotation
    for argument in arguments:
        yield from records_in(argument, path + {tuple: "[]", dict: ".*"}.get(origin, ""))


def fields_of(record, prefix=""):
    """Each stored field's path, and the record that it is a field of."""
    inherited = {name for base in record.__bases__ if base in HEADINGS for name in base.model_fields}
    for name, field in record.model_fields.items():
        if name not in inherited and not field.exclude:
            yield prefix + field.alias, record
            yield from fields_within(field.annotation, prefix + field.alias)


def fields_within(annotation, path):
    for inner_path, record in records_in(annotation, path):
        if record not in HEADINGS:
            yield from fields_of(record, f"{inner_path}.")


def subclasses_of(base):
    return {found for direct in base.__subclasses__() for found in (direct, *subclasses_of(direct))}


@pytest.mark.parametrize("record", HEADINGS, ids=HEADINGS.values())
def test_a_records_table_has_its_fields_and_no_others(record):
    listed = [name for row in rows_under(HEADINGS[record]) for name in names_in(row[0])]
    assert sorted(listed) == sorted(path for path, _ in fields_of(record))


def test_each_note_is_listed_with_its_fields_and_its_function():
    stored = [(note.field, function) for function, note in NOTES]
    stored += [(path, function) for function, note in NOTES for path, _ in fields_within(note._type, note.field)]
    rows = rows_under("What each function remembers")
    listed = [(name, row[1].strip("`")) for row in rows for name in names_in(row[0])]
    assert sorted(listed) == sorted(stored)


def test_no_record_is_left_off_the_page():
    for module in pkgutil.walk_packages(psmdb_reconciler.__path__, "psmdb_reconciler."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    listed = {owner for record in HEADINGS for _, owner in fields_of(record)}
    listed |= {owner for _, note in NOTES for _, owner in fields_within(note._type, note.field)}
    ours = {record for record in subclasses_of(Record) if record.__module__.startswith("psmdb_reconciler.")}
    assert {record for record in ours if record.model_fields} == listed


def test_the_example_state_is_one_that_the_product_would_write():
    example = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    assert State.model_validate(example).to_text() == json.dumps(example, separators=(",", ":"))
