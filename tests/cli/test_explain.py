"""explain, and the one source that it shares with SARIF's rules and the findings page."""

import json
import re
import shlex
import subprocess

import click
import pytest
import yaml

from psmdb_reconciler.cli.main import main
from psmdb_reconciler.model.annotations import is_known
from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.report.explanations import explanation_of, explanations, without_marks
from psmdb_reconciler.report.explanations_of_alerts import CODES_OF_ALERTS
from tests.support.chart import CHART
from tests.support.manifests import as_yaml, cluster_manifest
from tests.support.paths import ROOT
from tests.support.programs import program
from tests.support.samples import OWN_USERS
from tests.support.world import cli

COMMANDS = sorted({step.command for one in explanations().values() for step in one.steps if step.command})
EXAMPLES = {"NAMESPACE": "db", "RECIPIENT": "age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p"}


def in_one_line(text):
    return " ".join(text.replace("\\\n", "").split())


def calls_of(name):
    """The arguments of each call of this program, in any step and any part of a pipe."""
    parts = (shlex.split(part.partition(" > ")[0]) for command in COMMANDS for part in command.split(" | "))
    return [words[1:] for words in parts if words[0] == name]


@pytest.mark.parametrize("code", Code, ids=lambda code: code.name)
def test_each_code_is_explained_in_whole_sentences(code):
    explanation = explanation_of(code)
    printed = in_one_line(cli("explain", code.name).stdout)
    assert explanation.steps
    for prose in (explanation.meaning, explanation.danger, *(step.text for step in explanation.steps)):
        assert prose.endswith(".")
        assert without_marks(prose) in printed
    for step in explanation.steps:
        assert step.command in printed
    assert f"docs/{explanation.guide}" in printed


def test_each_guide_exists():
    guides = {explanation.guide for explanation in explanations().values()}
    assert [guide for guide in sorted(guides) if not (ROOT / "docs" / guide).is_file()] == []


def test_no_code_has_two_entries():
    source = (ROOT / "functions/psmdb_reconciler/report/explanations.yaml").read_text()
    assert sorted(re.findall(r"^  (\w+):$", source, re.MULTILINE)) == sorted(Code.__members__)


def test_each_step_is_valid_shell():
    result = subprocess.run(["sh", "-n"], input="\n".join(COMMANDS), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("words", calls_of("psmdb-reconciler"), ids=" ".join)
def test_each_command_of_ours_parses(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    verb, *arguments = (
        re.sub(r"[A-Z_]{3,}", lambda it: EXAMPLES.get(it[0], it[0].lower().replace("_", "-")), word) for word in words
    )
    if verb in ("explain", "--version"):
        assert cli(*words).exit_code == 0
    else:
        assert main.get_command(click.Context(main), verb).make_context(verb, arguments).args == []


@pytest.mark.parametrize("words", calls_of("kubectl"), ids=" ".join)
def test_kubectl_knows_each_verb_and_flag(words):
    """With --help it parses the arguments, and contacts nothing."""
    result = subprocess.run([program("kubectl"), *words, "--help"], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert f"kubectl {words[0]}" in result.stdout


def test_each_annotation_that_a_step_sets_on_a_cluster_is_known():
    annotating = " ".join(" ".join(words) for words in calls_of("kubectl") if "psmdb" in words)
    keys = re.findall(r"psmdb-reconciler/([-a-z]+)=", annotating)
    assert keys
    assert [key for key in keys if not is_known(key)] == []


@pytest.mark.parametrize("spelling", ["loginrejected", "LOGINREJECTED", "login-rejected"])
def test_any_letter_case_works(spelling):
    assert cli("explain", spelling).stdout == cli("explain", "LoginRejected").stdout


@pytest.mark.parametrize(
    ("given", "meant"),
    [("LoginRejcted", "LoginRejected"), ("keyfile", "KeyfileReplaced"), ("PsmdbBlokced", "PsmdbBlocked")],
)
def test_a_typo_gets_the_nearest_codes(given, meant):
    result = cli("explain", given)
    assert result.exit_code == 2
    assert meant in result.stderr


@pytest.mark.parametrize("given", ["zzzz", "", "\x1b[2J"])
def test_a_word_that_is_like_no_code_gets_no_guess(given):
    result = cli("explain", given)
    assert result.exit_code == 2
    assert "did you mean" not in result.stderr
    assert "\x1b" not in result.stderr


def test_with_no_argument_it_lists_every_code():
    listed = re.findall(r"^  (\w+)  ", cli("explain").stdout, re.MULTILINE)
    assert sorted(listed) == sorted(Code.__members__)


def test_an_alert_leads_to_its_runbook_and_to_doctor():
    result = cli("explain", "psmdbblocked")
    assert result.exit_code == 0
    assert "alerts.md#psmdbblocked" in result.stdout
    assert "psmdb-reconciler doctor CLUSTER" in result.stdout


def test_an_alert_leads_to_its_findings():
    assert "explain EncryptionKeyLost" in cli("explain", "PsmdbKeyLost").stdout
    assert cli("explain", "KitStale").stdout in cli("explain", "PsmdbKitStale").stdout


def test_the_alerts_are_those_of_the_chart():
    groups = yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    assert set(CODES_OF_ALERTS) == {rule["alert"] for rule in rules if "alert" in rule}
    faults = {rule["labels"]["fault"]: rule["expr"] for rule in rules if "fault" in rule.get("labels", {})}
    by_code = {fault: re.findall(r'code=~?"([^"]+)"', expression) for fault, expression in faults.items()}
    assert any(by_code.values())
    for fault, patterns in by_code.items():
        if patterns:
            watched = {code for code in Code if re.fullmatch("|".join(patterns), code.name)}
            assert set(CODES_OF_ALERTS[f"Psmdb{fault}"]) == watched


def test_sarifs_rules_have_the_same_words():
    result = cli("doctor", "-f", "-", "-o", "sarif", stdin=as_yaml(cluster_manifest(OWN_USERS)))
    rules = {rule["id"]: rule for rule in json.loads(result.stdout)["runs"][0]["tool"]["driver"]["rules"]}
    rule, explanation = rules["SecretMissing"], explanation_of(Code.SecretMissing)
    assert rule["shortDescription"]["text"] == explanation.danger
    assert rule["fullDescription"]["text"] == without_marks(explanation.meaning)
    for step in explanation.steps:
        assert step.text in rule["help"]["markdown"]
        assert without_marks(step.text) in rule["help"]["text"]
        assert step.command in rule["help"]["text"]
