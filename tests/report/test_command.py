"""The report's data, its choice of clusters, its file and its exit codes, on a real API server."""

import json
from datetime import datetime, timedelta

import pytest

from psmdb_reconciler.psmdb.kinds import CLUSTER
from tests.support.estate import date_back
from tests.support.rotation import Fleet
from tests.support.samples import INTERNAL, tls_data


def clusters_in(result):
    return json.loads(result.stdout)["clusters"]


def password_of(cluster, user):
    return next(item for item in cluster["audit"]["items"] if item["name"] == f"system user {user}")


def test_a_proven_rotation_shows_in_the_timeline_and_the_audit_table(world, operator, mongod, authority):
    fleet = Fleet(world, operator, mongod, tls_data(authority=authority))
    fleet.add(asks={"rotate-passwords": "first", "rotate-every": "90d"})
    fleet.start()
    fleet.finish()

    (cluster,) = clusters_in(world.cli("report", "-o", "json", "--login"))

    rotations = [event["outcome"] for event in cluster["timeline"]["events"] if event["kind"] == "rotation"]
    assert rotations == ["succeeded"]
    password, record = password_of(cluster, "userAdmin"), fleet.record()
    assert datetime.fromisoformat(password["provenChangeAt"]) == record.proven_at.replace(microsecond=0)
    written_at = world.secret("mdb-users").write_of(password["key"]).at
    assert datetime.fromisoformat(password["dueAt"]) == written_at + timedelta(days=90)


def test_the_json_has_all_that_doctors_has(world, operator):
    operator.reconcile(world.create_cluster())
    (of_doctor,), (of_report,) = (clusters_in(world.cli(command, "-o", "json")) for command in ("doctor", "report"))
    assert of_report.keys() - of_doctor.keys() == {"needsAPerson", "timeline", "audit"}
    assert of_report["findings"] == of_doctor["findings"]


def test_an_overdue_rotation_needs_a_person_though_no_function_runs(world, operator):
    operator.reconcile(world.create_cluster(asks={"rotate-every": "90d"}))
    world.set_state("ready")
    for days, is_overdue in ((80, False), (100, True)):
        date_back(world, INTERNAL, days)
        assert clusters_in(world.cli("report", "-o", "json"))[0]["needsAPerson"] == is_overdue


def test_a_selector_or_a_name_chooses_clusters_and_none_is_an_error(world, tmp_path):
    world.create_cluster(name="orders", labels={"tier": "prod"})
    world.create_cluster(name="trial")
    for choice, names in (((), ["orders", "trial"]), (("-l", "tier=prod"), ["orders"]), (("trial",), ["trial"])):
        assert [cluster["name"] for cluster in clusters_in(world.cli("report", "-o", "json", *choice))] == names

    result = world.cli("report", "-l", "tier=test", "--output-file", tmp_path / "report.html")

    assert result.exit_code == 2
    assert "tier=test" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_place_that_could_not_be_listed_counts_as_unknown(world, tmp_path):
    world.create_cluster()
    page = tmp_path / "report.html"
    result = world.cli("report", "--context", "sandbox", "--context", "absent", "--output-file", page)
    assert result.exit_code == 2
    assert result.stdout.endswith("other clusters could not be listed.\n")
    assert "<b>1</b> <span>? Unknown" in page.read_text()


def test_it_writes_nothing_to_kubernetes_and_exits_0_for_a_broken_cluster(world, proxy, tmp_path):
    world.create_cluster()
    world.set_state("error", message="it fails")
    result = world.cli("report", "--output-file", tmp_path / "report.html", kubeconfig=proxy.kubeconfig)
    assert result.exit_code == 0
    assert result.stdout.endswith("report.html: 1 cluster, of which 1 needs a person.\n")
    assert proxy.writes == []


@pytest.mark.parametrize("refused", [CLUSTER.plural, "perconaservermongodbrestores"])
def test_a_report_with_a_gap_is_written_and_exits_2(world, proxy, tmp_path, refused):
    world.create_cluster()
    proxy.forbid(f"/{refused}")
    result = world.cli("report", "--output-file", tmp_path / "report.html", kubeconfig=proxy.kubeconfig)
    assert result.exit_code == 2
    assert "? Not checked: " in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("form", ["html", "json"])
def test_it_replaces_an_earlier_report_and_no_other_file(world, tmp_path, form):
    world.create_cluster()
    earlier, other = tmp_path / "report", tmp_path / "report.sh"
    other.write_text("psmdb-reconciler report -A")
    codes = [world.cli("report", "-o", form, "--output-file", path).exit_code for path in (earlier, earlier, other)]
    assert codes == [0, 0, 2]
    assert other.read_text() == "psmdb-reconciler report -A"


@pytest.mark.parametrize("name", ["absent/report.html", "-", "loop", "n" * 300, "/dev/null"], ids=lambda name: name[:9])
def test_a_file_that_cannot_be_written_is_refused_before_any_read(world, proxy, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    result = world.cli("report", "--output-file", name, kubeconfig=proxy.kubeconfig)
    assert result.exit_code == 2
    assert "internal fault" not in result.stderr
    assert proxy.requests == []
