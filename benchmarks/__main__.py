"""make bench: every measure in one run, as a Markdown table. Arguments choose measures by name."""

import compileall
import os
import sys

from benchmarks import backups, calls, cold_start, fleet, footprint, latency, report, scanning, soak, wake, writes
from benchmarks.rig import new_rig
from tests.support.paths import ROOT

MEASURES = {
    "latency": latency.against_peers,
    "cold-start": cold_start.measure,
    "calls": calls.measure,
    "writes": writes.measure,
    "footprint": footprint.measure,
    "fleet": fleet.measure,
    "report": report.measure,
    "scanning": scanning.measure,
    "backups": backups.measure,
    "wake": wake.measure,
}
# It takes an hour, so it runs only by name.
BY_NAME = MEASURES | {"soak": soak.measure}

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true"}
# As pip does at install; the peers' libraries have their bytecode too.
compileall.compile_dir(ROOT / "functions", quiet=1)
print("| Measure | Result | Beside it | Ratio |\n|---|---|---|---|")
for name in sys.argv[1:] or MEASURES:
    with new_rig() as rig:
        for row in BY_NAME[name](rig):
            print(f"| {' | '.join(row)} |", flush=True)
