"""What a Helm chart in the repository is made of, and what counts as psmdb-db and its values."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..psmdb.objects import Obj, items, mapping, text
from .files import CHART, REQUIREMENTS, Files, reach, real, walk

PSMDB_DB = "psmdb-db"
VALUES = "values.yaml"
_NAME_OF_THE_CHART = re.compile(rf"{PSMDB_DB}(-[\d.]+\.tgz|:[\d.]+)?")


def names_the_chart(value: str) -> bool:
    return _NAME_OF_THE_CHART.fullmatch(value.removesuffix("/").rpartition("/")[2]) is not None


def is_values(obj: Obj, *, named: bool) -> bool:
    """Other Percona charts share most of its keys, so only a file that the user names is taken on those."""
    if "kind" in obj or "apiVersion" in obj:
        return False
    own = isinstance(obj.get("replsets"), dict | list) or any("MONGODB_" in key for key in mapping(obj, "systemUsers"))
    own |= text(obj, "image", "repository").endswith("percona/percona-server-mongodb") and "crVersion" in obj
    own |= isinstance(obj.get("sharding"), dict) and any(key in obj for key in ("crVersion", "pmm", "unsafeFlags"))
    return own or (named and any(key in obj for key in ("crVersion", "pmm", "sharding", "secrets", "unsafeFlags")))


def describes_a_cluster(values: Obj) -> bool:
    """For the values of a chart that is not at hand, which may be psmdb-db under another name, or depend on it."""
    return is_values(values, named=False) or bool(mapping(values, PSMDB_DB))


def is_chart(directory: Path) -> bool:
    return os.path.isfile(directory / CHART)


def manifests_of(files: Files, chart: Path) -> dict[str, Obj]:
    """Chart.yaml and requirements.yaml, by file name."""
    paths = (path for name in (CHART, REQUIREMENTS) if os.path.isfile(path := chart / name))
    return {path.name: files[path].obj for path in paths if files[path].documents}


def field_of(files: Files, chart: Path, name: str) -> str:
    return text(manifests_of(files, chart), CHART, name)


def _dependencies(files: Files, chart: Path) -> list[Obj]:
    return [entry for manifest in manifests_of(files, chart).values() for entry in items(manifest, "dependencies")]


def values_key(files: Files, chart: Path) -> str:
    """The key under which the chart's values hold psmdb-db's, or ""."""
    ours = (entry for entry in _dependencies(files, chart) if text(entry, "name") == PSMDB_DB)
    return next((text(entry, "alias") or PSMDB_DB for entry in ours), "")


def local_dependency(files: Files, chart: Path, dependency: Obj) -> Path | None:
    repository = text(dependency, "repository")
    if not repository.startswith("file://"):
        return None
    path = real(chart / repository.removeprefix("file://"))
    return path if files.repository_at(chart).has_file(path / CHART) else None


def other_values_files(chart: Path) -> list[Path]:
    """Values files beside the chart's own."""
    beside = (path for path in walk(chart, recursive=False) if path.suffix in (".yaml", ".yml"))
    return [path for path in beside if "values" in path.stem and path.stem != "values"]


def inputs_of(files: Files, chart: Path) -> Iterator[Path]:
    yield from (path for name in (VALUES, REQUIREMENTS) if os.path.isfile(path := chart / name))
    yield from walk(chart / "templates")
    yield from walk(chart / "files")
    vendored = (real(path.parent) for path in chart.glob(f"charts/*/{CHART}"))
    local = (local_dependency(files, chart, entry) for entry in _dependencies(files, chart))
    yield from (other / CHART for other in (*vendored, *local) if other)


def files_of(files: Files, chart: Path) -> set[Path]:
    """With those of the charts that it depends on."""
    return set(reach([chart / CHART], lambda path: inputs_of(files, path.parent) if path.name == CHART else []))
