"""Tables of manifests, and all that doctor says of each."""

import json

from tests.support.manifests import as_yaml, cluster_manifest, doctor_on, secret_manifest
from tests.support.samples import OWN_USERS, users

USERS = secret_manifest("users", users())
COMPLETE = "--complete"


def cr(spec=None, secrets=None, asks=None, **metadata):
    annotations = {f"psmdb-reconciler/{key}": value for key, value in (asks or {}).items()}
    named = {"secrets": OWN_USERS["secrets"] | (secrets or {})}
    return cluster_manifest({"crVersion": "1.22.0"} | named | (spec or {}), annotations=annotations, **metadata)


def manifest(kind, name, spec=None, **metadata):
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name, **metadata}, "spec": spec}


def annotated(obj, annotations, **metadata):
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations, **metadata}}


def assert_judged(given, expected):
    """`given` holds manifests and flags. Each of `expected` is "SEVERITY CODE", then ": WORDS" that the finding has."""
    flags = [word for word in given if isinstance(word, str)]
    result = doctor_on(as_yaml(*(word for word in given if word not in flags)), "-n", "db", *flags)
    found = [finding for cluster in json.loads(result.stdout)["clusters"] for finding in cluster["findings"]]
    heads = [line.partition(": ")[0] for line in expected]
    assert sorted(f"{finding['severity']} {finding['code']}" for finding in found) == sorted(heads), found
    for head, _, words in (line.partition(": ") for line in expected):
        said = (
            " ".join(map(str, finding.values()))
            for finding in found
            if f"{finding['severity']} {finding['code']}" == head
        )
        assert any(words in text for text in said), (words, found)
    assert result.exit_code == any(head.startswith("error") for head in heads)
