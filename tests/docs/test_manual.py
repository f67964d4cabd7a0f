"""The manual as a whole: its links, its index and its length."""

import re
import subprocess

import pytest

from tests.support.paths import ROOT

README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"({page.relative_to(ROOT)})" not in README.read_text()] == []


def test_every_page_that_a_message_or_a_comment_names_exists():
    search = ["git", "grep", "-ohE", r"docs/[-a-z/]+\.md", "--", "functions", "infra", "serverless.yml", ".github"]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_all_that_a_newcomer_reads_stays_under_15000_words():
    read = [page for page in PAGES if page.parent.name not in ("reference", "contributing")]
    assert sum(len(page.read_text().split()) for page in read) < 15_000


@pytest.mark.parametrize("name", ["deployment", "knative", "aws"])
def test_an_install_page_puts_the_operator_first(name):
    assert re.search(r"operator\b[^.]*\bfirst|operator's CRDs", (DOCS / "install" / f"{name}.md").read_text())


def test_the_security_page_says_that_knative_receives_whole_secrets():
    assert "ApiServerSource receives whole Secrets" in (DOCS / "reference" / "security.md").read_text()
