"""The runbook has a section for each alert, and says of it what the rules and the stack say."""

import re
import shlex

import pytest
import yaml

from psmdb_reconciler.cli.main import main
from psmdb_reconciler.engine.results import LastResults
from psmdb_reconciler.entrypoints.cloudwatch import FAULTS
from psmdb_reconciler.entrypoints.metrics import render
from psmdb_reconciler.model.findings import Code
from tests.support.chart import CHART
from tests.support.lambdas import ALARMS
from tests.support.paths import ROOT
from tests.support.prometheus import ALERTS, ALERTS_FILE, CONDITIONS, GROUP, delay_of

PATH = "docs/reference/alerts.md"
PAGE = (ROOT / PATH).read_text()
SECTIONS = dict(re.findall(r"^### ([^\n]+)\n(.*?)(?=^##|\Z)", PAGE, re.MULTILINE | re.DOTALL))
SECONDS = {"second": 1, "minute": 60, "hour": 3600}


def one_line(text):
    return " ".join(text.split())


def test_the_sections_are_those_of_the_alerts_under_their_severities():
    for heading, severity in (("Critical alerts", "critical"), ("Warnings", "warning")):
        part = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
        alerts = [name for name, rule in ALERTS.items() if rule["labels"]["severity"] == severity]
        assert re.findall(r"^### (.*)", part, re.MULTILINE) == alerts


@pytest.mark.parametrize("alert", ALERTS)
def test_an_alert_links_to_a_section_with_its_meaning_its_stakes_and_steps(alert):
    assert ALERTS[alert]["annotations"]["runbook_url"] == f"{PATH}#{alert.lower()}"
    form = r"\*\*What it means\.\*\* .{40,} \*\*What is at stake\.\*\* .{40,} \*\*What to do\.\*\* 1\. .+ 2\. "
    assert re.match(form, one_line(SECTIONS[alert]))
    assert "`psmdb-reconciler " in SECTIONS[alert].partition("What to do")[2]


@pytest.mark.parametrize("alert", ALERTS)
def test_a_section_states_the_rules_own_condition_and_delay(alert):
    section = one_line(SECTIONS[alert])
    assert re.search(r"```promql (.*) ```", section)[1] == CONDITIONS[alert]
    count, unit = re.search(r"It fires (?:at once|after (\d+) (second|minute|hour))", section).groups()
    assert (int(count) * SECONDS[unit] if count else 0) == delay_of(alert)


@pytest.mark.parametrize("alert", ALERTS)
def test_a_section_links_to_every_code_of_its_condition(alert):
    patterns = re.findall(r'code=~?"([^"]+)"', CONDITIONS[alert])
    for pattern in patterns:
        codes = [code.name for code in Code if re.fullmatch(pattern, code.name)]
        assert len(codes) > pattern.count("|")
        assert [code for code in codes if f"[`{code}`](findings.md#{code.lower()})" not in SECTIONS[alert]] == []
    assert patterns or "finding" not in CONDITIONS[alert]


def test_the_sections_state_the_stacks_own_alarms():
    stated = re.findall(r"`(\w+)` needs it in (\d+) of (\d+) periods", one_line(PAGE))
    real = [
        (name, str(alarm["DatapointsToAlarm"]), str(alarm["EvaluationPeriods"]))
        for name, alarm in ALARMS.items()
        if "DatapointsToAlarm" in alarm
    ]
    assert stated == real


@pytest.mark.parametrize("alarm", ALARMS)
def test_an_alarms_description_leads_to_a_section(alarm):
    anchor = re.search(r"Runbook: \$\{param:runbookUrl\}#(\S+)$", ALARMS[alarm]["AlarmDescription"])[1]
    (section,) = (text for heading, text in SECTIONS.items() if heading.lower().replace(" ", "-") == anchor)
    assert f"`{alarm}`" in section or (alarm.endswith("SilentAlarm") and "SilentAlarm`" in section)


def test_the_lock_outs_budget_is_that_of_the_chart_and_the_rules_and_leaves_time_for_alertmanager():
    rows = [int(seconds) for seconds in re.findall(r"^\| .* \| (\d+) \|$", PAGE, re.MULTILINE)]
    seeing, scrape, evaluation, delay, total = rows
    assert scrape == yaml.safe_load((CHART / "values.yaml").read_bytes())["metrics"]["scrapeSeconds"]
    assert f"{evaluation}s" == GROUP["interval"]
    assert delay == delay_of("PsmdbLockedOut")
    assert total == seeing + scrape + evaluation + delay
    grace = int(re.search(r"offset (\d+)s", CONDITIONS["PsmdbLockedOut"])[1])
    assert f"last {grace} seconds longer" in one_line(PAGE)
    assert total + grace < 90


def test_every_command_of_the_runbook_and_the_descriptions_exists_with_its_flags():
    commands = re.findall(r"`psmdb-reconciler ([^`]+)`", PAGE)
    descriptions = [rule["annotations"]["description"] for rule in ALERTS.values()]
    descriptions += [alarm["AlarmDescription"] for alarm in ALARMS.values()]
    for description in descriptions:
        commands += re.findall(r": psmdb-reconciler ([^.,\n]+)", re.sub(r"\{\{ .*? \}\}", "CODE", description))
    assert len(commands) > len(ALERTS) * 2
    for verb, *words in map(shlex.split, commands):
        flags = {flag for option in main.get_command(None, verb).params for flag in option.opts}
        assert {word for word in words if word.startswith("-")} <= flags
        assert verb != "explain" or words[0] in ("CODE", *Code.__members__)


def test_the_metrics_page_lists_the_served_metrics_and_the_rules_and_dashboard_use_no_other():
    served = set(re.findall(r"^# TYPE psmdb_reconciler_(\w+)", render(LastResults()).decode(), re.MULTILINE))
    page = (ROOT / "docs" / "reference" / "metrics.md").read_text()
    assert set(re.findall(r"^\| `([a-z_]+)` \|", page, re.MULTILINE)) == served
    assert [fault for fault in FAULTS if f"`{fault}`" not in page] == []
    users = ALERTS_FILE.read_text() + (CHART / "files" / "dashboard.json").read_text()
    assert set(re.findall(r"psmdb_reconciler_(\w+)", users)) <= served
