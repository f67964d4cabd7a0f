"""One mistake is shown as one error, with the likely spelling. No other fault is hidden, and no status improves."""

import json
import re

import pytest

from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.objects import PREFIX
from tests.support.manifests import as_yaml, cluster_manifest, doctor_on, secret_manifest
from tests.support.samples import PMM3, S3, S3_KEYS, TO_S3, users
from tests.support.world import cli

WITH_TOKEN = users() | {"PMM_SERVER_TOKEN": b"glsa_a-token"}
SOUND = {"mdb-users": WITH_TOKEN, "s3": S3_KEYS}
SPEC = PMM3 | TO_S3 | {"secrets": {"users": "mdb-users"}}


def in_one_line(text):
    return " ".join(text.split())


def naming(users_secret):
    return {"secrets": {"users": users_secret}}


def backup(**more):
    return {"backup": TO_S3["backup"] | more}


def tasks(*storages):
    task = {"enabled": True, "schedule": "0 1 * * *"}
    return backup(tasks=[task | {"name": f"t{n}", "storageName": name} for n, name in enumerate(storages)])


def misspelt(data, key, spelling):
    return {spelling if name == key else name: value for name, value in data.items()}


def manifests(spec=None, asks=None, secrets=SOUND):
    annotations = {PREFIX + key: value for key, value in (asks or {}).items()}
    cluster = cluster_manifest(SPEC | (spec or {}), annotations=annotations)
    return as_yaml(cluster, *(secret_manifest(name, data) for name, data in secrets.items()))


def text_for(content, *flags):
    return cli("doctor", "-f", "-", "--complete", *flags, stdin=content)


def faults_in(result):
    return re.findall(r"^  (?:error|warning) (\w+)", result.stdout, re.MULTILINE)


def consequences_in(result):
    return re.findall(r"^    Hence: (\w+)", result.stdout, re.MULTILINE)


def start(world, operator, spec=None, asks=None, secrets=SOUND):
    for name, data in secrets.items():
        world.put_secret(name, data)
    operator.reconcile(world.create_cluster(SPEC | (spec or {}), asks))


TWO_STORAGES = {
    "main": {"type": "s3", "main": True, "s3": S3 | {"credentialsSecret": "s33"}},
    "other": {"type": "s3", "s3": S3 | {"credentialsSecret": "s33", "bucket": "other"}},
}
# Each is the mistake, the one error, and what follows from it in manifests and in a live cluster.
TYPOS = {
    "the users Secret's name": (
        {"spec": naming("mdb-user")}, "SecretMissing", {"PmmCredentialMissing"}, {"PmmCredentialPending"},
    ),
    "the name of the chart's Secret": (
        {"spec": naming("mdb-secret"), "secrets": misspelt(SOUND, "mdb-users", "mdb-secrets")}, "SecretMissing",
        *[{"PmmCredentialInOtherSecret", "UnusedUsersSecret", "WriteDeferred"}] * 2,
    ),
    "a Secret that two storages name": (
        {"spec": backup(storages=TWO_STORAGES)}, "SecretMissing", {"SecretMissing"}, {"SecretMissing"},
    ),
    "the value of users-source": (
        {"asks": {"users-source": "valt://a/b", "rotate-every": "90d"}, "secrets": {"s3": S3_KEYS}},
        "AnnotationInvalid",
        {"SecretMissing", "PmmCredentialMissing"}, {"SecretMissing", "PmmCredentialPending", "RotationRefused"},
    ),
    "the key tls-issuer": (
        {"asks": {"tls-isuer": "builtin", "change-issuer": "true"}}, "AnnotationInvalid",
        {"SettingIgnored"}, {"SettingIgnored"},
    ),
    "the key applications": (
        {
            "spec": {"pmm": PMM3["pmm"] | {"enabled": False}},
            "asks": {"application": "a=b+c", "rotate-applications": "a", "rotate-every": "9d"},
        },
        "AnnotationInvalid", {"RotationRefused"}, {"RotationRefused"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("typo", TYPOS)
def test_one_typo_in_manifests_is_one_error(typo):
    mistake, error, consequences, _ = TYPOS[typo]
    result = text_for(manifests(**mistake))
    assert faults_in(result) == [error]
    assert set(consequences_in(result)) == consequences
    assert "Blocked  1 error" in result.stdout
    assert result.exit_code == 1


@pytest.mark.parametrize("typo", TYPOS)
def test_one_typo_in_a_live_cluster_is_one_error(new_world, operator, typo):
    mistake, error, _, consequences = TYPOS[typo]
    world = new_world("users")
    start(world, operator, **mistake)
    result = world.cli("doctor")
    assert faults_in(result) == [error]
    assert set(consequences_in(result)) == consequences
    assert result.exit_code == 1


def test_a_name_that_no_secret_can_have_is_one_error():
    assert faults_in(text_for(manifests(naming("mdb_users")))) == ["NameInvalid"]


def test_a_mistyped_interval_is_not_also_a_request_that_stands_alone(new_world, operator):
    world = new_world("users")
    start(world, operator, asks={"rotate-every": "90 days", "rotate-applications": "a"})
    assert "SettingIgnored" in consequences_in(world.cli("doctor"))


@pytest.mark.parametrize(("storages", "errors"), [(("mian", "mian"), 1), (("mian", "other"), 2)])
def test_each_wrong_storage_name_is_one_error(storages, errors):
    assert faults_in(text_for(manifests(tasks(*storages)))) == ["SettingRefused"] * errors


@pytest.mark.parametrize("beside", [{}, {"storages": {}}])
def test_a_misspelt_section_of_storages_is_one_error_that_names_it(beside):
    result = text_for(manifests({"backup": misspelt(tasks("main")["backup"], "storages", "storage") | beside}))
    assert faults_in(result) == ["SettingRefused"]
    assert consequences_in(result) == ["SpecNotUnderstood"]
    assert "The spec has backup.storage: if that is meant as backup.storages" in in_one_line(result.stdout)


def test_another_unknown_field_does_not_stand_under_a_wrong_storage_name():
    spec = {"backup": tasks("mian")["backup"] | {"storage": {"credentialsSecret": "s3"}}}
    assert faults_in(text_for(manifests(spec))) == ["SettingRefused", "SpecNotUnderstood"]


@pytest.mark.parametrize(
    ("change", "errors"),
    [({}, ["SecretKeyMissing"]), ({"MONGODB_USER_ADMIN_PASSWORD": b"new"}, ["SecretKeyMissing", "RotationStalled"])],
)
def test_a_misspelt_key_is_no_stalled_rotation_unless_a_password_changed_too(new_world, operator, change, errors):
    world = new_world("users")
    start(world, operator)
    changed = misspelt(WITH_TOKEN, "MONGODB_BACKUP_PASSWORD", "MONGODB_BACKUP_PASWORD") | change
    world.delete(SECRET, "mdb-users")
    world.put_secret("mdb-users", changed)
    result = world.cli("doctor")
    assert faults_in(result) == errors
    assert "The Secret has MONGODB_BACKUP_PASWORD" in in_one_line(result.stdout)
    assert "mdb  Blocked" in result.stdout


def test_a_secret_that_a_running_cluster_has_lost_keeps_its_own_advice(world, operator):
    for name in ("the-long-name-of-mdb-users", "the-long-name-of-mdb-users-2"):
        world.put_secret(name, users())
    operator.reconcile(world.create_cluster(naming("the-long-name-of-mdb-users"), {"users-source": "vualt://x/y"}))
    world.delete(SECRET, "the-long-name-of-mdb-users")
    missing = world.doctor()["SecretMissing"]
    assert "causedBy" not in missing
    assert missing["fix"].startswith("Put the original back")


def test_a_pmm_credential_elsewhere_is_a_fault_of_its_own_where_the_names_are_not_alike():
    content = manifests(naming("from-vault"), secrets=misspelt(SOUND, "mdb-users", "mdb-secrets"))
    assert faults_in(text_for(content)) == ["SecretMissing", "PmmCredentialInOtherSecret", "UnusedUsersSecret"]


def test_two_typos_are_two_errors():
    assert faults_in(text_for(manifests(naming("mdb-user"), {"mode": "atuo"}))) == [
        "SecretMissing",
        "AnnotationInvalid",
    ]


def test_an_error_does_not_stand_under_a_notice():
    """Under the operator's default name, an absent users Secret is only a notice."""
    assert faults_in(text_for(manifests({"secrets": {}}))) == ["PmmCredentialMissing"]


def test_an_ignored_cause_hides_nothing():
    secrets = misspelt(SOUND, "mdb-users", "mdb-secrets")
    result = text_for(manifests(naming("mdb-secret"), {"ignore": "SecretMissing=it comes later"}, secrets))
    assert faults_in(result) == ["PmmCredentialInOtherSecret", "UnusedUsersSecret"]
    assert "info WriteDeferred" in result.stdout


def test_json_keeps_each_finding_and_names_its_cause():
    (cluster,) = json.loads(doctor_on(manifests(naming("mdb-user")), "--complete").stdout)["clusters"]
    found = {finding["code"]: finding for finding in cluster["findings"]}
    assert "causedBy" not in found["SecretMissing"]
    assert found["PmmCredentialMissing"]["causedBy"] == {"code": "SecretMissing", "object": "Secret/mdb-user"}
    assert found["PmmCredentialMissing"]["severity"] == "error"


def test_a_pull_request_gets_one_error():
    content = manifests(naming("mdb-user"))
    (error,) = re.findall(r"^::error .*", text_for(content, "-o", "github").stdout, re.MULTILINE)
    assert "Hence PmmCredentialMissing" in error
    results = json.loads(text_for(content, "-o", "sarif").stdout)["runs"][0]["results"]
    assert [result["ruleId"] for result in results if result["level"] == "error"] == ["SecretMissing"]


def test_a_missing_secret_leads_to_the_one_that_was_meant(new_world, operator):
    hint = "Secret mdb-users exists and no cluster uses it"
    assert hint in in_one_line(text_for(manifests(naming("mdb-user"))).stdout)
    world = new_world("users")
    start(world, operator, naming("mdb-user"))
    assert hint in in_one_line(world.cli("doctor").stdout)


def test_another_clusters_secret_is_not_suggested():
    other = as_yaml(cluster_manifest(naming("mdb-users"), "other"))
    result = text_for(f"{manifests(naming('mdb-user'))}---\n{other}")
    assert "SecretMissing" in result.stdout
    assert "no cluster uses it" not in in_one_line(result.stdout)


def test_a_key_that_is_in_use_is_not_suggested():
    lacking = {key: value for key, value in WITH_TOKEN.items() if key != "MONGODB_CLUSTER_ADMIN_PASSWORD"}
    result = text_for(manifests(secrets=SOUND | {"mdb-users": lacking}))
    assert "SecretKeyMissing" in result.stdout
    assert "correct the spelling" not in in_one_line(result.stdout)


def test_a_misspelt_pmm_key_is_pointed_out():
    result = text_for(
        manifests(secrets=SOUND | {"mdb-users": misspelt(WITH_TOKEN, "PMM_SERVER_TOKEN", "PMM_SERVER_TOKN")})
    )
    assert faults_in(result) == ["PmmCredentialMissing"]
    assert "The Secret has PMM_SERVER_TOKN" in in_one_line(result.stdout)


def test_fix_also_leaves_one_error(new_world, operator):
    world = new_world("users")
    start(world, operator, backup(storages=TWO_STORAGES))
    result = world.cli("fix", "mdb", "--dry-run")
    assert faults_in(result) == ["SecretMissing"]
    assert result.exit_code == 1


def test_an_unknown_annotation_leads_to_the_nearest():
    printed = in_one_line(text_for(manifests(asks={"rotate-evry": "90d"})).stdout)
    assert "the nearest is psmdb-reconciler/rotate-every." in printed


@pytest.mark.parametrize("verb", ["doctor", "status", "fix", "recover", "rotate"])
def test_a_mistyped_cluster_leads_to_the_one_that_was_meant(world, verb):
    world.create_cluster()
    result = world.cli(verb, "mbd")
    assert result.exit_code == 2
    assert result.output.endswith(f" mbd in namespace {world.name}; did you mean mdb?\n")


@pytest.mark.parametrize("verb", ["doctor", "status", "fix", "recover", "rotate", "forget"])
def test_a_mistyped_namespace_is_named(plane, verb):
    result = cli(verb, "mdb", "-n", "bd", "--kubeconfig", plane.kubeconfig)
    assert result.exit_code == 2
    assert "mdb in namespace bd" in result.output
    assert len(result.output.splitlines()) == 1


@pytest.mark.parametrize("verb", ["doctor", "status", "fix"])
def test_a_mistyped_context_leads_to_the_one_that_was_meant(plane, verb):
    result = cli(verb, "mdb", "--context", "sandbx", "--kubeconfig", plane.kubeconfig)
    assert result.exit_code == 2
    assert result.output == f"Error: {plane.kubeconfig} has no context sandbx; did you mean sandbox?\n"


def test_a_mistyped_context_among_several_is_no_fault_of_the_connection(world):
    printed = in_one_line(world.cli("doctor", "--context", "sandbx", "--context", "sandbox").stdout)
    assert "did you mean sandbox? Why:" in printed
    assert "Correct the context's name" in printed


def test_a_mistyped_command_leads_to_the_one_that_was_meant():
    result = cli("docter")
    assert result.exit_code == 2
    assert "did you mean doctor?" in result.output
