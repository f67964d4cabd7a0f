"""doctor says of a configuration what the real mongod and mongos say of it."""

import json
import subprocess

import pytest

from tests.support.manifests import as_yaml, cluster_manifest, doctor_on
from tests.support.programs import program
from tests.support.samples import replica_set, sharding

CONFIGURATIONS = [
    "net: {port: 27018}",
    "net: {port: high}",
    "network: {port: 27018}",
    "systemLog: {quiet: true}\nsystemLog: {verbosity: 1}",
    "systemLog: {quiet: true}\nsystemLog: {quiet: false}",
    "operationProfiling: {mode: slowOp}",
    "operationProfiling: {mode: slow}",
    "operationProfiling: {slowOpThresholdMs: 50}",
    "storage: {directoryPerDB: true}",
    "storage: {journal: {enabled: true}}",
    "storage: {mmapv1: {smallFiles: true}}",
    "replication: {oplogSizeMB: 1024}",
    "replication: {localPingThresholdMs: 15}",
    "security: {authorization: enabled}",
]


def starts(server, file):
    command = [program(server), "--config", file, "--outputConfig"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def is_refused(server, configuration):
    spec = {"crVersion": "1.22.0", "image": "percona/percona-server-mongodb:8.0.4-1"}
    if server == "mongod":
        spec["replsets"] = [replica_set(configuration=configuration)]
    else:
        spec["sharding"] = sharding(mongos={"configuration": configuration})
    (report,) = json.loads(doctor_on(as_yaml(cluster_manifest(spec))).stdout)["clusters"]
    return any(finding["code"] == "SettingRefused" for finding in report["findings"])


@pytest.mark.parametrize("server", ["mongod", "mongos"])
@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_doctor_refuses_just_what_the_server_does(tmp_path, server, configuration):
    (file := tmp_path / "server.conf").write_text(configuration)

    assert is_refused(server, configuration) != starts(server, file)
