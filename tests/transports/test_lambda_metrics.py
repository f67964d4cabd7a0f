"""What the real handlers print for CloudWatch, and the stack's alarms on it. CloudWatch itself is not run."""

import base64
import json
import re
import time
from datetime import timedelta

import pytest

from psmdb_reconciler.engine.lock_out import LockOut
from psmdb_reconciler.engine.results import ClusterResult
from psmdb_reconciler.entrypoints import aws_lambda, cloudwatch
from psmdb_reconciler.model.findings import Code, Grade, Severity, Status
from psmdb_reconciler.model.hints import ObjectChanged, Sweep
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from psmdb_reconciler.psmdb.kinds import CLUSTER, RESTORE, SECRET
from tests.support.chart import install_roles
from tests.support.lambdas import ALARMS, SERVERLESS, LambdaStandIn, cold_start
from tests.support.prometheus import CONDITIONS, CRITICAL
from tests.support.rotation import Fleet
from tests.support.samples import tls_data
from tests.support.waiting import eventually
from tests.transports.test_lambda import record

# As serverless.yml has it, unresolved, so that the handlers' namespace and the alarms' can be compared.
NAMESPACE = SERVERLESS["provider"]["environment"]["PSMDB_RECONCILER_METRICS_NAMESPACE"]
OUR_ALARMS = {name: alarm for name, alarm in ALARMS.items() if alarm.get("Namespace", "AWS/").split("/")[0] != "AWS"}
FAULT_ALARMS = {name: alarm for name, alarm in OUR_ALARMS.items() if alarm["MetricName"] != "Sweeps"}


def documents(output):
    """Every line must be a document within the limits of the format's specification."""
    for line in output.splitlines():
        document = json.loads(line)
        assert len(line.encode()) < 256 * 1024
        assert document["_aws"].keys() == {"Timestamp", "CloudWatchMetrics"}
        assert isinstance(document["_aws"]["Timestamp"], int)
        assert document["_aws"]["Timestamp"] / 1000 == pytest.approx(time.time(), abs=3600)
        for directive in document["_aws"]["CloudWatchMetrics"]:
            assert directive.keys() == {"Namespace", "Dimensions", "Metrics"}
            (dimensions,) = directive["Dimensions"]
            assert dimensions in ([], ["Function"])
            assert all(isinstance(document[name], str) for name in dimensions)
            assert 1 <= len(directive["Metrics"]) <= 100
            for metric in directive["Metrics"]:
                assert metric["Unit"] in ("Count", "Seconds")
                assert type(document[metric["Name"]]) is int
        yield document


def values_for(alarm, printed):
    """The values that CloudWatch would extract for the alarm's metric."""
    wanted = {dimension["Name"]: dimension["Value"] for dimension in alarm.get("Dimensions", ())}
    return [
        document[alarm["MetricName"]]
        for document in printed
        for directive in document["_aws"]["CloudWatchMetrics"]
        if directive["Namespace"] == alarm["Namespace"]
        and {name: document[name] for name in directive["Dimensions"][0]} == wanted
        and alarm["MetricName"] in [metric["Name"] for metric in directive["Metrics"]]
    ]


def breaching(printed):
    """The alarms for which these documents make a breaching period. Every alarm must have got data."""
    statistics = {"Maximum": max, "Sum": sum}
    comparisons = {"GreaterThanThreshold": int.__gt__, "LessThanThreshold": int.__lt__}
    assert [name for name, alarm in OUR_ALARMS.items() if not values_for(alarm, printed)] == []
    return {
        name.removesuffix("Alarm")
        for name, alarm in OUR_ALARMS.items()
        if comparisons[alarm["ComparisonOperator"]](
            statistics[alarm["Statistic"]](values_for(alarm, printed)), alarm["Threshold"]
        )
    }


@pytest.fixture
def sweep(world, aws, monkeypatch, capsys):
    """Sends a sweep through the stack's rules and queues to each function, and returns all that they print."""
    lambdas = LambdaStandIn(world, aws, monkeypatch)
    install_roles(world, transport="eventbridge", eventbridge={"bus": lambdas.bus})
    cold_start(monkeypatch, metrics_namespace=NAMESPACE, log_level="error")

    def run():
        capsys.readouterr()
        lambdas.invoke("sweep", {"source": "aws.events"})
        output = [""]

        def all_have_reported():
            lambdas.poll()
            output[0] += capsys.readouterr().out
            return all(f'"Function":"{function}"' in output[0] for function in FUNCTION_NAMES)

        eventually(all_have_reported)
        return list(documents(output[0]))

    return run


def test_an_empty_and_a_healthy_fleet_feed_every_alarm_and_breach_none(sweep, world, operator):
    printed = sweep()
    assert printed[0]["Clusters"] == 0
    assert breaching(printed) == set()
    Fleet(world, operator).add()
    printed = sweep()
    assert printed[0]["Clusters"] == 1
    assert breaching(printed) == set()


def test_faults_breach_their_alarms_in_every_sweep_and_name_clusters_but_no_secret(sweep, world, operator):
    fleet = Fleet(world, operator)
    fleet.add("halted", {"rotate-passwords": "now"})
    fleet.start("halted")
    fleet.operator_rotates("halted", only=1)
    fleet.later("halted", minutes=11)
    for name in ("calm", "expiring", "keyless", "locked"):
        fleet.add(name)
    world.put_secret("expiring-ssl", tls_data(life=timedelta(days=3)))
    world.add_volume_claim("mongod-data-keyless-rs0-0")
    world.delete(SECRET, "keyless-mongodb-encryption-key")
    stranded = {"state": "waiting", "pbmName": "2026-03-01T00:00:00Z"}
    world.create(RESTORE, "stranded", {"clusterName": "locked", "backupName": "nightly"}, stranded)
    world.set_state("error", "halted", f"Error: {fleet.users('halted')['MONGODB_BACKUP_PASSWORD'].decode()}")
    expected = {
        **dict.fromkeys(("RotationsHalted", "RotationStalled", "OperatorError"), "halted"),
        "CertificateExpiring": "expiring",
        "KeyLost": "keyless",
        "LockedOut": "locked",
        "RestoreFailing": "locked",
    }
    # The second sweep changes nothing, and must report as much as the first.
    for printed in (sweep(), sweep()):
        assert breaching(printed) == expected.keys()
        affected = {name: keys for document in printed for name, keys in document.get("affected", {}).items()}
        assert {name: affected[name] for name in expected} == {
            name: [f"{world.name}/{cluster}"] for name, cluster in expected.items()
        }
        (left,) = (document["CertificateSecondsLeft"] for document in printed if "CertificateSecondsLeft" in document)
        assert left == pytest.approx(3 * 86400, abs=3600)
        values = [value for data in world.secrets().values() for key, value in data.items() if "PASSWORD" in key]
        assert values
        assert not any(
            form.decode() in json.dumps(printed) for value in values for form in (value, base64.b64encode(value))
        )


@pytest.fixture
def warm(world, operator, proxy, monkeypatch, capsys):
    """One instance of the tls function, which has seen an expiring certificate and a good one."""
    fleet = Fleet(world, operator)
    for name in ("calm", "expiring"):
        fleet.add(name)
    world.put_secret("expiring-ssl", tls_data(life=timedelta(days=3)))
    cold_start(monkeypatch, kubeconfig=proxy.kubeconfig, namespace=world.name)

    def handle(hint):
        aws_lambda.tls({"Records": [record("1", hint)]}, None)
        (document,) = documents(capsys.readouterr().out)
        return document

    assert handle(Sweep(world.name))["CertificateExpiring"] == 1
    return handle


def changed(world, name):
    return ObjectChanged(CLUSTER.api_version, CLUSTER.name, world.name, name)


def test_a_warm_function_reports_only_the_clusters_that_it_has_just_judged(warm, world):
    for hint in (changed(world, "calm"), Sweep(world.name, ("calm",))):
        assert warm(hint)["CertificateExpiring"] == 0
    for hint in (changed(world, "expiring"), Sweep(world.name), Sweep(), Sweep(world.name, ("expiring",))):
        assert warm(hint)["CertificateExpiring"] == 1


def test_a_sweep_that_finds_nothing_changed_still_reports_its_clusters(world, operator, monkeypatch, capsys):
    Fleet(world, operator, ssl=tls_data(["localhost", "*.mdb-rs0." + f"{world.name}.svc.cluster.local"])).add()
    world.reconcile()
    cold_start(monkeypatch, kubeconfig=world.plane.kubeconfig)
    aws_lambda.tls({"Records": [record("1", Sweep(world.name))]}, None)
    remembered = aws_lambda._reconciler("tls").results.named(world.name, "mdb")
    aws_lambda.tls({"Records": [record("2", Sweep(world.name))]}, None)
    assert aws_lambda._reconciler("tls").results.named(world.name, "mdb") is remembered
    assert ["CertificateSecondsLeft" in document for document in documents(capsys.readouterr().out)] == [True, True]


def test_a_function_says_nothing_of_what_it_has_not_looked_at(warm, world):
    assert "LockedOut" not in warm(Sweep(world.name))
    of_no_cluster = warm(changed(world, "absent"))
    assert "CertificateExpiring" not in of_no_cluster
    assert of_no_cluster["Sweeps"] == 0


@pytest.mark.parametrize("status", [403, 500])
def test_a_sweep_that_could_not_read_is_no_sign_of_health(warm, world, proxy, status):
    world.put_secret("expiring-ssl", tls_data())
    healthy = warm(Sweep(world.name))
    assert [healthy[name] for name in ("Sweeps", "Failures", "CertificateExpiring")] == [1, 0, 0]
    proxy.intercept = lambda method, path: (status, {})
    blind = warm(Sweep(world.name))
    assert [blind.get(name) for name in ("Sweeps", "Failures", "CertificateExpiring")] == [0, 1, None]


def test_each_metric_has_the_findings_of_its_alert():
    for name, fault in cloudwatch.FAULTS.items():
        selectors = re.findall(r'finding\{code=~?"([^"]+)"(?:, severity="(\w+)")?\}', CONDITIONS[f"Psmdb{name}"])
        for code in Code:
            for severity in Severity:
                found = Grade(severity, Status.READY)(code, "", "")
                raises_alert = any(
                    re.fullmatch(codes, code.name) and only in ("", severity) for codes, only in selectors
                )
                assert fault.holds(ClusterResult(status=Status.READY, operator_finding=found)) == raises_alert


def test_the_moment_of_a_rotation_is_no_lock_out():
    holds = cloudwatch.FAULTS["LockedOut"].holds
    assert holds(ClusterResult(lock_out=LockOut(Code.LoginRejected)))
    assert not holds(ClusterResult(lock_out=LockOut(Code.LoginRejected, rotating=True)))


def test_a_line_stays_small_however_many_clusters_are_at_fault(capsys):
    at_fault = ClusterResult(lock_out=LockOut(Code.LoginRejected))
    judged = {f"{'n' * 63}/{index:063}": at_fault for index in range(5000)}
    cloudwatch.report_hint("stack", "internal-sync", judged, swept=True, failed=False)
    (document,) = documents(capsys.readouterr().out)
    assert document["LockedOut"] == 5000


def test_every_critical_alert_and_every_function_has_an_alarm_and_all_notify():
    assert [f"Psmdb{alarm['MetricName']}" for alarm in FAULT_ALARMS.values()] == CRITICAL
    silent = [alarm for alarm in OUR_ALARMS.values() if alarm["MetricName"] == "Sweeps"]
    assert tuple(alarm["Dimensions"][0]["Value"] for alarm in silent) == FUNCTION_NAMES
    assert {alarm["TreatMissingData"] for alarm in silent} == {"breaching"}
    assert {(*alarm["AlarmActions"], *alarm["OKActions"]) for alarm in ALARMS.values()} == {("AlarmTopic",) * 2}


@pytest.mark.parametrize("name", FAULT_ALARMS)
def test_an_alarm_outlasts_a_late_or_lost_sweep_and_takes_no_silence_for_health(name):
    alarm, (event,) = FAULT_ALARMS[name], SERVERLESS["functions"]["sweep"]["events"]
    assert event["schedule"] == f"rate({alarm['Period'] // 60} minutes)"
    # Events of healthy clusters put zeros into the periods that no sweep falls into.
    assert alarm["Statistic"] == "Maximum"
    assert alarm["EvaluationPeriods"] - alarm["DatapointsToAlarm"] == 2
    assert alarm["TreatMissingData"] == "missing"
