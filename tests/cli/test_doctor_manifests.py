import copy
import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from psmdb_reconciler.psmdb.secret import encode
from psmdb_reconciler.psmdb.users import CORE_KEYS
from tests.support.manifests import as_yaml, cluster_manifest, doctor_on, secret_manifest
from tests.support.samples import OWN_USERS, PMM2, external_secret, helm_users, tls_data, users
from tests.support.world import cli, findings_of

CLUSTER = cluster_manifest(OWN_USERS)
SOUND = secret_manifest("users", users())
FAULTY = secret_manifest("users", users(MONGODB_BACKUP_PASSWORD=b"pw\n"))
PLAIN = as_yaml(CLUSTER, FAULTY)
PASSWORD = "first-backup"


def listed(kind, *objects):
    return {"apiVersion": "v1", "kind": kind, "items": list(objects)}


def supplier(kind, api_version, spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "users"}, "spec": spec}


def without_kind(obj):
    return {key: value for key, value in obj.items() if key not in ("kind", "apiVersion")}


ENCODED = FAULTY | {"stringData": None, "data": encode(users(MONGODB_BACKUP_PASSWORD=b"pw\n"))}
SAVED_AS = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "bom": PLAIN.encode("utf-8-sig"),
    "powershell": PLAIN.encode("utf-16"),
    "comments": f"# Source: a.yaml\n---\n# nothing\n---\n{PLAIN}---\nnull\n...\n",
    "other kinds": as_yaml({"apiVersion": "v1", "kind": "ConfigMap", "data": 3}, CLUSTER, FAULTY),
    "list": as_yaml(listed("List", CLUSTER, FAULTY)),
    "typed list": as_yaml(CLUSTER, listed("SecretList", without_kind(FAULTY))),
    "json": json.dumps(listed("List", CLUSTER, FAULTY), indent="\t"),
    "json stream": json.dumps(CLUSTER) + "\n" + json.dumps(FAULTY),
    "data": as_yaml(CLUSTER, ENCODED),
    "stringData over data": as_yaml(CLUSTER, FAULTY | {"data": encode(users())}),
    "the last of two": as_yaml(CLUSTER, SOUND, FAULTY),
    "nulls": as_yaml(cluster_manifest(OWN_USERS | {"pmm": None, "tls": None}, annotations=None), FAULTY),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_that_kubectl_takes_gives_the_same_result(form):
    clean, result = doctor_on(PLAIN), doctor_on(SAVED_AS[form])
    assert list(findings_of(clean)) == ["SecretValueInvalid"]
    said = [re.sub(r'"line": \d+', "", ran.output) for ran in (result, clean)]
    assert result.exit_code == 1
    assert said[0] == said[1]


def test_files_and_directories_are_read_together(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "cr.yml").write_text(as_yaml(CLUSTER))
    (tmp_path / "notes.txt").write_text("{{")
    (tmp_path / "deep" / "users.json").write_text(json.dumps(FAULTY))
    assert cli("doctor", "-f", tmp_path).exit_code == 0
    assert cli("doctor", "-f", tmp_path, "-R").exit_code == 1
    assert cli("doctor", "-f", tmp_path / "cr.yml", "-f", tmp_path / "deep").exit_code == 1


def test_n_is_the_default_namespace():
    content = as_yaml(cluster_manifest(OWN_USERS, namespace="db"), FAULTY)
    assert list(findings_of(doctor_on(content))) == ["SecretMissing"]
    assert list(findings_of(doctor_on(content, "-n", "db"))) == ["SecretValueInvalid"]


def test_an_absent_secret_is_info_unless_the_input_is_complete():
    content = as_yaml(CLUSTER)
    assert findings_of(doctor_on(content))["SecretMissing"]["severity"] == "info"
    assert doctor_on(content).exit_code == 0
    assert doctor_on(content, "--complete").exit_code == 1


def test_fail_on_warning():
    content = as_yaml(CLUSTER, SOUND | {"immutable": True})
    assert doctor_on(content).exit_code == 0
    assert doctor_on(content, "--fail-on", "warning").exit_code == 1


@pytest.mark.parametrize("value", ["0123456", "", "null", "1e3", "0x1F", "no"])
def test_a_password_that_helm_rendered_unquoted(value):
    result = doctor_on(as_yaml(CLUSTER, SOUND).replace(PASSWORD, value))
    assert findings_of(result)["SecretValueInvalid"]["message"].startswith("MONGODB_BACKUP_PASSWORD is n")


@pytest.mark.parametrize("value", ['"0123456"', "2026-01-01", "12:30", "="])
def test_what_kubernetes_reads_as_text_is_text(value):
    assert findings_of(doctor_on(as_yaml(CLUSTER, SOUND).replace(PASSWORD, value))) == {}


@pytest.mark.parametrize("value", ["ENC[AES256_GCM,data:x,type:str]", "<path:secret/data/db#password>"])
@pytest.mark.parametrize("field", ["data", "stringData"])
def test_values_that_arrive_later_are_not_inspected(field, value):
    result = doctor_on(as_yaml(CLUSTER, SOUND | {"stringData": None, field: dict.fromkeys(CORE_KEYS, value)}))
    assert result.exit_code == 0
    assert list(findings_of(result)) == ["SecretNotInspected"]


@pytest.mark.parametrize(
    "declare",
    [
        lambda keys: supplier("ExternalSecret", "external-secrets.io/v1", external_secret(keys=keys)),
        lambda keys: supplier("SealedSecret", "bitnami.com/v1alpha1", {"encryptedData": dict.fromkeys(keys, "Ag")}),
    ],
)
def test_a_supplier_counts_and_its_declared_keys_are_checked(declare):
    keys = list(CORE_KEYS)
    assert doctor_on(as_yaml(CLUSTER, declare(keys)), "--complete").exit_code == 0
    short = doctor_on(as_yaml(CLUSTER, declare(keys[1:])))
    assert short.exit_code == 1
    assert findings_of(short)["SecretKeyMissing"]["message"].endswith(f"does not declare {keys[0]}.")


def test_the_pmm_failure_is_seen_before_the_apply():
    found = findings_of(doctor_on(as_yaml(cluster_manifest(PMM2), secret_manifest("mdb-secrets", helm_users()))))
    assert "PmmCredentialInOtherSecret" in found
    assert yaml.safe_load(found["UnusedUsersSecret"]["patch"]) == {"secrets": {"users": "mdb-secrets"}}


@pytest.mark.parametrize("version", ["v1.19.1", "v1.22.0"])
@pytest.mark.parametrize("cr", ["cr", "cr-minimal"])
def test_the_upstream_manifests_give_no_error(upstream, version, cr):
    files = [upstream / "manifests" / f"{version}-{name}.yaml" for name in (cr, "secrets")]
    assert cli("doctor", "-f", files[0], "-f", files[1]).exit_code == 0
    assert cli("doctor", "-f", files[0]).exit_code == 0


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20))
REFUSED = {
    "stdin:2: not valid YAML": "kind: Secret\npassword: canary: canary\n",
    "stdin:2: not valid YAML (an alias": "kind: Secret\npassword: *canary\n",
    "{{ template }}": "kind: Secret\npassword: {{ canary }}\n",
    "stdin:2: not valid JSON": '{"kind":\ncanary}',
    "stdin:2: not UTF-8": b"kind: Secret\npassword: canary\xe4\n",
    "a tab in the indentation": "data:\n\tpassword: canary\n",
    "a no-break space": "password:\xa0canary\nkind: Secret\n",
    "a Markdown fence": "```yaml\npassword: canary\n```\n",
    "stdin:1: not valid YAML (a // comment)": '// canary\n{"kind":"Secret"}',
    "stdin:2: not valid YAML (a // comment)": '{\n  // canary\n  "kind":"Secret"\n}',
    "the kind must be spelled Secret": as_yaml(CLUSTER, SOUND | {"kind": "secret"}),
    "control character": "password: canary\x1b",
    "not a Kubernetes object": "canary",
    "has a key with a character": as_yaml(SOUND | {"stringData": {"PASSWORD:canary": None}}),
    "stringData of Secret users is not a mapping": as_yaml(SOUND | {"stringData": "canary"}),
    "wrong apiVersion": as_yaml(CLUSTER | {"apiVersion": "v1"}),
    "aliases expand past the limit": BOMB,
    "nested over 100 deep": "[" * 101 + "]" * 101,
    "over the limit of 1,500,000 values": "[" + "{a}," * 400_000 + "]",
    "larger than the limit": "#" * (17 << 20),
    "there is no PerconaServerMongoDB in the input": "",
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named_and_never_quoted(message):
    result = doctor_on(REFUSED[message])
    assert result.exit_code == 2
    assert message in result.stderr
    assert "canary" not in result.output


def test_a_file_that_is_not_there(tmp_path):
    result = cli("doctor", "-f", tmp_path / "absent.yaml")
    assert result.exit_code == 2
    assert result.stderr == f"Error: {tmp_path}/absent.yaml: No such file or directory\n"


def places(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


RICH = [
    cluster_manifest(
        OWN_USERS
        | PMM2
        | {
            "sharding": {"enabled": True, "configsvrReplSet": {"size": 3}, "mongos": {"size": 2}},
            "tls": {"mode": "preferTLS", "certValidityDuration": "2160h", "issuerConf": {"name": "a"}},
            "users": [{"name": "app", "passwordSecretRef": {"name": "app", "key": "password"}}],
            "backup": {"enabled": True, "storages": {"s3": {"type": "s3", "s3": {"credentialsSecret": "s3"}}}},
            "replsets": [{"name": "rs0", "size": 3, "configuration": "net: {}", "splitHorizons": {"a": {"b": "c"}}}],
        },
        annotations={"psmdb-reconciler/tls-issuer": "builtin", "psmdb-reconciler/mode": "auto"},
        finalizers=["percona.com/delete-psmdb-pvc"],
    ),
    secret_manifest("mdb-secrets", {"PMM_SERVER_API_KEY": b"key"}),
    secret_manifest("mdb-ssl", tls_data()),
    supplier("ExternalSecret", "external-secrets.io/v1", external_secret(keys=["MONGODB_BACKUP_USER"])),
]


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(places(RICH))), st.sampled_from([None, True, -1, 10**9 - 1, 1.5, "", "\x1b:", [], [1], {}]))
def test_no_value_in_any_place_gives_a_traceback(path, value):
    documents = node = copy.deepcopy(RICH)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    result = doctor_on(as_yaml(*documents))
    assert "internal fault" not in result.output
    assert "InternalError" not in result.output
