"""doctor -R -f at the top of a repository: what it passes over, what it refuses, and which objects belong together."""

import os

import pytest

from tests.support.manifests import as_yaml, cluster_manifest, doctor_on, secret_manifest
from tests.support.repository import Scan, manifest, write
from tests.support.samples import OWN_USERS, PMM2, users
from tests.support.world import cli, findings_of

CLUSTER, SOUND = cluster_manifest(OWN_USERS), secret_manifest("users", users())
FAULTY = secret_manifest("users", users(MONGODB_BACKUP_PASSWORD=b"pw\n"))
HEALTHY = {"db/cluster.yaml": CLUSTER, "db/users.yaml": SOUND}
TEMPLATED_SECRET = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ name }}\nstringData: {a: users}\n"
UNRELATED = {
    "a JSON patch": {"patch.yaml": "- op: replace\n  path: /spec/psmdb\n  value: 5\n"},
    "JSON with comments": {"tsconfig.json": '{\n  // psmdb\n  "strict": true,\n}'},
    "a broken manifest of another kind": {"web.yaml": "kind: Deployment\n\tmongodb: [\n"},
    "Latin-1": {"words.yaml": "mongodb: caf\xe9".encode("latin-1")},
    "a huge file": {"data.json": " " * (17 << 20)},
    "a chart's template": {"web/templates/secret.yaml": TEMPLATED_SECRET, "web/Chart.yaml": {"name": "web"}},
    "another tool's template": {"secret.yaml": TEMPLATED_SECRET.replace("users", "b")},
    "a variable in a name": {"secret.yaml": secret_manifest("${APP}-token", {})},
    "another Secret that is malformed": {"secret.yaml": secret_manifest("token", {}) | {"stringData": "x"}},
    "what a cluster owns": {
        "pod.yaml": "ownerReferences:\n- apiVersion: psmdb.percona.com/v1\n  kind: PerconaServerMongoDB\n]"
    },
    "a kustomization that cannot be built": {"web/kustomization.yaml": {"resources": ["absent.yaml"]}},
    "another chart's values": {"pxc.yaml": {"crVersion": "1.14.0", "pmm": {"image": "percona/pmm-client"}}},
}


@pytest.mark.parametrize("case", UNRELATED)
def test_an_unrelated_file_is_passed_over_and_named(repository, case):
    write(repository, HEALTHY | UNRELATED[case])
    scan = Scan("--complete")
    assert scan.code == 0
    assert scan.verdicts == [("default/mdb",)]
    assert set(scan.passed_over) == set(UNRELATED[case])


def test_many_are_counted_and_v_lists_them(repository):
    write(repository, HEALTHY | {f"web/{number}.yaml": "a: b" for number in range(5)})
    assert "Passed over 5 files; -v lists them." in cli("doctor", "-Rf.").stderr
    assert cli("doctor", "-Rvf.").stderr.count("Passed over web/") == 5


def test_a_pipe_and_a_loop_of_links_are_not_entered(repository):
    write(repository, HEALTHY)
    os.mkfifo("pipe.yaml")
    os.symlink(".", "loop")
    assert Scan().verdicts == [("default/mdb",)]


BROKEN = {
    "a cluster": ("other.yaml", as_yaml(CLUSTER) + "canary: [\n", "ReadFailed"),
    "a cluster in Latin-1": ("other.yaml", (as_yaml(CLUSTER) + "# caf\xe9").encode("latin-1"), "ReadFailed"),
    "a cluster with a misspelt kind": ("other.yaml", as_yaml(CLUSTER).replace("MongoDB", "Mongodb"), "ReadFailed"),
    "a Secret": ("other.yaml", "kind: Secret\npassword: canary: canary\n", "ReadFailed"),
    "a template of its Secret": ("other.yaml", TEMPLATED_SECRET, "ReadFailed"),
    "its Secret, malformed": ("other.yaml", SOUND | {"stringData": "canary"}, "ReadFailed"),
    "a Jinja template": ("db.yaml.j2", as_yaml(CLUSTER), "NotRendered"),
    "Terraform": ("db.tf", 'resource "helm_release" "db" {\n  chart = "psmdb-db"\n}\n', "NotRendered"),
    "helmfile": ("helmfile.yaml", {"releases": [{"name": "db", "chart": "percona/psmdb-db"}]}, "NotRendered"),
    "a variable for a name": ("other.yaml", cluster_manifest(OWN_USERS, "${APP}"), "NotRendered"),
    "a patch that nothing applies": ("z.yaml", CLUSTER | {"spec": {"pause": False}}, "NotRendered"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_what_may_hold_a_cluster_is_never_passed_over(repository, case):
    name, content, code = BROKEN[case]
    write(repository, HEALTHY | {name: content})
    scan = Scan()
    assert scan.code == 2
    assert scan.verdicts == [("default/mdb",), ("/", code)]
    assert scan.findings[0]["file"] == name
    assert "canary" not in scan.output
    assert Scan("--exclude", name).code == 0


def test_a_broken_file_that_is_named_is_refused(repository):
    write(repository, HEALTHY | {"notes.yaml": "a: [\n"})
    result = cli("doctor", "-Rf.", "-f", "notes.yaml")
    assert result.exit_code == 2
    assert "notes.yaml:2: not valid YAML" in result.stderr


def test_an_anchor_may_be_defined_twice_and_the_later_stands():
    content = "a: &name other\nb: &name users\n" + as_yaml(CLUSTER).replace("users: users", "users: *name")
    assert list(findings_of(doctor_on(f"{content}---\n{as_yaml(FAULTY)}"))) == ["SecretValueInvalid"]


def test_a_merge_key_gives_way_to_the_mappings_own():
    content = as_yaml(CLUSTER, SOUND).replace("stringData:", 'stringData:\n  <<: {MONGODB_BACKUP_PASSWORD: "", A: b}')
    assert findings_of(doctor_on(content)) == {}


def test_a_stray_document_does_not_stop_its_file():
    assert doctor_on(as_yaml(CLUSTER, FAULTY, [{"op": "remove", "path": "/a"}])).exit_code == 1


def test_a_patch_does_not_hide_its_cluster():
    found = findings_of(
        doctor_on(as_yaml(cluster_manifest(OWN_USERS | PMM2), SOUND, CLUSTER | {"spec": {"pause": False}}))
    )
    assert {"PmmCredentialMissing", "NotRendered"} <= found.keys()


ENVIRONMENTS = {
    "directories": ("prod/db.yaml", "prod/users.yaml", "test/db.yaml", "test/users.yaml"),
    "file names": ("db-prod.yaml", "users-prod.yaml", "db-test.yaml", "users-test.yaml"),
    "two trees": ("apps/prod/db.yaml", "secrets/prod/users.yaml", "apps/test/db.yaml", "secrets/test/users.yaml"),
}


@pytest.mark.parametrize("layout", ENVIRONMENTS)
@pytest.mark.parametrize("name", ["mdb", "other"])
def test_each_environment_is_judged_with_its_own_secrets(repository, layout, name):
    names = ENVIRONMENTS[layout]
    write(repository, dict(zip(names, (CLUSTER, FAULTY, cluster_manifest(OWN_USERS, name), SOUND), strict=True)))
    scan = Scan()
    assert scan.verdicts == [("default/mdb", "SecretValueInvalid"), (f"default/{name}",)]
    assert [report["source"] for report in scan.reports] == [names[0], names[2]]


@pytest.mark.parametrize(("folder", "in_test"), [("prod", ("SecretMissing",)), ("common", ())])
def test_a_secret_serves_the_environments_that_it_is_nearest_to(repository, folder, in_test):
    write(repository, {"prod/db.yaml": CLUSTER, "test/db.yaml": CLUSTER, f"{folder}/users.yaml": SOUND})
    assert Scan("--complete").verdicts == [("default/mdb",), ("default/mdb", *in_test)]
    assert "default/mdb (test/db.yaml)" in cli("doctor", "-Rf.").stdout


def test_clusters_that_do_share_a_secret_are_still_seen_to(repository):
    write(repository, HEALTHY | {"reports/cluster.yaml": cluster_manifest(OWN_USERS, "reports")})
    assert Scan().verdicts == [("default/mdb", "SharedUsersSecret"), ("default/reports", "SharedUsersSecret")]


def test_a_namespace_that_is_a_variable_counts_as_none(repository):
    write(
        repository,
        {
            "db.yaml": [
                cluster_manifest(OWN_USERS, namespace="${NS}"),
                manifest("v1", "Secret", "users", "${NS}") | {"stringData": FAULTY["stringData"]},
            ]
        },
    )
    assert Scan("-n", "db").verdicts == [("db/mdb", "SecretValueInvalid")]
