"""make bench: every measure in one run, as a Markdown table. Arguments choose measures by name."""

import compileall
import os
import sys

from benchmarks import calls, cold_start, fleet, footprint, latency, scanning, wake
from benchmarks.rig import new_rig
from tests.support.paths import ROOT

MEASURES = {
    "latency": latency.against_peers,
    "cold-start": cold_start.measure,
    "calls": calls.measure,
    "footprint": footprint.measure,
    "fleet": fleet.measure,
    "scanning": scanning.measure,
    "wake": wake.measure,
}

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true"}
# As pip does at install; the peers' libraries have their bytecode too.
compileall.compile_dir(ROOT / "functions", quiet=1)
print("| Measure | Result | Beside it | Ratio | Goal | Met |\n|---|---|---|---|---|---|")
for name in sys.argv[1:] or MEASURES:
    with new_rig() as rig:
        for row in MEASURES[name](rig):
            print(f"| {' | '.join(row)} |", flush=True)
