"""What files that are none of our business cost doctor -f."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig import PRODUCT, Rig, Row, compared
from benchmarks.timing import Run, timed
from tests.support.manifests import as_yaml, cluster_manifest


def _doctor(path: Path) -> Run:
    return timed(*PRODUCT, "doctor", "-R", "-f", str(path))


def _unrelated(number: int) -> dict[str, object]:
    kind, version = (("Deployment", "apps/v1"), ("ConfigMap", "v1"), ("Secret", "v1"), ("Service", "v1"))[number % 4]
    labels = {f"label-{label}": f"value-{label}" for label in range(30)}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": f"app-{number}", "labels": labels}}


def _seconds_for(count: int) -> float:
    with TemporaryDirectory() as directory:
        Path(directory, "cluster.yaml").write_text(as_yaml(cluster_manifest()))
        for number in range(count):
            (app := Path(directory, f"app-{number // 20}")).mkdir(exist_ok=True)
            (app / f"{number}.yaml").write_text(as_yaml(_unrelated(number)))
        return _doctor(Path(directory)).seconds


def measure(_rig: Rig) -> Iterator[Row]:
    few, many = _seconds_for(10_000), _seconds_for(40_000)
    yield Row("`doctor -R -f`, 10,000 unrelated manifests", f"{few:.1f} s")
    yield compared("`doctor -R -f`, 40,000 unrelated manifests", many * 1000, "10,000", few * 1000)
    with TemporaryDirectory() as directory:
        file = Path(directory, "list.yaml")
        file.write_text(as_yaml(cluster_manifest()) + "---\n" + "- a\n" * 1_000_000)
        megabytes = _doctor(file).megabytes
    title = "Peak memory of `doctor -f`, with a flat YAML list of 4 MB"
    yield Row(title, f"{megabytes:.0f} MB")
