import json
import re
import shutil
import subprocess

import pytest

from tests.support.paths import ROOT
from tests.support.samples import OWN_USERS
from tests.support.services import call
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the PATH")

ALERTS = ROOT / "infra" / "alerts.yaml"


def promtool(*arguments, stdin=None):
    result = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, check=False)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()


def test_the_metrics_are_well_formed_and_are_the_ones_that_the_alerts_use(world, start):
    world.create_cluster(OWN_USERS, {"tls-issuer": "builtin"})
    process = start("run", "-n", world.name, "--kubeconfig", world.plane.kubeconfig)
    eventually(lambda: b"namespace_unreadable{" in call(process, "GET", "/metrics").data)
    eventually(lambda: b"expiry_timestamp_seconds{" in call(process, "GET", "/metrics").data)
    metrics = call(process, "GET", "/metrics").data
    promtool("check", "metrics", stdin=metrics)
    served = set(re.findall(r"(?<=^# TYPE )psmdb_reconciler_\w+", metrics.decode(), re.MULTILINE))
    assert set(re.findall(r"psmdb_reconciler_\w+", ALERTS.read_text())) <= served


def test_each_alert_fires_for_its_trouble_and_none_for_a_healthy_cluster(tmp_path):
    alive = {"failures_total": "0x60", "last_sweep_timestamp_seconds": "0+60x60"}
    cases = [
        (None, alive | {'status_since_timestamp_seconds{status="Ready"}': "0x60"}),
        (None, alive | {'status_since_timestamp_seconds{status="Waiting"}': "3000x60"}),
        ("PsmdbWaitingLong", alive | {'status_since_timestamp_seconds{status="Waiting"}': "0x60"}),
        ("PsmdbBlocked", alive | {'status_since_timestamp_seconds{status="Blocked"}': "0x60"}),
        ("PsmdbRotationStalled", alive | {'finding{code="RotationStalled"}': "1x60"}),
        ("PsmdbRotationsHalted", alive | {'rotation_phase{phase="failed"}': "1x60"}),
        ("PsmdbRotationsHalted", alive | {'finding{code="RotationFailed"}': "1x60"}),
        ("PsmdbRotationOverdue", alive | {"rotation_due_timestamp_seconds": "-90000x60"}),
        (None, alive | {'rotation_phase{phase="proven"}': "1x60", "rotation_due_timestamp_seconds": "0x60"}),
        ("PsmdbCertificateExpiring", alive | {'finding{code="CertificateExpiring"}': "1x60"}),
        ("PsmdbReconcilerSilent", alive | {"last_sweep_timestamp_seconds": "0x60"}),
        ("PsmdbReconcilerSilent", {}),
        ("PsmdbKeyLost", alive | {'finding{code="EncryptionKeyLost",severity="error"}': "_x59 1x1"}),
        ("PsmdbKeyLost", alive | {'finding{code="EncryptionKeyReplaced",severity="error"}': "1x60"}),
        ("PsmdbKeyLost", alive | {'finding{code="KeyfileReplaced",severity="error"}': "1x60"}),
        ("PsmdbRecoveryFailed", alive | {'finding{code="RecoveryFailed",severity="error"}': "1x60"}),
        ("PsmdbBackupsFailing", alive | {'finding{code="BackupFailed",severity="warning"}': "1x60"}),
        ("PsmdbBackupsFailing", alive | {'finding{code="StorageCredentialStale",severity="error"}': "1x60"}),
        ("PsmdbBackupsNotTaken", alive | {'finding{code="BackupStuck",severity="warning"}': "1x60"}),
        ("PsmdbBackupsNotTaken", alive | {'finding{code="BackupOverdue",severity="warning"}': "1x60"}),
        ("PsmdbBackupsNotTaken", alive | {'finding{code="NeverBackedUp",severity="warning"}': "1x60"}),
        ("PsmdbBackupDamaged", alive | {'finding{code="BackupDamaged",severity="error"}': "1x60"}),
        ("PsmdbSharedBackupPath", alive | {'finding{code="SharedBackupPath",severity="warning"}': "1x60"}),
        ("PsmdbKitStale", alive | {'finding{code="KitStale",severity="warning"}': "1x60"}),
        (None, alive | {'finding{code="KitStale",severity="warning"}': "_x45 1x15"}),
        ("PsmdbRestoreFailing", alive | {'finding{code="RestoreFailed",severity="error"}': "1x60"}),
        ("PsmdbRestoreFailing", alive | {'finding{code="RestoreStuck",severity="error"}': "_x58 1x2"}),
        ("PsmdbRestoreRefused", alive | {'finding{code="RestoreFailed",severity="warning"}': "1x60"}),
        ("PsmdbSidecarStale", alive | {'finding{code="SidecarCredentialStale",severity="error"}': "1x60"}),
        (None, alive | {'finding{code="SidecarCredentialStale",severity="warning"}': "1x60"}),
        (None, alive | {'finding{code="BackupPredatesPasswords",severity="warning"}': "1x60"}),
        ("PsmdbSecretSyncFailed", alive | {'finding{code="SecretSyncFailed",severity="warning"}': "1x60"}),
        ("PsmdbOperatorError", alive | {'finding{code="OperatorError"}': "1x60"}),
        ("PsmdbOperatorNotRunning", alive | {'finding{code="OperatorNotRunning"}': "1x60"}),
        ("PsmdbCaRotationHeld", alive | {'finding{code="CaRotationHeld",severity="warning"}': "1x60"}),
        (None, alive | {'cluster_status{status="Unverified"}': "1x60"}),
        ("PsmdbNamespaceUnreadable", alive | {"namespace_unreadable": "1x60"}),
        (None, alive | {"namespace_unreadable": "0x60", 'cluster_status{status="Ready"}': "1x60"}),
        ("PsmdbClusterNotReady", alive | {'cluster_status{status="Waiting"}': "1x60"}),
        (
            "PsmdbClusterNotReady",
            alive | {'cluster_status{status="Waiting"}': "1x45 stale", 'cluster_status{status="Blocked"}': "_x45 1x15"},
        ),
        (None, alive | {'cluster_status{status="Waiting"}': "_x45 1x15"}),
        (None, alive | {'cluster_status{status="Waiting"}': "1x60", 'operator_state{state="paused"}': "1x60"}),
    ]
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": f"psmdb_reconciler_{name}", "values": v} for name, v in series.items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "1h",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for alert, series in cases
    ]
    (tmp_path / "tests.json").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.json")
