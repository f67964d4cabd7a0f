import re

import pytest

from psmdb_reconciler.model.findings import Code
from tests.support.chart import CHART, helm
from tests.support.paths import ROOT
from tests.support.samples import PMM2, helm_users
from tests.support.world import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_finding_code_has_one_entry():
    entries = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "findings.md").read_text(), re.MULTILINE)
    assert sorted(entries) == sorted(code.name for code in Code)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])


def test_the_probe_on_the_gates_page_is_refused_by_the_gate(gated):
    probe = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "gate.md").read_text(), re.DOTALL)[-1]
    assert "psmdb-reconciler-gate" in gated.shell(probe.replace("-n db", f"-n {gated.name}")).stderr


def test_the_readme_shows_what_doctor_prints(new_world, operator):
    world = new_world()
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2))
    shown = PAGES[0].read_text().partition("$ psmdb-reconciler doctor -n db --no-login\n")[2].partition("  ...\n")[0]
    assert "BROKEN" in shown
    printed = cli("doctor", "-n", world.name, "--no-login", env={"KUBECONFIG": str(world.plane.kubeconfig)}).output
    assert printed.replace("sandbox: ", "prod: ").replace(world.name, "db")[: len(shown)] == shown


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name.startswith("install-")], ids=lambda page: page.name
)
def test_an_install_page_puts_the_operator_first_and_its_values_render(page):
    assert re.search(r"operator\b[^.]*\bfirst|operator's CRDs", page.read_text())
    flags = re.findall(r"(--set(?:-string)?) '?([^\s'`]+)", page.read_text())
    for flag in flags:
        result = helm("template", CHART, *flag, "--set=eventbridge.bus=bus")
        assert result.returncode == 0, result.stderr
    assert flags


def test_the_security_page_says_that_knative_receives_whole_secrets():
    assert "ApiServerSource receives whole Secrets" in (ROOT / "docs" / "security.md").read_text()
