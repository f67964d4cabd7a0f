"""The alerts on invented series, evaluated by the real promtool."""

import json

import pytest

from tests.support.prometheus import ALERTS, ALERTS_FILE, GROUP, delay_of, needs, promtool

pytestmark = needs("promtool")


def finding(code, severity="error"):
    return f'finding{{code="{code}",severity="{severity}"}}'


def function_is(status, function="tls"):
    return f'status_since_timestamp_seconds{{status="{status}",function="{function}"}}'


LOCKED_OUT = 'locked_out{code="LoginRejected",rotating="false"}'
ROTATING = 'locked_out{code="LoginRejected",rotating="true"}'
# The series that each raise the alert by themselves.
CAUSES = {
    "PsmdbLockedOut": [LOCKED_OUT, 'locked_out{code="OperatorError",rotating="false"}'],
    "PsmdbKeyLost": [finding("EncryptionKeyLost"), finding("KeyfileReplaced"), finding("CertificateLost")],
    "PsmdbRestoreFailing": [finding("RestoreFailed"), finding("RestoreStuck")],
    "PsmdbRecoveryFailed": [finding("RecoveryFailed")],
    "PsmdbRotationStalled": [finding("RotationStalled"), finding("LoginRejected")],
    "PsmdbRotationsHalted": ['rotation_phase{phase="failed"}', finding("RotationFailed", "warning")],
    "PsmdbCertificateExpiring": [finding("CertificateExpiring", "warning"), finding("CertificateExpired")],
    "PsmdbBackupDamaged": [finding("BackupDamaged")],
    "PsmdbOperatorError": [finding("OperatorError")],
    "PsmdbOperatorNotRunning": [finding("OperatorNotRunning")],
    "PsmdbBlocked": [function_is("Blocked"), function_is("Blocked", "secret-wait")],
    "PsmdbWaitingLong": [function_is("Waiting"), function_is("Unknown")],
    "PsmdbClusterNotReady": ['cluster_status{status="Waiting"}', 'cluster_status{status="Blocked"}'],
    "PsmdbSecretSyncFailed": [finding("SecretSyncFailed", "warning"), finding("SecretSyncFailed")],
    "PsmdbRotationOverdue": ["rotation_due_timestamp_seconds{}"],
    "PsmdbSidecarStale": [finding("SidecarCredentialStale")],
    "PsmdbCaRotationHeld": [finding("CaRotationHeld", "warning"), finding("CaRotationHeld")],
    "PsmdbBackupsFailing": [
        finding("BackupFailed", "warning"),
        finding("StorageCredentialStale"),
        finding("StorageUnusable"),
    ],
    "PsmdbBackupsNotTaken": [finding(code, "warning") for code in ("BackupStuck", "BackupOverdue", "NeverBackedUp")],
    "PsmdbNoBackupSinceRotation": [finding("BackupPredatesPasswords", "warning")],
    "PsmdbSharedBackupPath": [finding("SharedBackupPath", "warning")],
    "PsmdbKitStale": [finding("KitStale", "warning")],
    "PsmdbRestoreRefused": [finding("RestoreFailed", "warning")],
    "PsmdbNamespaceUnreadable": ["namespace_unreadable{}"],
}


class Story:
    """Series that are built step by step. A step lasts `step` seconds, and ends with a scrape and an evaluation."""

    def __init__(self, steps, step=60):
        self.steps, self._step, self._series, self._checks, self._alert_checks = steps, step, {}, [], []

    def export(self, series, at, value=1, pod="a", cluster="mdb"):
        name, _, labels = series.removesuffix("}").partition("{")
        own = [f'cr_namespace="db",cr_name="{cluster}"'] if cluster else []
        key = f"psmdb_reconciler_{name}{{{','.join(filter(None, [labels, *own, f'pod={json.dumps(pod)}']))}}}"
        for step in at:
            self._series.setdefault(key, {})[step] = value

    def fault(self, series, at, **where):
        self.export(series, at, -90000 if series.startswith("rotation_due") else 1, **where)

    def runs(self, at=None, pod="a"):
        for step in range(self.steps) if at is None else at:
            self.export("failures_total", [step], 0, pod, cluster=None)
            self.export("last_sweep_timestamp_seconds", [step], step * self._step + 1, pod, cluster=None)

    def expect(self, step, *alerts):
        """Exactly these alerts fire, and each of them once."""
        firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
        samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
        self._checks.append({"expr": firing, "eval_time": f"{step * self._step}s", "exp_samples": samples})

    def expect_description(self, step, alert, *lines):
        labels = {"fault": alert.removeprefix("Psmdb"), "cr_namespace": "db", "cr_name": "mdb"}
        annotations = ALERTS[alert]["annotations"] | {"description": "\n".join(lines)}
        expected = {"exp_labels": labels | ALERTS[alert]["labels"], "exp_annotations": annotations}
        self._alert_checks.append({"alertname": alert, "eval_time": f"{step * self._step}s", "exp_alerts": [expected]})

    def check(self, directory):
        # Prometheus marks a series as stale at the first scrape that lacks it.
        series = [
            {"series": key, "values": " ".join(str(values.get(step, "stale")) for step in range(self.steps))}
            for key, values in self._series.items()
        ]
        test = {"input_series": series, "promql_expr_test": self._checks, "alert_rule_test": self._alert_checks}
        interval = f"{self._step}s"
        whole = {
            "rule_files": [str(ALERTS_FILE)],
            "evaluation_interval": interval,
            "tests": [test | {"interval": interval}],
        }
        (directory / "test.json").write_text(json.dumps(whole))
        promtool("test", "rules", directory / "test.json")


def story_for(alert):
    """A story that outlasts the alert's delay, and the first step at which a fault from step 0 is old enough."""
    step = 120 if delay_of(alert) > 3600 else 60
    due = -(-delay_of(alert) // step)
    return Story(due + 25, step), due


def test_the_rules_are_valid_and_each_alert_has_its_cases():
    promtool("check", "rules", "--lint-fatal", ALERTS_FILE)
    assert {*CAUSES, "PsmdbReconcilerSilent"} == ALERTS.keys()


@pytest.mark.parametrize(("alert", "cause"), [(alert, cause) for alert in CAUSES for cause in CAUSES[alert]])
def test_a_fault_raises_its_alert_on_time_and_no_other_and_the_cure_ends_it(tmp_path, alert, cause):
    story, due = story_for(alert)
    story.runs()
    story.fault(cause, range(due + 2))
    if due:
        story.expect(due - 1)
    story.expect(due, alert)
    story.expect(due + 8)
    story.check(tmp_path)


@pytest.mark.parametrize("alert", CAUSES)
def test_no_flapping_of_codes_pods_or_the_fault_itself_resets_or_clears_an_alert(tmp_path, alert):
    """The fault shows at every other step, each time from another pod, and with the next of its causes."""
    story, due = story_for(alert)
    story.runs()
    for turn, step in enumerate(range(0, story.steps, 2)):
        story.fault(CAUSES[alert][turn % len(CAUSES[alert])], [step], pod=f"pod-{turn % 3}")
    for step in range(due + 1, due + 12):
        story.expect(step, alert)
    story.check(tmp_path)


def test_an_operator_that_swings_between_error_initializing_and_ready_raises_both_alerts(tmp_path):
    story = Story(40)
    story.runs()
    story.fault(finding("OperatorError"), range(0, 40, 3))
    for first, status in enumerate(("Blocked", "Waiting", "Ready")):
        story.export(f'cluster_status{{status="{status}"}}', range(first, 40, 3))
    story.expect(11)
    story.expect(12, "PsmdbOperatorError")
    for step in (30, 31, 32):
        story.expect(step, "PsmdbOperatorError", "PsmdbClusterNotReady")
    story.check(tmp_path)


def test_a_long_outage_of_our_pod_neither_resets_a_clock_nor_ends_an_alert(tmp_path):
    story = Story(70)
    for pod, steps in (("a", range(20)), ("b", range(45, 70))):
        story.runs(steps, pod)
        story.fault(finding("KitStale", "warning"), steps, pod=pod)
        story.fault(finding("OperatorError"), steps, pod=pod)
    story.expect(40, "PsmdbOperatorError", "PsmdbReconcilerSilent")
    story.expect(59, "PsmdbOperatorError")
    story.expect(60, "PsmdbOperatorError", "PsmdbKitStale")
    story.check(tmp_path)


def test_an_installation_that_runs_does_not_speak_for_one_that_has_died(tmp_path):
    story = Story(1500)
    for namespace, steps in (("dead", range(10)), ("alive", range(1500))):
        for step in steps:
            story.export(f'failures_total{{namespace="{namespace}"}}', [step], 0, cluster=None)
            story.export(
                f'last_sweep_timestamp_seconds{{namespace="{namespace}"}}', [step], step * 60 + 1, cluster=None
            )
    story.fault('finding{code="EncryptionKeyLost",severity="error",namespace="dead"}', range(10))
    story.expect(9, "PsmdbKeyLost")
    story.expect(60, "PsmdbKeyLost", "PsmdbReconcilerSilent")
    story.expect(1499)
    story.check(tmp_path)


def test_a_fault_that_is_cured_in_time_never_fires_and_a_later_one_has_its_own_clock(tmp_path):
    story = Story(30)
    story.runs()
    story.fault(finding("OperatorError"), [*range(10), *range(16, 30)])
    for step in range(26):
        story.expect(step)
    story.expect(26, "PsmdbOperatorError")
    story.check(tmp_path)


def test_each_cluster_has_its_own_clock(tmp_path):
    story = Story(20)
    story.runs()
    story.fault(finding("OperatorError"), range(8), cluster="first")
    story.fault(finding("OperatorError"), range(8, 16), cluster="second")
    story.expect(15)
    story.check(tmp_path)


def test_what_is_no_fault_raises_nothing(tmp_path):
    story, always = Story(62), range(62)
    story.runs()
    harmless = [
        *(function_is("Ready"), 'cluster_status{status="Unverified"}', 'rotation_phase{phase="proven"}'),
        *(finding("SidecarCredentialStale", "warning"), finding("CertificateReplaced", "warning")),
        *(finding("RecoveryFailed", "info"), finding("CaRotationHeld", "info"), "rotation_due_timestamp_seconds{}"),
    ]
    for series in harmless:
        story.export(series, always)
    story.export("namespace_unreadable{}", always, 0)
    for series in ('cluster_status{status="Waiting"}', 'operator_state{state="paused"}'):
        story.export(series, always, cluster="paused")
    story.expect(61)
    story.check(tmp_path)


@pytest.mark.parametrize(
    ("rotating", "plain", "pages_at"),
    [
        pytest.param((), range(10, 30), 11, id="a lock-out"),
        pytest.param(range(10, 14), (), None, id="a rotation's moment of over 30 seconds"),
        pytest.param([10, 20], (), None, id="two rotations in a row"),
        pytest.param((), [10], None, id="one scrape before the automatic cure"),
        pytest.param([10], range(11, 30), 12, id="a rotation that fails halfway"),
        pytest.param(range(10, 30), (), 14, id="an operator that dies in a rotation"),
    ],
)
def test_a_lock_out_pages_at_once_and_a_rotation_does_not(tmp_path, rotating, plain, pages_at):
    story = Story(30, step=int(GROUP["interval"].removesuffix("s")))
    story.runs()
    story.fault(ROTATING, rotating)
    story.fault(LOCKED_OUT, plain)
    for step in range(30):
        story.expect(step, *(["PsmdbLockedOut"] if pages_at and step >= pages_at else []))
    story.check(tmp_path)


@pytest.mark.parametrize("how", ["no metrics", "no sweep", "a crash loop"])
def test_silence_raises_an_alert(tmp_path, how):
    story = Story(30)
    story.runs(range(20))
    exports = {"no metrics": [], "no sweep": range(20, 30), "a crash loop": range(20, 30, 2)}[how]
    for name in ("failures_total", "last_sweep_timestamp_seconds"):
        story.export(name, exports, 0, cluster=None)
    story.expect(24)
    story.expect(25, "PsmdbReconcilerSilent")
    story.check(tmp_path)


def test_a_description_names_the_commands_for_its_own_cluster_and_codes(tmp_path):
    story, doctor = Story(32), "What is wrong, and the next command: psmdb-reconciler doctor mdb -n db"
    explain = "What it means: psmdb-reconciler explain "
    story.runs()
    story.fault(finding("RotationStalled"), range(0, 12, 2))
    story.fault(finding("LoginRejected"), range(1, 12, 2))
    story.fault(finding("SecretMissing"), range(12))
    story.fault(finding("RotationPending", "info"), range(32))
    story.fault(finding("PmmUnverified", "warning"), range(32), cluster="other")
    story.fault(function_is("Blocked"), range(32))
    story.expect_description(11, "PsmdbRotationStalled", doctor, explain + "LoginRejected", explain + "RotationStalled")
    story.expect_description(11, "PsmdbBlocked", doctor, explain + "LoginRejected", explain + "SecretMissing")
    story.expect_description(31, "PsmdbBlocked", doctor, explain + "CODE, with a code that doctor prints")
    story.check(tmp_path)
