"""The dashboard's queries and the alerts, on a real Prometheus that scrapes the real `run`. Grafana is not run."""

import itertools
import json
import re
from datetime import timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER, RESTORE, SECRET, Kind
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.chart import CHART, helm, render
from tests.support.dashboard import DASHBOARD, PANELS, Viewer
from tests.support.prometheus import ALERTS, GROUP, needs, prometheus, promtool
from tests.support.releases import FIRST_RELEASE, LAST_RELEASE, checked_out
from tests.support.rotation import Fleet
from tests.support.samples import S3_KEYS, TO_S3, external_secret, tls_data
from tests.support.services import call, metric
from tests.support.waiting import eventually, once_settled

CONFIG_MAP = Kind("ConfigMap", "configmaps", "", ("v1",))
RUNBOOK = "https://git.example.test/db/alerts.md"
DAY = 86400


def of_kind(kind, **metrics):
    return [manifest for manifest in render("home", metrics=metrics) if manifest["kind"] == kind]


def test_the_dashboard_is_installed_only_when_asked_with_the_sidecars_label():
    assert of_kind("ConfigMap") == []
    (default,) = of_kind("ConfigMap", dashboard=True)
    assert default["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(default["data"]["psmdb-reconciler.json"]) == DASHBOARD
    (own,) = of_kind(
        "ConfigMap", dashboard=True, dashboardLabels={"boards": "db"}, dashboardAnnotations={"folder": "DB"}
    )
    assert own["metadata"]["labels"]["boards"] == "db"
    assert "grafana_dashboard" not in own["metadata"]["labels"]
    assert own["metadata"]["annotations"] == {"folder": "DB"}


@pytest.mark.parametrize("given", ["", RUNBOOK])
def test_the_runbooks_address_reaches_every_alert_and_the_dashboard(given):
    page = given or "docs/reference/alerts.md"
    (rule,) = of_kind("PrometheusRule", prometheusRule=True, runbookUrl=given)
    alerts = [one for one in rule["spec"]["groups"][0]["rules"] if "alert" in one]
    assert [one["annotations"]["runbook_url"] for one in alerts] == [f"{page}#{name.lower()}" for name in ALERTS]
    (dashboard,) = of_kind("ConfigMap", dashboard=True, runbookUrl=given)
    assert f"runbook is at {page}" in dashboard["data"]["psmdb-reconciler.json"]


@pytest.mark.parametrize("given", ["wiki/alerts", f"{RUNBOOK}#top", f'{RUNBOOK}"', RUNBOOK + "{{", f"{RUNBOOK} x"])
def test_an_address_that_would_break_the_rules_or_their_links_is_refused(given):
    result = helm("template", CHART, values={"metrics": {"runbookUrl": given}})
    assert result.returncode == 1
    assert "runbookUrl" in result.stderr


@pytest.mark.parametrize(("values", "interval"), [({}, "10s"), ({"scrapeSeconds": 30}, "30s")])
def test_the_pod_monitor_sets_its_own_interval(values, interval):
    (monitor,) = of_kind("PodMonitor", podMonitor=True, **values)
    assert monitor["spec"]["podMetricsEndpoints"] == [{"port": "http1", "interval": interval}]


@pytest.mark.parametrize("commit", [FIRST_RELEASE, LAST_RELEASE])
def test_an_upgrade_with_reused_values_can_turn_it_all_on(world, tmp_path, commit):
    where = ("-n", world.name, "--kubeconfig", world.plane.kubeconfig)
    old_chart = checked_out(commit, tmp_path) / "infra" / "chart"
    assert helm("install", "r", old_chart, "--set=gate.enabled=false", *where).returncode == 0
    try:
        upgrade = ("upgrade", "r", CHART, "--reuse-values", *where)
        upgraded = helm(*upgrade, "--set=metrics.dashboard=true")
        assert upgraded.returncode == 0, upgraded.stderr
        installed = world.kube.get(CONFIG_MAP, world.name, "r-psmdb-reconciler-dashboard")
        assert installed["metadata"]["labels"]["grafana_dashboard"] == "1"
        assert json.loads(installed["data"]["psmdb-reconciler.json"]) == DASHBOARD
    finally:
        helm("uninstall", "r", *where)
    # This API server lacks the Prometheus Operator's CRDs. A null takes a value away, as if it had never existed.
    absent = dict.fromkeys(("scrapeSeconds", "runbookUrl", "dashboard", "dashboardLabels", "dashboardAnnotations"))
    (monitor,) = of_kind("PodMonitor", podMonitor=True, prometheusRule=True, **absent)
    assert monitor["spec"]["podMetricsEndpoints"][0]["interval"] == "10s"


def test_no_two_panels_overlap_or_share_an_id_and_all_use_the_chosen_data_source():
    cells = [
        cell
        for box in (panel["gridPos"] for panel in DASHBOARD["panels"])
        for cell in itertools.product(range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"]))
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(DASHBOARD["panels"])
    assert {panel["datasource"]["uid"] for panel in PANELS.values()} == {"${datasource}"}


def without_delays(group):
    """test_alert_rules.py holds the delays. Silence keeps its own, since it lasts until Prometheus first scrapes."""
    hurried = [
        rule | {"expr": re.sub(r">= \d+$", ">= 2", rule["expr"])} if "ReconcilerSilent" not in rule["expr"] else rule
        for rule in group["rules"]
    ]
    return group | {"rules": hurried}


def fill_with_troubles(world, operator):
    """One cluster for each trouble. The operator is a stand-in, and there is no MongoDB."""
    fleet = Fleet(world, operator)
    fleet.add("aged", {"rotate-every": "30d"})
    fleet.add("halted", {"rotate-passwords": "now"})
    fleet.start("halted")
    fleet.operator_rotates("halted", only=1)
    fleet.later("halted", minutes=11)
    assert fleet.phase("halted") == "failed"

    for name in ("expiring", "erring", "keyless", "locked", "paused", "unsupplied"):
        fleet.add(name)
    world.put_secret("expiring-ssl", tls_data(life=timedelta(days=3)))
    world.add_volume_claim("mongod-data-keyless-rs0-0")
    world.delete(SECRET, "keyless-mongodb-encryption-key")
    world.kube.patch(CLUSTER, world.name, "paused", {"spec": {"pause": True}})
    world.set_state("paused", "paused")
    stranded = {"state": "waiting", "pbmName": "2026-03-01T00:00:00Z"}
    world.create(RESTORE, "stranded", {"clusterName": "locked", "backupName": "nightly"}, stranded)
    failing = {"conditions": [{"type": "Ready", "status": "False", "reason": "SecretSyncedError"}]}
    world.create(EXTERNAL_SECRET, "supply", external_secret("unsupplied-users"), failing)

    world.put_secret("s3", S3_KEYS)
    fleet.add("unsaved", spec=TO_S3)
    world.create(BACKUP, "nightly", {"clusterName": "unsaved", "storageName": "main"}, {"state": "error"})
    world.create(RESTORE, "refused", {"clusterName": "unsaved", "backupName": "nightly"}, {"state": "error"})
    fleet.add("ignoring", {"ignore": "SecretValueInvalid=known"})
    world.put_secret("ignoring-users", {"MONGODB_BACKUP_PASSWORD": b"newline\n"})


FIRING = {
    "aged": "",
    "erring": "OperatorError ClusterNotReady",
    "expiring": "CertificateExpiring",
    "halted": "RotationsHalted RotationStalled OperatorError Blocked ClusterNotReady",
    "ignoring": "RotationStalled Blocked ClusterNotReady",
    "keyless": "KeyLost Blocked ClusterNotReady",
    "locked": "LockedOut RestoreFailing Blocked ClusterNotReady",
    "paused": "",
    "unsaved": "BackupsFailing RestoreRefused ClusterNotReady",
    "unsupplied": "SecretSyncFailed ClusterNotReady",
}
COUNTS = ("Locked out", "Blocked", "Waiting or Unknown", "Unverified", "Ready")


@needs("prometheus")
def test_every_panel_variable_and_alert_shows_the_right_clusters(new_world, operator, proxy, start, tmp_path):
    world, other, lost = new_world(), new_world(), new_world()
    fill_with_troubles(world, operator)
    Fleet(other, operator).add("calm")
    proxy.forbid(f"/{lost.name}/")
    namespaces = f"{world.name},{other.name},{lost.name}"
    where = ("--kubeconfig", proxy.kubeconfig, "-n", namespaces, "--rotation-namespace", world.name)
    run = start("run", *where, "--sweep-seconds=3")
    eventually(lambda: len(metric(run, "operator_state")) == len(FIRING) + 1)
    eventually(lambda: metric(run, "last_sweep_timestamp_seconds") != [0])
    promtool("check", "metrics", stdin=call(run, "GET", "/metrics").data)

    with prometheus(tmp_path, run.url, [without_delays(GROUP)]) as server:
        eventually(lambda: server.firing("PsmdbKeyLost"))
        world.set_state("error", "erring", "Error: something else")
        # Prometheus evaluates the alerts one after another, and a scrape that times out blanks every series.
        once_settled(lambda: check_alerts(server, world.name, lost.name))
        once_settled(lambda: check_all_namespaces(Viewer(server), world.name, other.name, lost.name))
        once_settled(lambda: check_calm_namespace(Viewer(server, namespace=other.name)))
        once_settled(lambda: check_choice(Viewer(server, cluster="(keyless|paused)"), {"keyless", "paused"}))

        run.stop()
        once_settled(lambda: check_silence(server))


def check_alerts(server, db, lost):
    (group,) = server.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    for cluster, faults in FIRING.items():
        alerts = [alert for alert in server.get("alerts")["alerts"] if alert["labels"].get("cr_name") == cluster]
        assert {alert["labels"]["fault"] for alert in alerts} == set(faults.split())
        for alert in alerts:
            assert f"psmdb-reconciler doctor {cluster} -n {db}\n" in alert["annotations"]["description"]
    (key_lost,) = server.firing("PsmdbKeyLost")
    assert key_lost["annotations"]["description"].endswith("psmdb-reconciler explain EncryptionKeyLost")
    (unreadable,) = server.firing("PsmdbNamespaceUnreadable")
    assert "kubectl logs -n home " in unreadable["annotations"]["description"]
    assert f"doctor -n {lost}\n" in unreadable["annotations"]["description"]


def check_all_namespaces(viewer, db, other, lost):
    assert viewer.options("namespace") == {db, other, lost}
    assert viewer.options("cluster") == {*FIRING, "calm"}
    check_troubles(viewer, db, lost)
    check_times(viewer, db)
    assert viewer.seen == PANELS.keys()


def check_calm_namespace(viewer):
    assert viewer.options("cluster") == {"calm"}
    assert [viewer.number(title) for title in COUNTS] == [0, 0, 0, 1, 0]
    assert viewer.table("Unreadable namespaces") == {}
    check_choice(viewer, {"calm"})


def check_silence(server):
    assert server.query('psmdb_reconciler:fault_present{fault="ReconcilerSilent"}')
    assert [Viewer(server).number(title) for title in (*COUNTS, "Since the last sweep")] == [None] * 6
    assert server.firing("PsmdbKeyLost")


def check_troubles(viewer, db, lost):
    assert [viewer.number(title) for title in COUNTS] == [1, 5, 2, 3, 0]
    assert viewer.table("Firing alerts").keys() == {
        (ALERTS[f"Psmdb{fault}"]["labels"]["severity"], f"Psmdb{fault}", db, cluster)
        for cluster, faults in FIRING.items()
        for fault in faults.split()
    } | {("warning", "PsmdbNamespaceUnreadable", lost, None)}
    # Every cluster here has a certificate for localhost only.
    assert {row for row in viewer.table("Findings") if row[1] != "CertificateNameMissing"} == {
        ("error", "OperatorError", db, "erring", "operator"),
        ("warning", "CertificateExpiring", db, "expiring", "tls"),
        ("error", "OperatorError", db, "halted", "operator"),
        ("error", "RotationFailed", db, "halted", "secret-wait"),
        ("error", "RotationStalled", db, "halted", "internal-sync"),
        ("error", "RotationStalled", db, "ignoring", "internal-sync"),
        ("error", "EncryptionKeyLost", db, "keyless", "restore-guard"),
        ("error", "RestoreStuck", db, "locked", "restore-guard"),
        ("warning", "BackupFailed", db, "unsaved", "restore-guard"),
        ("warning", "RestoreFailed", db, "unsaved", "restore-guard"),
        ("warning", "SecretSyncFailed", db, "unsupplied", "secret-wait"),
    }
    assert viewer.timeline("Cluster status") == {
        "erring": ["Unverified", "Blocked"],
        **{name: ["Blocked"] for name in ("halted", "ignoring", "keyless", "locked")},
        **{name: ["Waiting"] for name in ("paused", "unsaved", "unsupplied")},
    }
    assert viewer.timeline("Operator state") == {
        "erring": ["ready", "error"],
        "halted": ["error"],
        "paused": ["paused"],
    }
    assert viewer.table("Last password rotation").keys() == {(db, "halted", "failed")}
    assert viewer.table("Unreadable namespaces").keys() == {(lost,)}
    assert viewer.table("Ignored findings").keys() == {(db, "ignoring", "SecretValueInvalid")}
    assert viewer.number("Failures per minute") > 0


def check_times(viewer, db):
    """An hour's tolerance tells seconds left from a timestamp, and from the wrong sign."""
    just_now = pytest.approx(1800, abs=1800)
    assert viewer.number("Since the last sweep") == just_now
    not_ready = viewer.table("Functions that are not Ready")
    assert {row[1] for row in not_ready} == {"halted", "ignoring", "keyless", "locked"}
    assert not_ready[db, "keyless", "restore-guard", "Blocked"] == just_now
    proofs = viewer.table("Oldest proofs")
    assert proofs[db, "aged", "encryption key"] == just_now
    assert (db, "keyless", "encryption key") not in proofs
    certificates = viewer.table("Certificates")
    assert certificates[db, "expiring"] == pytest.approx(3 * DAY, abs=3600)
    assert certificates[db, "aged"] == pytest.approx(365 * DAY, abs=3600)
    assert viewer.table("Password rotations due") == {(db, "aged"): pytest.approx(30 * DAY, abs=3600)}


def check_choice(viewer, chosen):
    """Together the panels show the chosen clusters, and none shows another."""
    shown = set()
    for title, panel in PANELS.items():
        if panel["type"] == "table":
            shown |= {cell for row in viewer.table(title) for cell in row} & {*FIRING, "calm"}
        elif panel["type"] == "state-timeline":
            shown |= viewer.timeline(title).keys()
    assert shown == chosen
