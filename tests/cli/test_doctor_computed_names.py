"""A Secret that another deployer makes is found, although no file spells its name."""

import pytest

from tests.cli.test_doctor_rendering import application, flux
from tests.support.manifests import cluster_manifest, secret_manifest
from tests.support.repository import Scan, kustomization, write
from tests.support.samples import users

BROKEN = users(MONGODB_USER_ADMIN_PASSWORD=b"")
CLUSTER = {"db/db.yaml": cluster_manifest({"secrets": {"users": "shop-users"}}, namespace="db")}


def chart_naming_it(name):
    template = f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData: {{{{ toJson .Values.data }}}}\n"
    return {
        "logins/Chart.yaml": {"apiVersion": "v2", "name": "logins", "version": "1.0.0"},
        "logins/values.yaml": {"data": secret_manifest("", BROKEN)["stringData"]},
        "logins/templates/secret.yaml": template,
    }


def deployed_by_flux(name, **spec):
    return {"logins/secret.yaml": secret_manifest(name, BROKEN), "flux.yaml": flux("a", "./logins", **spec)}


NAMED_BY = {
    "its release": chart_naming_it("{{ .Release.Name }}-users")
    | {"app.yaml": application({"path": "logins"}, name="shop")},
    "a values file": chart_naming_it("{{ .Values.name }}")
    | {
        "logins/north.yaml": {"name": "shop-users"},
        "app.yaml": application({"path": "logins", "helm": {"valueFiles": ["north.yaml"]}}),
    },
    "kustomize's prefix": {
        "logins/secret.yaml": secret_manifest("users", BROKEN),
        "logins/kustomization.yaml": kustomization("secret.yaml", namePrefix="shop-", namespace="db"),
    },
    "a generator and a prefix": {
        "logins/users.env": "".join(f"{key}={value.decode()}\n" for key, value in BROKEN.items()),
        "logins/kustomization.yaml": {
            "namePrefix": "shop-",
            "namespace": "db",
            "secretGenerator": [{"name": "users", "envs": ["users.env"], "options": {"disableNameSuffixHash": True}}],
        },
    },
    "Flux's suffix": deployed_by_flux("shop", nameSuffix="-users", targetNamespace="db"),
    "a variable": deployed_by_flux("${APP}-users", postBuild={"substitute": {"APP": "shop"}}, targetNamespace="db"),
}


@pytest.mark.parametrize("case", NAMED_BY)
def test_a_secret_with_a_computed_name_is_judged(repository, case):
    write(repository, CLUSTER | NAMED_BY[case])
    scan = Scan()
    assert (scan.code, scan.verdicts) == (1, [("db/mdb", "SecretValueInvalid")]), scan.output


def test_a_chart_that_lacks_a_word_of_the_name_is_not_rendered(repository):
    files = chart_naming_it('{{ fail "rendered" }}-users') | {"app.yaml": application({"path": "logins"}, name="blog")}
    write(repository, CLUSTER | files)
    assert "was not rendered" not in str(Scan().passed_over)
    write(repository, {"app.yaml": application({"path": "logins"}, name="shop")})
    assert "was not rendered" in Scan().passed_over["app.yaml"]


def test_the_template_is_blamed_for_what_its_values_do_not_set(repository):
    supplier = (
        "apiVersion: bitnami.com/v1alpha1\nkind: SealedSecret\nmetadata:\n  name: {{ .Release.Name }}-users\n"
        "spec:\n  encryptedData:\n    MONGODB_BACKUP_USER: AgB\n"
    )
    write(repository, CLUSTER | NAMED_BY["its release"] | {"logins/values.yaml": {}})
    write(repository, {"logins/templates/secret.yaml": supplier})
    missing = [finding for finding in Scan().findings if finding["code"] == "SecretKeyMissing"]
    assert [finding["file"] for finding in missing] == ["logins/templates/secret.yaml"]
