"""Whatever a pull request holds, doctor answers or refuses. Limits are lowered where reaching them would take long."""

import os
import signal
import sys
import tempfile

import pytest
import yaml

from psmdb_reconciler.inputs import limits
from psmdb_reconciler.inputs.files import Repository
from psmdb_reconciler.inputs.globs import files_matching
from tests.cli.test_doctor_deployers import application_set, each_of
from tests.cli.test_doctor_rendering import CLUSTER, SOUND, application, flux, remote
from tests.support.manifests import as_yaml
from tests.support.repository import STAND_IN_CHART, Scan, write
from tests.support.waiting import eventually
from tests.support.world import cli

HEALTHY = {"db/db.yaml": [CLUSTER, SOUND]}
CHART = {f"shop/{name}": content for name, content in STAND_IN_CHART.items()}
CHART["shop/Chart.yaml"] = {"apiVersion": "v2", "name": "shop", "version": "1.0.0"}


@pytest.fixture(autouse=True)
def nothing_is_left_on_the_disk(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert list(scratch.iterdir()) == []


def nested_aliases(levels):
    return "a0: &a0 []\n" + "".join(f"a{level + 1}: &a{level + 1} [*a{level}]\n" for level in range(levels))


LARGE = {
    "one long line": {"bundle.tf": "psmdb kind: " * 20_000},
    "a long line of templates": {"values.yaml": "psmdb: " + "{{ " * 80_000},
    "blank lines": {
        "db/db.yaml": as_yaml(CLUSTER).replace("spec:", "\n" * 50_000 + "spec:") + "---\n" + as_yaml(SOUND)
    },
    "blank lines in a template": {"db.yaml.j2": "psmdb\n" + "\n" * 50_000},
    "nested aliases": {"other.yaml": nested_aliases(400)},
}


@pytest.mark.parametrize("case", LARGE)
def test_a_large_file_is_no_obstacle(repository, case):
    write(repository, HEALTHY | LARGE[case])
    assert Scan().verdicts == [("default/mdb",)]


def test_aliases_nested_past_the_limit_are_refused_with_their_line(repository):
    write(repository, {"db.yaml": as_yaml(CLUSTER) + nested_aliases(400)})
    result = cli("doctor", "-f", "db.yaml")
    assert result.exit_code == 2
    assert "nested over 100 deep" in result.stderr


def refusal():
    scan = Scan()
    (finding,) = scan.findings
    assert (scan.code, finding["code"]) == (2, "NotRendered")
    return finding["message"]


def test_links_that_lead_back_into_a_chart_are_refused(repository):
    write(repository, CHART)
    os.symlink(".", "shop/a")
    os.symlink(".", "shop/b")
    assert "leads back" in refusal()


@pytest.mark.parametrize("name", ["self.yaml", "shop/self", "shop/templates/self.yaml", "kustomization.yaml"])
def test_a_link_to_itself_is_passed_over(repository, name):
    write(repository, CHART)
    os.symlink(os.path.basename(name), name)
    assert Scan().verdicts == [("default/shop",)]


PAST_A_LIMIT = {
    "printed more than the limit of 16 MiB": ('{{ repeat 17000000 "#" }}', {}),
    "MiB of memory": ('{{ range until 500 }}{{ repeat 1000000 "#" }}{{ end }}', {"MOST_MEMORY": 256 * limits.MIB}),
    "took over the limit": (
        "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}",
        {"MOST_PROGRAM_SECONDS": 1},
    ),
    "it needs more than the limit of 1 MiB of disk": ("#" * (2 * limits.MIB), {"MOST_DISK": limits.MIB}),
    "helm needed more than the limit of 1 MiB of disk": ('{{ repeat 2000000 "#" }}', {"MOST_DISK": limits.MIB}),
    "limit of 3 files": ("", {"MOST_COPIES": 3}),
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_a_rendering_is_ended_at_each_limit(repository, monkeypatch, words):
    template, lowered = PAST_A_LIMIT[words]
    for name, value in lowered.items():
        monkeypatch.setattr(limits, name, value)
    write(repository, CHART | {"shop/templates/more.yaml": template})
    assert words in refusal()


def test_deployers_that_make_each_other_without_end_are_refused(repository):
    looping = yaml.safe_dump(application({"path": "shop"}, name="NAME")).replace("NAME", "{{ .Release.Name }}x")
    write(repository, CHART | {"shop/templates/more.yaml": looping})
    scan = Scan()
    assert scan.code == 2
    assert any("limit of 12 deployers" in finding["message"] for finding in scan.findings)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("MOST_SECONDS", 0, "0 seconds"),
        ("MOST_MEMORY", -limits.MOST_MEMORY, "memory"),
        ("MOST_RENDERINGS", 1, "1 renderings"),
    ],
)
def test_the_whole_check_ends_at_each_limit_and_calls_nothing_healthy(repository, monkeypatch, name, value, words):
    monkeypatch.setattr(limits, name, value)
    monkeypatch.setattr(limits, "_LOOK_EVERY_SECONDS", 0.001)
    write(repository, HEALTHY | {"a.yaml": flux("a", "./db"), "b.yaml": flux("b", "./db", targetNamespace="b")})
    result = cli("doctor", "-Rf.")
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_limit_that_is_reached_in_a_finalizer_still_ends_the_check(monkeypatch):
    class Garbage:
        def __del__(self):
            eventually(lambda: False)

    def check_without_end():
        Garbage()
        eventually(lambda: False)

    monkeypatch.setattr(limits, "MOST_SECONDS", -1)
    with pytest.raises(limits.PastLimit), limits.bounded():
        check_without_end()


def test_another_error_of_a_finalizer_is_still_reported(monkeypatch):
    class Garbage:
        def __del__(self):
            raise ValueError

    reported = []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    with limits.bounded():
        Garbage()
    assert [dropped.exc_type for dropped in reported] == [ValueError]
    assert sys.unraisablehook == reported.append


def test_no_limit_can_interrupt_the_making_of_the_directory_that_holds_copies(repository, monkeypatch):
    handlers, make = [], tempfile.mkdtemp

    def noting_the_handler(*arguments, **options):
        handlers.append(signal.getsignal(signal.SIGALRM))
        return make(*arguments, **options)

    monkeypatch.setattr(tempfile, "mkdtemp", noting_the_handler)
    write(repository, HEALTHY)
    assert Scan().verdicts == [("default/mdb",)]
    assert handlers == [signal.getsignal(signal.SIGALRM)]


def test_json_that_is_nested_past_the_limit_is_refused(repository):
    write(repository, {"db.json": '{"a":' * 102 + "1" + "}" * 102})
    result = cli("doctor", "-f", "db.json")
    assert result.exit_code == 2
    assert "nested over 100 deep" in result.stderr


def test_a_set_with_too_many_applications_is_refused(repository, monkeypatch):
    monkeypatch.setattr(limits, "MOST_RENDERINGS", 2)
    write(repository, {"set.yaml": application_set(each_of({"n": "a"}, {"n": "b"}, {"n": "c"}), remote())})
    assert "limit of 2 Applications" in refusal()


def test_a_pattern_lists_no_file_outside_the_repository(tmp_path):
    write(tmp_path, {"outside/values.yaml": "", "top/inside/values.yaml": ""})
    top = tmp_path / "top"
    assert files_matching(Repository(top), top, "inside/*.yaml") == [top / "inside/values.yaml"]
    assert files_matching(Repository(top), top, "../outside/*.yaml") == []
