"""The alert rules, promtool, and a real Prometheus on loopback."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
import urllib3
import yaml

from psmdb_reconciler.sandbox.processes import free_port, listens, running
from tests.support.paths import ROOT

ALERTS_FILE = ROOT / "infra" / "alerts.yaml"
(GROUP,) = yaml.safe_load(ALERTS_FILE.read_bytes())["groups"]
ALERTS = {rule["alert"]: rule for rule in GROUP["rules"] if "alert" in rule}
CONDITIONS = {
    "Psmdb" + rule["labels"]["fault"]: rule["expr"]
    for rule in GROUP["rules"]
    if rule.get("record") == "psmdb_reconciler:fault"
}
CRITICAL = [name for name, rule in ALERTS.items() if rule["labels"]["severity"] == "critical"]


def needs(program):
    """conda-forge has neither program; .ci/run unpacks Debian's package, which has both."""
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


def delay_of(alert):
    """In seconds. It insists on the one form of an alert, so that no other part of a rule can hide a delay."""
    assert ALERTS[alert].keys() == {"alert", "expr", "labels", "annotations"}
    age = f'max_over_time(psmdb_reconciler:fault_age_seconds{{fault="{alert.removeprefix("Psmdb")}"}}[5m])'
    return int(re.fullmatch(rf"{re.escape(age)} >= (\d+)", ALERTS[alert]["expr"])[1])


def promtool(*arguments, stdin=None):
    result = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, check=False)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


class Prometheus:
    def __init__(self, url):
        self.url = url

    def get(self, path, **fields):
        answer = urllib3.request("GET", f"{self.url}/api/v1/{path}", fields=fields, retries=False).json()
        assert answer["status"] == "success", answer
        return answer["data"]

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def firing(self, name):
        """Each with its labels and its annotations, as Alertmanager would get them."""
        alerts = self.get("alerts")["alerts"]
        return [alert for alert in alerts if alert["state"] == "firing" and alert["labels"]["alertname"] == name]


@contextmanager
def prometheus(directory, target, groups):
    """It scrapes and evaluates every second, so that a test need not wait for the rules' own interval."""
    (directory / "rules.json").write_text(json.dumps({"groups": [group | {"interval": "1s"} for group in groups]}))
    pod = {"targets": [target.removeprefix("http://")], "labels": {"namespace": "home", "pod": "reconciler-1"}}
    scrape = {"job_name": "psmdb-reconciler", "scrape_interval": "1s", "static_configs": [pod]}
    (directory / "config.json").write_text(json.dumps({"rule_files": ["rules.json"], "scrape_configs": [scrape]}))
    port = free_port()
    flags = [f"--config.file={directory}/config.json", f"--storage.tsdb.path={directory}/data"]
    with running(["prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"], directory / "log") as process:
        url = f"http://127.0.0.1:{port}"
        process.wait_until(lambda: listens(port) and urllib3.request("GET", f"{url}/-/ready").status == 200)
        yield Prometheus(url)
