"""The report on 1,000 clusters, with one broken in each link. The page stays in dist/, to be looked at."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.rig import Rig, Row
from psmdb_reconciler.psmdb.kinds import BACKUP, CLUSTER
from psmdb_reconciler.psmdb.objects import timestamp
from tests.support.browser import CHROMIUM, chromium
from tests.support.buckets import seaweedfs, takes_a_write
from tests.support.estate import BREAKS, RECIPIENT, Life, date_back, days_ago
from tests.support.paths import ROOT
from tests.support.samples import S3, S3_KEYS, TO_S3
from tests.support.world import World, cli

_CLUSTERS, _PER_NAMESPACE, _BACKUPS = 1000, 20, 7
_ROUNDS = 5
_NEXT_FRAME = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"


def _add_namespace(rig: Rig, number: int, clusters: int) -> None:
    """These backups are objects only. No bucket holds them."""
    world = rig.namespace(f"team-{number}", clusters)
    world.put_secret("s3", S3_KEYS)
    for name in (f"mdb{index or ''}" for index in range(clusters)):
        storages = {"main": {"type": "s3", "s3": S3 | {"prefix": f"{world.name}/{name}"}}}
        backup = TO_S3["backup"] | {"storages": storages}
        world.kube.patch(CLUSTER, world.name, name, {"spec": {"backup": backup}})
        date_back(world, f"internal-{name}-users", _BACKUPS + 1)
        for days in range(_BACKUPS):
            status = {"state": "ready", "completed": timestamp(days_ago(days + 0.5))}
            world.create(BACKUP, f"{name}-{days}", {"clusterName": name, "storageName": "main"}, status)


def _add_broken_clusters(rig: Rig) -> None:
    (directory := rig.plane.directory / "s3").mkdir()
    server, url = seaweedfs(directory)
    rig.stack.enter_context(server).wait_until(lambda: takes_a_write(url))
    for link, break_link in BREAKS.items():
        world = World(rig.plane, f"broken-{link.lower().replace(' ', '-')}")
        life = Life(world, rig.operator, rig.mongod, rig.authority, url).live_a_day()
        break_link(life)
        life.functions_ran(seal_to=(RECIPIENT,))


def _in_chromium(path: Path) -> Iterator[Row]:
    opening, filtering = [], []
    with chromium() as browser:
        for _ in range(_ROUNDS):
            page, began = browser.new_page(), time.perf_counter()
            page.goto(path.as_uri())
            page.evaluate(_NEXT_FRAME)
            opened = time.perf_counter()
            page.fill("input", "broken-")
            page.evaluate(_NEXT_FRAME)
            opening.append(opened - began)
            filtering.append(time.perf_counter() - opened)
            assert page.text_content("output") == f"Filtered: {len(BREAKS)} of {_CLUSTERS} are shown."
            page.close()
    yield Row("Chromium loads and draws that page, median", f"{median(opening):.1f} s")
    yield Row("It filters them, median", f"{median(filtering):.1f} s")


def measure(rig: Rig) -> Iterator[Row]:
    assert CHROMIUM, "Chromium is not on the PATH"
    sound = _CLUSTERS - len(BREAKS)
    sizes = [min(_PER_NAMESPACE, sound - made) for made in range(0, sound, _PER_NAMESPACE)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda numbered: _add_namespace(rig, *numbered), enumerate(sizes)))
    functions = rig.run("-A", "--probes=login", "--recheck-seconds=86400")
    rig.await_ready()
    functions.stop()
    _add_broken_clusters(rig)
    path = ROOT / "dist" / "report-1000.html"
    path.parent.mkdir(exist_ok=True)
    began = time.perf_counter()
    result = cli("report", "-A", f"--kubeconfig={rig.plane.kubeconfig}", f"--output-file={path}")
    assert result.exit_code == 0, result.output
    seconds = time.perf_counter() - began
    yield Row(f"`report -A`, {_CLUSTERS:,} clusters with {_BACKUPS} backups each", f"{seconds:.0f} s")
    yield Row("The size of that page", f"{path.stat().st_size / 1e6:.0f} MB")
    yield from _in_chromium(path)
