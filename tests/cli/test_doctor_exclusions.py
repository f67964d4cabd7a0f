"""What a deployer is told to exclude is named and not judged, and what is applied in another way still is."""

import pytest
import yaml

from tests.cli.test_doctor_deployers import FAULTY_FOLDER, application_set
from tests.cli.test_doctor_rendering import CLUSTER, NO_PMM_KEY, SOUND, VALUES, application, flux, release, remote
from tests.support.manifests import cluster_manifest, secret_manifest
from tests.support.repository import Scan, kustomization, write
from tests.support.samples import PMM2, users

RETIRED = cluster_manifest(PMM2, "retired")


def every_directory(pattern, *, but):
    return application_set({"git": {"directories": [{"path": pattern}, {"path": but, "exclude": True}]}}, BY_PATH)


def excluding(pattern, path="db"):
    return application({"path": path, "directory": {"recurse": True, "exclude": pattern}}, name="root")


BY_PATH = {"path": "{{path}}"}
LEFT_OUT = {
    "by Argo CD's exclude": {"app.yaml": excluding("old/*")},
    "by Argo CD's mark": {
        "app.yaml": excluding(""),
        "db/old/db.yaml": "# +argocd:skip-file-rendering\n" + yaml.safe_dump(RETIRED),
    },
    "by .sourceignore": {"flux.yaml": flux("db", "./db", targetNamespace="db"), ".sourceignore": "old/\n"},
    "a HelmRelease": {
        "flux.yaml": flux("db", "./db", targetNamespace="db"),
        ".sourceignore": "old/\n",
        "db/old/db.yaml": release(values=PMM2),
    },
    "an Application with its values": {
        "app.yaml": excluding("old/*"),
        "db/old/db.yaml": application(remote(valueFiles=["$git/db/old/values.txt"]), {"ref": "git"}, name="retired"),
        "db/old/values.txt": PMM2,
    },
    "by a generator": {"set.yaml": every_directory("db/*", but="db/old")},
    "a kustomization, by a generator": {
        "set.yaml": every_directory("db/*", but="db/old"),
        "db/old/kustomization.yaml": kustomization("db.yaml"),
    },
}


@pytest.mark.parametrize("case", LEFT_OUT)
def test_a_cluster_that_its_deployer_excludes_is_named_and_not_judged(repository, case):
    write(repository, {"db/new/db.yaml": [CLUSTER, SOUND], "db/old/db.yaml": RETIRED} | LEFT_OUT[case])
    scan = Scan("--complete")
    assert scan.verdicts == [("db/mdb",)]
    assert scan.notes == ["Not checked, since what deploys its directory excludes it: db/old/db.yaml."]


FAULTY_RELEASE = application(remote(valuesObject=VALUES | PMM2))
APPLIED_IN_ANOTHER_WAY = {
    "by an Application of its own": FAULTY_FOLDER
    | {"set.yaml": every_directory("apps/*", but="apps/db"), "app.yaml": application({"path": "apps/db"})},
    "beside the set that excludes its own directory": {
        "argo/set.yaml": every_directory("*", but="argo"),
        "argo/db.yaml": FAULTY_RELEASE,
    },
    "in the file of a root that excludes itself": {"argo/root.yaml": [excluding("root.yaml", "argo"), FAULTY_RELEASE]},
    "by a root in an excluded directory": FAULTY_FOLDER
    | {
        "set.yaml": every_directory("boot*", but="bootstrap"),
        "bootstrap/kustomization.yaml": kustomization("root.yaml"),
        "bootstrap/root.yaml": application({"path": "apps/db"}),
    },
}


@pytest.mark.parametrize("case", APPLIED_IN_ANOTHER_WAY)
def test_an_excluded_cluster_that_is_applied_in_another_way_is_judged(repository, chart, case):
    write(repository, APPLIED_IN_ANOTHER_WAY[case])
    scan = Scan(chart, "--complete")
    assert (scan.verdicts, scan.notes) == ([("db/mdb", NO_PMM_KEY)], [])


RETIRED_KUSTOMIZATION = {
    "set.yaml": every_directory("db/*", but="db/old"),
    "db/new/db.yaml": [CLUSTER, SOUND],
    "db/old/db.yaml": RETIRED,
    "db/old/kustomization.yaml": kustomization("db.yaml"),
}


def test_an_excluded_cluster_that_the_command_line_names_is_judged(repository):
    write(repository, RETIRED_KUSTOMIZATION)
    scan = Scan("-f", "db/old/db.yaml")
    assert [name for name, *_ in scan.verdicts] == ["db/mdb", "default/retired"]
    assert scan.notes == []


def test_an_excluded_kustomization_that_makes_deployers_is_still_rendered(repository):
    making = {"db/old/kustomization.yaml": kustomization("db.yaml", "flux.yaml")}
    write(repository, RETIRED_KUSTOMIZATION | making | {"db/old/flux.yaml": flux("more", "./${FOLDER}")})
    assert [name for name, *_ in Scan().verdicts] == ["db/mdb", "default/retired"]


def test_a_secret_in_an_excluded_directory_is_not_the_clusters(repository):
    broken = secret_manifest("users", users(MONGODB_USER_ADMIN_PASSWORD=b""))
    broken["metadata"]["namespace"] = "db"
    files = {"db/new/db.yaml": CLUSTER, "db/old/users.yaml": broken}
    write(repository, files | {"set.yaml": every_directory("db/*", but="db/old")})
    assert Scan().verdicts == [("db/mdb",)]


def test_a_base_that_an_excluded_overlay_shares_is_not_called_unchecked(repository):
    files = {"base/db.yaml": [CLUSTER, SOUND], "base/kustomization.yaml": kustomization("db.yaml")}
    files |= {f"db/{overlay}/kustomization.yaml": kustomization("../../base") for overlay in ("new", "old")}
    write(repository, files | {"set.yaml": every_directory("db/*", but="db/old")})
    scan = Scan()
    assert (scan.verdicts, scan.notes) == ([("db/mdb",)], [])
