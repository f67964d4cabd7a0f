import json

import jsonschema
import pytest

from psmdb_reconciler.bus.events import BadEvent, from_http, from_structured, to_binary, to_structured
from psmdb_reconciler.model.hints import ObjectChanged, StoreChanged, Sweep
from tests.support.paths import ROOT

MEANINGS = {
    "object-changed": ObjectChanged("v1", "Secret", "db", "mdb-users", ("mdb",)),
    "sweep": Sweep("db", ("mdb",)),
    "secret-store-changed": StoreChanged("google", "71", ("mdb-users",)),
    "knative-reference": ObjectChanged("v1", "Secret", "db", "mdb-users"),
    "knative-ping": Sweep(),
}


def load(folder, name):
    return json.loads((ROOT / "events" / folder / f"{name}.json").read_text())


def test_every_event_has_a_schema_and_a_sample():
    for folder in ("schemas", "samples"):
        assert {path.stem for path in (ROOT / "events" / folder).iterdir()} == set(MEANINGS)


@pytest.mark.parametrize("name", MEANINGS)
def test_each_sample_fits_its_schema_and_is_accepted_under_each_of_its_types(name):
    sample, schema = load("samples", name), load("schemas", name)
    jsonschema.validate(sample, schema)
    for type_ in schema["properties"]["type"]["enum"]:
        assert from_structured(sample | {"type": type_}) == MEANINGS[name]


@pytest.mark.parametrize("name", ["object-changed", "sweep", "secret-store-changed"])
def test_what_we_send_is_the_sample(name):
    sent, sample = to_structured(MEANINGS[name]), load("samples", name)
    jsonschema.validate(sent, load("schemas", name))
    assert sent | {"id": sample["id"], "time": sample["time"]} == sample
    binary = to_binary(MEANINGS[name])
    assert from_http(binary.headers, binary.body) == MEANINGS[name]


@pytest.mark.parametrize("name", MEANINGS)
def test_what_a_schema_requires_the_code_requires(name):
    sample, schema = load("samples", name), load("schemas", name)
    for field in schema["required"]:
        with pytest.raises(BadEvent):
            from_structured({key: value for key, value in sample.items() if key != field})
    for field in schema["properties"].get("data", {}).get("required", ()):
        with pytest.raises(BadEvent, match=field):
            from_structured(sample | {"data": sample["data"] | {field: None}})
