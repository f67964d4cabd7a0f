"""Repositories as users keep them, and a small stand-in for Percona's psmdb-db chart."""

import json

import yaml

from psmdb_reconciler.sandbox.tenant import cluster_spec
from tests.support.manifests import as_yaml
from tests.support.world import cli

_CLUSTER = """apiVersion: psmdb.percona.com/v1
kind: PerconaServerMongoDB
metadata:
  name: {{ .Release.Name }}
spec: {{ omit .Values "systemUsers" "global" "enabled" | toJson }}
{{- with .Values.systemUsers }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $.Values.secrets.users }}
stringData: {{ toJson . }}
{{- end }}
"""
STAND_IN_CHART = {
    "Chart.yaml": {"apiVersion": "v2", "name": "psmdb-db", "version": "1.22.2"},
    "values.yaml": cluster_spec({"secrets": {"users": "users"}}),
    "templates/cluster.yaml": _CLUSTER,
}


def write(directory, files):
    """Each value is text, one document, or a list of them."""
    for name, content in files.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = as_yaml(*content) if isinstance(content, list) else yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def manifest(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def kustomization(*resources, **fields):
    return {"resources": list(resources), **fields}


class Scan:
    """doctor at the top of the working directory."""

    def __init__(self, *flags, paths=("-R", "-f", ".")):
        self.result = cli("doctor", "-o", "json", *paths, *flags)
        self.code, self.output = self.result.exit_code, self.result.output
        whole = json.loads(self.result.stdout)
        self.reports, self.notes = whole["clusters"], whole["notes"]
        self.passed_over = {passed["file"]: passed["reason"] for passed in whole["passedOver"]}
        self.findings = [
            finding for report in self.reports for finding in report["findings"] if finding["severity"] != "info"
        ]

    @property
    def verdicts(self):
        """Each result, with the codes of its errors and warnings."""
        return [
            (
                f"{report['namespace']}/{report['name']}",
                *sorted({f["code"] for f in report["findings"] if f in self.findings}),
            )
            for report in self.reports
        ]

    @property
    def places(self):
        return [f"{finding['file']}:{finding['line']}" for finding in self.findings]
