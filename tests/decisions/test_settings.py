"""Each row changes one setting of a sound manifest. tests/conformance holds the rules against the real operator."""

import json

import pytest

from psmdb_reconciler.model.findings import Code
from psmdb_reconciler.psmdb.go_formats import is_duration, is_schedule, quantity
from tests.support.manifests import as_yaml, cluster_manifest, doctor_on
from tests.support.memory import cluster, codes, decision_of, secret, snapshot_of
from tests.support.samples import BACKUPS, PMM3, replica_set, sharding, users

BUCKET = {"type": "s3", "s3": {"bucket": "dumps"}}
NIGHTLY = {"name": "nightly", "enabled": True, "schedule": "0 1 * * *", "storageName": "near"}
FAR_MEMBER = {"host": "far.example.test", "votes": 1, "priority": 1}
ONE_ARBITER = {"enabled": True, "size": 1}


def rs0(**more):
    return {"replsets": [replica_set(**more)]}


def configured(text):
    return rs0(configuration=text)


def sharded(**parts):
    return {"sharding": sharding(**parts)}


def backups(**more):
    return {"backup": BACKUPS["backup"] | {"storages": {"near": BUCKET}} | more}


def task(**more):
    return backups(tasks=[NIGHTLY | more])


def scaling(**automatic):
    return {"storageScaling": {"enableVolumeScaling": True, "autoscaling": {"enabled": True, **automatic}}}


def judged(spec, name="mdb"):
    """The code and message of each finding about a setting."""
    result = doctor_on(as_yaml(cluster_manifest({"crVersion": "1.22.0"} | spec, name)))
    (report,) = json.loads(result.stdout)["clusters"]
    return [(it["code"], it["message"]) for it in report["findings"] if it["code"].startswith("Setting")]


# Each has the words by which its message points at the field.
REFUSED = {
    "no image": ({"image": None}, "spec.image is missing"),
    "a time zone that does not exist": (task(schedule="CRON_TZ=Europe/Berln 0 1 * * *"), "tasks[0].schedule"),
    "a label with a space": (rs0(labels={"team": "Data Platform"}), "labels.team"),
    "a budget in quotes": (rs0(podDisruptionBudget={"maxUnavailable": "1"}), "only as a percentage"),
    "Azure with no Secret": (
        backups(storages={"near": {"type": "azure", "azure": {"container": "a", "credentialsSecret": ""}}}),
        "azure.credentialsSecret",
    ),
    "a size in quotes": (rs0(size="3"), "replsets[0].size is not a whole number"),
    "a label without quotes": (rs0(labels={"tier": 1}), "labels.tier is not text"),
    "a unit that Kubernetes lacks": (rs0(resources={"limits": {"memory": "1GB"}}), "limits.memory"),
    "a type of backup that does not exist": (task(type="full"), "tasks[0].type"),
    "a type of backup that is too new": (task(type="incremental") | {"crVersion": "1.19.1"}, "tasks[0].type"),
    "a threshold out of range": (scaling(triggerThresholdPercent=99), "from 50 to 95"),
    "autoscaling alone": ({"storageScaling": {"autoscaling": {"enabled": True}}}, "needs enableVolumeScaling"),
    "two kinds of autoscaling": (
        {"storageScaling": scaling()["storageScaling"] | {"enableExternalAutoscaling": True}},
        "beside enableExternalAutoscaling",
    ),
    "Vault with no scheme": ({"vault": {"endpointURL": "vault"}}, "is no URL"),
    "a crVersion in words": ({"crVersion": "latest"}, "crVersion"),
    "SmartUpdate on an unmanaged site": ({"unmanaged": True}, "SmartUpdate"),
    "an upgrade at 25 o'clock": ({"upgradeOptions": {"schedule": "0 25 * * *"}}, "upgradeOptions.schedule"),
    "no replica set": ({"replsets": []}, "no replsets"),
    "two without sharding": ({"replsets": [replica_set(), replica_set(name="rs1")]}, "without sharding"),
    "sharding without mongos": ({"sharding": sharding() | {"mongos": None}}, "sharding.mongos"),
    "a shard named cfg": (sharded() | rs0(name="cfg"), "name cfg"),
    "a far member in the shard alone": (sharded() | rs0(externalNodes=[FAR_MEMBER]), "externalNodes in only one"),
    "a long name": (rs0(name="r" * 48), "50 characters"),
    "a name too long for the arbiter's pods": (rs0(name="r" * 42, size=4, arbiter=ONE_ARBITER), "arbiter"),
    "one member": (rs0(size=1), "must be odd"),
    "four members": (rs0(size=4), "must be odd"),
    "two config servers": (sharded(configsvrReplSet={"size": 2}), "configsvrReplSet.size"),
    "two members and an arbiter": (rs0(size=2, arbiter=ONE_ARBITER), "at least 4"),
    "two arbiters": (rs0(size=4, arbiter=ONE_ARBITER | {"size": 2}), "only one arbiter"),
    "two votes": (rs0(externalNodes=[FAR_MEMBER | {"votes": 2}]), "externalNodes[0].votes"),
    "a priority out of range": (rs0(externalNodes=[FAR_MEMBER | {"priority": 1001}]), "priority"),
    "a priority with no vote": (rs0(externalNodes=[FAR_MEMBER | {"votes": 0}]), "no vote"),
    "no volume": (rs0(volumeSpec=None), "without a volumeSpec"),
    "a claim with no size": (rs0(volumeSpec={"persistentVolumeClaim": {"storageClassName": "a"}}), "without a size"),
    "a small maxSize": (scaling(maxSize="500Mi"), "below 1Gi"),
    "a pull policy in lower case": ({"imagePullPolicy": "always"}, "imagePullPolicy"),
    "a log collector with no image": ({"logcollector": {"enabled": True}}, "logcollector.image"),
    "a request over its limit": (rs0(resources={"limits": {"cpu": 1}, "requests": {"cpu": "1500m"}}), "over its limit"),
    "a short grace period": (rs0(terminationGracePeriodSeconds=29), "at least 30"),
    "both bounds of a budget": (rs0(podDisruptionBudget={"minAvailable": 1, "maxUnavailable": 1}), "both"),
    "a domain in capitals": (
        rs0(expose={"enabled": True, "externalDNS": {"domain": "A_B"}}) | {"crVersion": "1.23.0"},
        "externalDNS.domain",
    ),
    "a configuration that is no YAML": (configured("a: ["), "as a mapping"),
    "a security section that is a word": (configured("security: off"), "security is no mapping"),
    "the old name of net.tls.mode": (configured("net: {ssl: {mode: requireSSL}}"), "net.ssl.mode"),
    "net.tls as a word": (configured("net: {tls: yes}"), "net.tls is no mapping"),
    "enableEncryption in quotes": (configured('security: {enableEncryption: "false"}'), "not true or false"),
    "encrypted memory": (
        rs0(storage={"engine": "inMemory"}, configuration="security: {enableEncryption: true}"),
        "cannot be encrypted",
    ),
    "mmapv1": (rs0(storage={"engine": "mmapv1"}), "storage.engine"),
    "config servers in memory": (sharded(configsvrReplSet={"storage": {"engine": "inMemory"}}), "storage.engine"),
    "an engine that mongod lacks": (rs0(storage={"engine": "rocksdb"}), "mongod does not start"),
    "a compressor that mongod lacks": (
        rs0(storage={"wiredTiger": {"collectionConfig": {"blockCompressor": "lz4"}}}),
        "blockCompressor",
    ),
    "two storages and no main one": (backups(storages={"near": BUCKET, "far": BUCKET}), "no main one"),
    "two main storages": (backups(storages=dict.fromkeys("ab", BUCKET | {"main": True})), "second main"),
    "both kinds of encryption": (
        backups(
            storages={
                "near": BUCKET
                | {"s3": {"bucket": "a", "serverSideEncryption": {"sseAlgorithm": "a", "sseCustomerAlgorithm": "b"}}}
            }
        ),
        "both sseAlgorithm",
    ),
    "backups on an old unmanaged site": (
        backups() | {"unmanaged": True, "updateStrategy": "OnDelete", "crVersion": "1.18.0"},
        "unmanaged site",
    ),
    "a task with no name": (task(name=""), "tasks[0].name"),
    "a task for no storage": (task(storageName="far"), "names no storage"),
    "a task on the seventh day": (task(schedule="0 1 * * 7"), "tasks[0].schedule"),
    "a snapshot with no class": (task(type="external") | {"crVersion": "1.23.0"}, "volumeSnapshotClass"),
    "a storage that is too new": (
        backups(storages={"near": {"type": "minio"}}) | {"crVersion": "1.21.2"},
        "near.type",
    ),
    "Azure with no container": (
        backups(storages={"near": {"type": "azure", "azure": {"credentialsSecret": "a"}}}),
        "azure.container",
    ),
    "a compression that the agent lacks": (task(compressionType="bzip2"), "compressionType"),
    "PMM with no server": ({"pmm": PMM3["pmm"] | {"serverHost": ""}}, "serverHost"),
    "PMM at a URL": ({"pmm": PMM3["pmm"] | {"serverHost": "https://pmm/"}}, "serverHost"),
}
OVERRIDDEN = {
    "a strategy that does not exist": ({"updateStrategy": "Smart"}, "for RollingUpdate"),
    "a DNS mode that does not exist": ({"clusterServiceDNSMode": "Mesh"}, "clusterServiceDNSMode"),
    "a role on the cluster and a database": (
        {
            "roles": [
                {"role": "a", "db": "a", "privileges": [{"actions": [], "resource": {"cluster": True, "db": "a"}}]}
            ]
        },
        "skips roles[0]",
    ),
    "two shards of one name": (sharded() | {"replsets": [replica_set(), replica_set()]}, "share one StatefulSet"),
    "an arbiter for the config servers": (sharded(configsvrReplSet={"arbiter": ONE_ARBITER}), "no arbiter"),
    "an unsafe size before 1.16": (rs0(size=2) | {"crVersion": "1.15.0"}, "changes replsets[0].size"),
    "a topology key of one's own": (rs0(affinity={"antiAffinityTopologyKey": "rack"}), "antiAffinityTopologyKey"),
    "a type of Service that does not exist": (rs0(expose={"enabled": True, "type": "Headless"}), "for ClusterIP"),
    "a sidecar named mongod": (rs0(sidecars=[{"name": "mongod"}]), "skips a sidecar"),
    "recovery without backups": (backups(enabled=False, pitr={"enabled": True}), "along with backups"),
    "recovery with two storages before 1.20": (
        backups(storages={"near": BUCKET, "far": BUCKET}, pitr={"enabled": True}) | {"crVersion": "1.19.1"},
        "unless there is one storage",
    ),
    "two tasks of one name": (backups(tasks=[NIGHTLY, NIGHTLY]), "only the last runs"),
    "hidden members before 1.21": (rs0(hidden=ONE_ARBITER) | {"crVersion": "1.20.1"}, "Hidden members"),
    "allowUnsafeConfigurations": ({"allowUnsafeConfigurations": True}, "turns TLS off"),
}
ACCEPTED = {
    "the sample": {},
    "a sharded cluster": sharded(),
    "a backup task": task(),
    "a task in a time zone": task(schedule="CRON_TZ=Europe/Berlin 0 1 * * *"),
    "a retention that leaves a default out": task(retention={"type": "count", "count": 3}),
    "a budget in percent": rs0(podDisruptionBudget={"maxUnavailable": "34%"}),
    "externalDNS, which 1.22 drops": rs0(expose={"enabled": True, "externalDNS": {"domain": "Not_A.Domain"}}),
    "one member with its flag": rs0(size=1) | {"unsafeFlags": {"replsetSize": True}},
    "one member, paused": rs0(size=1) | {"pause": True},
    "four members and an arbiter": rs0(size=4, arbiter=ONE_ARBITER),
    "a short grace period with its flag": (
        rs0(terminationGracePeriodSeconds=5) | {"unsafeFlags": {"terminationGracePeriod": True}}
    ),
    "an emptyDir beside labels for a claim": rs0(volumeSpec={"emptyDir": {}, "persistentVolumeClaim": {"labels": {}}}),
    "an unmanaged site with its strategy": {"unmanaged": True, "updateStrategy": "OnDelete"},
    "a broken task that is off": task(enabled=False, schedule="never", storageName="far"),
    "broken storages while backups are off": backups(enabled=False, storages={"a": BUCKET, "b": BUCKET}),
    "two storages before 1.20": backups(storages={"a": BUCKET, "b": BUCKET}) | {"crVersion": "1.19.1"},
    "an empty configuration": configured("# nothing yet\n"),
    "allowUnsafeConfigurations before unsafeFlags": {"allowUnsafeConfigurations": True, "crVersion": "1.14.0"},
    "a field that only a later operator knows": rs0(somethingNew={"size": "any"}),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refused_setting_is_one_error_that_names_it(case):
    spec, words = REFUSED[case]
    ((code, message),) = judged(spec)
    assert code == "SettingRefused"
    assert words in message


@pytest.mark.parametrize("case", OVERRIDDEN)
def test_an_overridden_setting_is_one_warning_that_names_it(case):
    spec, words = OVERRIDDEN[case]
    ((code, message),) = judged(spec)
    assert code == "SettingIgnored"
    assert words in message


@pytest.mark.parametrize("case", ACCEPTED)
def test_what_the_operator_accepts_draws_nothing(case):
    assert judged(ACCEPTED[case]) == []


@pytest.mark.parametrize(
    "spec", [rs0(size="${MEMBERS}"), task(schedule="${WHEN}"), task(storageName="${WHERE}"), configured("${OPTIONS}")]
)
def test_a_placeholder_is_not_refused(spec):
    assert "SettingRefused" not in dict(judged(spec))


def test_no_message_quotes_a_value():
    spec = configured("canary: {password: canary}") | {"imagePullPolicy": "canary", "updateStrategy": "canary"}
    assert len(findings := judged(spec)) == 3
    assert "canary" not in str(findings)


@pytest.mark.parametrize(
    ("state", "expected"), [("", ["SettingRefused"]), ("error", ["SettingRefused"]), ("ready", [])]
)
def test_on_a_live_cluster_the_operators_own_acceptance_goes_first(state, expected):
    snapshot = snapshot_of(cluster(rs0(size=2), state=state), secret("users", users()))
    assert codes(decision_of("secret-wait", snapshot)) == expected


@pytest.mark.parametrize(
    ("password", "is_named"), [(b"a;b", True), (b"a$b", True), (b"a b", True), (b"a-b_c.!", False)]
)
def test_a_password_that_the_pmm_clients_shell_would_read_is_named(password, is_named):
    logins = secret("users", users(MONGODB_CLUSTER_MONITOR_PASSWORD=password, PMM_SERVER_TOKEN=b"glsa_token"))
    found = codes(decision_of("pmm-enable", snapshot_of(cluster(PMM3), logins)))
    assert (Code.PmmLoginUnquoted.name in found) == is_named
    assert codes(decision_of("pmm-enable", snapshot_of(cluster(), logins))) == []


@pytest.mark.parametrize("schedule", ["0 1 * * *", "*/15 1-5,7 ? jan-mar SUN", "@daily", "@every 1h30m"])
def test_a_schedule_that_the_operator_reads(schedule):
    assert is_schedule(schedule)


@pytest.mark.parametrize(
    "schedule", ["", "0 1 * *", "0 0 1 * * *", "5-1 * * * *", "*/0 * * * *", "@every 1d", "@often"]
)
def test_one_that_it_does_not(schedule):
    assert not is_schedule(schedule)


def test_durations_and_quantities_are_read_as_go_reads_them():
    assert [is_duration(text) for text in ("2160h", "1h30m", "0", "90d", "5")] == [True, True, True, False, False]
    assert [quantity(text) for text in ("1Gi", "1500m", "1e3", 2, "1GB")] == [1 << 30, 1.5, 1000, 2, None]


@pytest.mark.parametrize(("version", "is_served"), [("v1", True), ("v1-12-0", True), ("v1-9-0", False)])
def test_an_api_version_that_is_not_served_is_named(version, is_served):
    result = doctor_on(as_yaml(cluster_manifest() | {"apiVersion": f"psmdb.percona.com/{version}"}))
    assert ("does not serve this apiVersion" not in result.stdout) == is_served


@pytest.mark.parametrize(("name", "spec"), [("my.db", {}), ("mdb", rs0(name="rs.0"))])
def test_a_dot_in_a_name_is_refused_since_no_service_can_have_one(name, spec):
    assert "NameInvalid" in doctor_on(as_yaml(cluster_manifest(spec, name))).stdout


def messages_about(spec):
    (report,) = json.loads(doctor_on(as_yaml(cluster_manifest(spec))).stdout)["clusters"]
    return report["status"], [finding["message"] for finding in report["findings"]]


def test_a_configuration_that_is_too_long_to_read_is_not_called_ready():
    status, messages = messages_about(configured("#" * 65_537))
    assert status == "Unknown"
    assert "replsets[0].configuration was not read, since it is over the limit of 65,536 characters." in messages


def test_a_variable_in_the_log_collectors_image_is_named_and_one_in_its_configuration_is_not():
    collector = {"enabled": True, "image": "${IMAGE}", "configuration": "Path ${LOG_DIR}"}
    _, messages = messages_about({"logcollector": collector})
    assert "A variable or a placeholder keeps logcollector.image from being inspected." in messages
