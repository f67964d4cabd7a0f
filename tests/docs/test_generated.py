"""The reference pages that `make docs` writes."""

import json
import re

import pytest

from psmdb_reconciler.model.annotations import Annotations
from psmdb_reconciler.psmdb.cluster import Cluster
from psmdb_reconciler.psmdb.objects import PREFIX
from tests.support.chart import render
from tests.support.paths import ROOT
from tools.reference import PAGES, annotations
from tools.reference.chart_values import chart_values
from tools.reference.flags import all_commands, long_name, options_of, variables_of
from tools.reference.settings import CHART_VALUES_OF_FLAGS

REFERENCE = ROOT / "docs" / "reference"
SOURCE = "\n".join(path.read_text() for path in (ROOT / "functions").rglob("*.py"))
# Those for which any word would not do.
OTHER_VALUES = {
    "namespaceSelector": {"team": "a"}, "logLevel": "debug", "defaultMode": "auto", "probes": ["login"],
    "operatorVersion": "1.22.0", "sealTo": ["age1" + "q" * 58], "vault.address": "https://vault.example.com",
    "allowedStorePaths": ["vault://a/*"], "allowedStoreWrites": ["vault://a/*"], "allowedCloudIdentity": ["s3://a/*"],
}  # fmt: skip


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    is_current = (REFERENCE / name).read_text() == PAGES[name]()
    assert is_current, f"docs/reference/{name} is stale. Run `make docs`, and commit the result."


@pytest.mark.parametrize("name", all_commands())
def test_every_flag_has_help_in_whole_sentences(name):
    options = options_of(all_commands()[name])
    assert [long_name(option) for option in options if not re.fullmatch(r"[A-Z].{9,}\.", option.help or "")] == []


def test_each_annotations_example_is_valid():
    examples = {PREFIX + key: str(entry["example"]) for key, entry in annotations.TEXTS["on a cluster"].items()}
    assert Annotations(Cluster({"metadata": {"annotations": examples}})).faults == {}


def test_every_annotation_and_label_in_the_source_is_on_the_page():
    keys, page = set(re.findall(r'\bPREFIX \+ "([-a-z]+)"', SOURCE)), PAGES["annotations.md"]()
    assert len(keys) > 20
    assert [key for key in sorted(keys) if f"### {key}\n" not in page and f"| `{key}` |" not in page] == []


def test_every_variable_that_a_deployment_sets_is_on_the_page():
    deployments = (ROOT / "serverless.yml").read_text() + json.dumps(render("db"))
    variables, page = set(re.findall(r"PSMDB_RECONCILER_\w+", deployments + SOURCE)), PAGES["settings.md"]()
    assert [variable for variable in sorted(variables) if f"`{variable}`" not in page] == []


def given_to_the_pods(flag, values):
    """What the rendered chart passes for this flag, as an argument or as a variable."""
    options = (option for name in ("run", "serve") for option in options_of(all_commands()[name]))
    variable = next(variables_of(option)[0] for option in options if long_name(option) == flag)
    deployments = (manifest for manifest in render("db", **values) if manifest["kind"] == "Deployment")
    containers = [one["spec"]["template"]["spec"]["containers"][0] for one in deployments]
    arguments = [word for one in containers for word in one["args"] if word.startswith(f"{flag}=")]
    return arguments + [entry for one in containers for entry in one["env"] if entry["name"] == variable]


def another_value(name):
    default = json.loads(chart_values()[name].default)
    return OTHER_VALUES.get(name) or {bool: True, int: 7, str: "other", list: ["other"]}[type(default)]


# The chart serves all namespaces by naming none, and not by that flag.
@pytest.mark.parametrize("flag", [flag for flag in CHART_VALUES_OF_FLAGS if flag != "--all-namespaces"])
def test_the_chart_value_named_for_a_flag_sets_that_flag(flag):
    name = CHART_VALUES_OF_FLAGS[flag]
    base = {"webhooks": {"enabled": True, "googleEmail": "a@example.com", "googleAudience": "a"}}
    group, _, key = name.rpartition(".")
    change = {group: base.get(group, {}) | {key: another_value(name)}} if group else {key: another_value(name)}
    assert given_to_the_pods(flag, base | change) != given_to_the_pods(flag, base)
