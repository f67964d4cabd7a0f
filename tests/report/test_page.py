"""The page in Chromium, written from a real API server, mongod and bucket."""

import base64
import json
import re

import pytest

from psmdb_reconciler.model.findings import Link
from psmdb_reconciler.psmdb.kinds import BACKUP
from tests.support.estate import BREAKS, SHOP
from tests.support.samples import users
from tests.support.world import cli

STYLE_OF = "(element, name) => getComputedStyle(element)[name]"
# The contrast of each text with the nearest plain background, as WCAG defines it.
LEAST_CONTRAST = """() => {
  const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const channels = (colour) => {
    canvas.clearRect(0, 0, 1, 1); canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1);
    return canvas.getImageData(0, 0, 1, 1).data;
  };
  const linear = (value) => (value /= 255) <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
  const light = ([red, green, blue]) => 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05;
  const behind = (element) => {
    const own = channels(getComputedStyle(element).backgroundColor);
    return own[3] ? own : behind(element.parentElement);
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  return Math.min(...[...document.body.querySelectorAll(":not(script, title)")].filter(hasText).map((element) => {
    const style = getComputedStyle(element);
    const pair = [light(channels(element.closest("svg") ? style.fill : style.color)), light(behind(element))];
    return Math.max(...pair) / Math.min(...pair);
  }));
}"""


def write_page(path, *worlds, flags=("--login",), kubeconfig=None):
    scope = [word for world in worlds for word in ("-n", world.name)]
    result = cli(
        "report", *scope, *flags, "--kubeconfig", kubeconfig or worlds[0].plane.kubeconfig, "--output-file", path
    )
    assert path.exists(), result.output
    return path


def article_of(page, world):
    return page.locator("article", has=page.locator("h2", has_text=f"{world.name}/mdb"))


def box(article, link):
    return article.locator(".way li", has=article.page.locator(f"b:text-is('{link}')"))


def test_three_clusters(new_life, open_page, tmp_path):
    """One test looks at one page in every way, since making the clusters takes longer than looking."""
    healthy, unproven, broken = new_life().live_a_month(), new_life().live_a_day(), new_life().live_a_day()
    unproven.world.set_state("initializing")
    BREAKS[Link.MONGODB](broken)
    path = write_page(tmp_path / "report.html", healthy.world, unproven.world, broken.world)
    worst_first = [f"{life.world.name}/mdb" for life in (broken, unproven, healthy)]

    without_scripts = open_page(path, java_script_enabled=False)
    assert without_scripts.locator(".fleet tbody th").all_text_contents() == worst_first
    assert without_scripts.locator(".fleet").first.locator("tbody th").all_text_contents() == worst_first[:1]
    assert without_scripts.locator("form").is_hidden()
    assert "MongoDB (rs0) rejects" in without_scripts.locator(".fleet").first.inner_text()

    page = open_page(path)
    assert page.requests == [path.as_uri()]
    assert page.complaints == []
    _shows_which_backup_needs_which_passwords(article_of(page, healthy.world))
    _tells_unchecked_from_passed_without_colour(article_of(page, healthy.world))
    _filters(page, worst_first)

    dark, phone = open_page(path, color_scheme="dark"), open_page(path, width=360)
    assert dark.locator("body").evaluate(STYLE_OF, "color") != page.locator("body").evaluate(STYLE_OF, "color")
    assert min(page.evaluate(LEAST_CONTRAST), dark.evaluate(LEAST_CONTRAST)) >= 4.5
    assert _widest_overflow(phone) == 0

    dark.emulate_media(media="print")
    assert dark.locator("body").evaluate(STYLE_OF, "color") == page.locator("body").evaluate(STYLE_OF, "color")
    assert dark.locator(".events li").last.is_visible()
    assert len(re.findall(rb"/Type /Page\b", dark.pdf())) > len(worst_first)

    values = [value for life in (healthy, broken) for data in life.world.secrets().values() for value in data.values()]
    assert _leaked(values, path.read_text()) == []


def _shows_which_backup_needs_which_passwords(article):
    rows = article.locator("table", has_text="Which backup needs").locator("tbody tr")
    cells = [[cell.strip() for cell in row.locator("th, td").all_text_contents()] for row in rows.all()]
    assert [(name, backups) for name, _, backups, _ in cells] == [
        ("● gen. 3", "daily-1, daily-4"),
        ("● gen. 2", "daily-10, daily-13, daily-16"),
        ("● gen. 1", "daily-22, daily-25, daily-28"),
    ]
    for number, name in ((1, "daily-25"), (2, "daily-13"), (3, "daily-4")):
        band = article.locator("svg svg", has_text=f"gen. {number}").locator(".band")
        dot = article.locator(".dot", has_text=f"●{name} ")
        assert dot.evaluate(STYLE_OF, "fill") == band.evaluate(STYLE_OF, "fill")
        around, inside = band.bounding_box(), dot.bounding_box()
        assert around["x"] < inside["x"] < around["x"] + around["width"]
    assert len({band.evaluate(STYLE_OF, "fill") for band in article.locator(".band").all()}) == 3
    assert article.locator(".dot", has_text="✕manual").count() == 1
    assert article.locator(".dot", has_text="restore of daily-16").count() == 1
    assert article.locator(".window").count() == 3


def _tells_unchecked_from_passed_without_colour(article):
    passed, unchecked = box(article, "MongoDB"), box(article, "operator")
    assert re.search(r"✓ ok.*Proven \d+ seconds? ago", passed.text_content(), re.DOTALL)
    assert re.search(r"\? not checked.*No proof", unchecked.text_content(), re.DOTALL)
    assert [link.evaluate(STYLE_OF, "borderTopStyle") for link in (passed, unchecked)] == ["solid", "dashed"]


def _filters(page, names):
    def shown():
        assert page.locator("article:visible").count() == page.locator(".fleet tbody tr:visible").count()
        return page.locator(".fleet tbody th:visible").all_text_contents()

    page.fill("input", "loginrejected")
    assert shown() == names[:1]
    assert "1 of 3" in page.locator("output").text_content()
    page.fill("input", "")
    page.select_option("select", "Ready")
    assert shown() == names[2:]
    page.select_option("select", "")
    assert shown() == names


def _widest_overflow(page):
    """A cluster clips what is wider than it, so the page's own width would not show that."""
    for article in page.locator("article").all():
        article.evaluate("element => element.style.contentVisibility = 'visible'")
    return page.evaluate(
        "Math.max(...[document.documentElement, ...document.querySelectorAll('article')]"
        ".map((element) => element.scrollWidth - element.clientWidth))"
    )


def _leaked(values, text):
    parts = (value.splitlines()[2] if value.startswith(b"-----") else value for value in values if len(value) > 10)
    forms = (form for part in parts for form in (part.decode(), base64.b64encode(part).decode(), part.hex()))
    return [form for form in forms if form in text]


def test_each_link_is_seen_broken_and_its_cluster_needs_a_person(new_life, open_page, tmp_path):
    lives = {link: new_life().live_a_day() for link in Link}
    for link, life in lives.items():
        BREAKS[link](life)
    page = open_page(write_page(tmp_path / "report.html", *(life.world for life in lives.values())))

    assert page.locator(".fleet").count() == 1
    assert page.locator(".gap").count() == 0
    # Neither a missing kit nor this absent Secret stops the database.
    expected = dict.fromkeys(Link, "✕ broken") | {Link.KIT: "? not checked", Link.OTHER_SECRETS: "… waiting"}
    shown = {link: box(article_of(page, life.world), link).locator("em").text_content() for link, life in lives.items()}
    assert shown == expected
    assert article_of(page, lives[Link.BUCKET].world).locator(".dot", has_text="✕daily").count() == 1
    assert "✕ absent" in article_of(page, lives[Link.KEY].world).text_content()
    assert "✕ expired 35 days ago" in article_of(page, lives[Link.TLS].world).text_content()


def test_a_tenants_text_stays_text(world, operator, open_page, tmp_path):
    markup = "\"'></title></svg></script><img src=x onerror=alert(1)>{{ 7 * 191 }}\u202e" + "w" * 300
    asks = {"ignore": f"GeneratedByOperator={markup}", "rotate-every": "90d"}
    operator.reconcile(world.create_cluster({"users": [SHOP | {"name": markup}]}, asks))
    world.create(BACKUP, "nightly", {"clusterName": "mdb", "storageName": markup}, {"state": markup})
    kubeconfig = json.loads(world.plane.kubeconfig.read_text())
    kubeconfig["current-context"] = kubeconfig["contexts"][0]["name"] = markup
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    path = write_page(tmp_path / "report.html", world, flags=(), kubeconfig=tmp_path / "kubeconfig")

    page = open_page(path, width=360)

    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 1
    assert page.complaints == []
    for place in ("header p", ".finding:has-text('ignored')", ".dot title", "tbody th:has-text('custom user')"):
        assert markup.replace("\u202e", "?") in page.locator(place).first.text_content()
    assert _widest_overflow(page) == 0


def test_the_browser_would_refuse_a_load_or_a_script_that_got_into_the_page(world, open_page, tmp_path):
    world.create_cluster()
    path = write_page(tmp_path / "report.html", world, flags=())
    intruders = "<script>document.title = 'run'</script><img src='http://127.0.0.1:1/'>"
    path.write_text(path.read_text().replace("</main>", intruders))

    page = open_page(path)

    assert page.title() != "run"
    assert len([complaint for complaint in page.complaints if "Content Security Policy" in complaint]) == 2


@pytest.mark.parametrize("refused", ["perconaservermongodbbackups", "/secrets"])
def test_what_was_not_read_is_said_in_its_place(world, operator, proxy, open_page, tmp_path, refused):
    world.put_secret("percona-server-mongodb-users", users())
    operator.reconcile(world.create_cluster())
    proxy.forbid(refused)

    page = open_page(write_page(tmp_path / "report.html", world, flags=(), kubeconfig=proxy.kubeconfig))

    assert "? not all was read" in page.locator(".fleet").text_content()
    assert "403" in page.locator(".gap").first.text_content()
    assert page.locator("svg .remark", has_text="? not checked").count() > 1
    assert "absent" not in page.locator("article table").all_text_contents()
