"""A path in another Git repository is not the same path in this one."""

import pytest

from tests.cli.test_doctor_rendering import CLUSTER, NO_PMM_KEY, SOUND, VALUES, application, flux, remote
from tests.support.repository import Scan, manifest, write
from tests.support.samples import PMM2

OURS, THEIRS = "http://127.0.0.1:1/platform/fleet.git", "http://127.0.0.1:1/shop/config.git"
OURS_BY_SSH = "git@127.0.0.1:platform/Fleet"
ROOT = {"argo/root.yaml": application({"repoURL": OURS, "path": "argo"}, name="root")}


def git_repository(name, url):
    return manifest("source.toolkit.fluxcd.io/v1", "GitRepository", name, spec={"url": url})


def tenant(url):
    theirs = flux("tenant", "./apps", targetNamespace="tenant")
    theirs["spec"]["sourceRef"]["name"] = "tenant"
    return {
        "home/sync.yaml": [git_repository("flux-system", OURS), flux("flux-system", "./home")],
        "home/tenant.yaml": theirs,
        "home/source.yaml": git_repository("tenant", url),
        "apps/db.yaml": [CLUSTER, SOUND],
    }


@pytest.mark.parametrize(("url", "clusters"), [(THEIRS, ["db/mdb"]), (OURS_BY_SSH, ["db/mdb", "tenant/mdb"])])
def test_a_tenants_path_is_read_here_only_if_its_source_is_this_repository(repository, url, clusters):
    write(repository, tenant(url) | {"home/apps.yaml": flux("apps", "./apps", targetNamespace="db")})
    assert [name for name, *_ in Scan().verdicts] == clusters


def test_a_directory_that_only_another_address_deploys_is_taken_since_repositories_are_renamed(repository):
    write(repository, tenant(THEIRS))
    assert Scan().verdicts == [("tenant/mdb",)]


def test_an_application_of_another_repository_makes_no_second_cluster(repository):
    ours, theirs = (application({"repoURL": url, "path": "apps"}, name=url[-8:-4]) for url in (OURS, THEIRS))
    theirs["spec"]["destination"]["namespace"] = "tenant"
    write(repository, ROOT | {"argo/apps.yaml": [ours, theirs], "apps/db.yaml": [CLUSTER, SOUND]})
    assert Scan().verdicts == [("db/mdb",)]


def with_values_from(url, **helm):
    chart = remote(valuesObject=VALUES, valueFiles=["$git/settings.txt"], **helm)
    return {"argo/db.yaml": application(chart, {"repoURL": url, "ref": "git"}), "settings.txt": PMM2}


@pytest.mark.parametrize("may_be_missing", [False, True])
def test_values_of_another_repository_are_not_taken_from_this_one(repository, chart, may_be_missing):
    write(repository, ROOT | with_values_from(THEIRS, ignoreMissingValueFiles=may_be_missing))
    assert [finding["code"] for finding in Scan(chart).findings] == ["NotRendered"]
    write(repository, with_values_from(OURS_BY_SSH))
    assert Scan(chart, "--complete").verdicts == [("db/mdb", NO_PMM_KEY)]


def test_the_checkouts_name_shows_the_own_address_only_if_a_deployer_uses_it(repository, chart):
    write(repository, with_values_from(THEIRS))
    assert Scan(chart, "--complete").verdicts == [("db/mdb", NO_PMM_KEY)]
    write(repository, {"web.yaml": application({"repoURL": f"git@127.0.0.1:a/{repository.name}"}, name="web")})
    assert [finding["code"] for finding in Scan(chart).findings] == ["NotRendered"]


UNCERTAIN_SOURCES = {
    "a variable": tenant("http://127.0.0.1:1/${REPOSITORY}"),
    "two of one name": tenant(OURS) | {"more/source.yaml": git_repository("tenant", THEIRS)},
}


@pytest.mark.parametrize("case", UNCERTAIN_SOURCES)
def test_a_source_whose_address_is_uncertain_is_taken_for_this_repository(repository, case):
    write(repository, UNCERTAIN_SOURCES[case] | {"home/apps.yaml": flux("apps", "./apps", targetNamespace="db")})
    assert Scan().verdicts == [("db/mdb",), ("tenant/mdb",)]
