"""From the paths on a command line to environments that can be judged, and an account of what was left out."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..psmdb.cluster import Cluster
from ..psmdb.kinds import CLUSTER, RESTORE, SECRET, Kind
from ..psmdb.objects import dig, is_name, mapping, text
from ..psmdb.references import watched_secrets
from .candidates import ABOUT_A_SECRET, names_any
from .deployments import Deployments, Unchecked
from .documents import BadInput, Document, Place
from .environments import Environment, Objects, environments
from .failures import NotRendered
from .files import File, Files, Scan, label_of, named_path
from .installers import deployments_of
from .limits import PastLimit
from .manifests import KINDS, SECRET_KINDS
from .mentions import mentions_a_cluster
from .rendering import Workshop
from .scratch import Scratch
from .value_sources import Name

_MOST_PASSES = 10
_VARIABLE = re.compile(r"\$[{(A-Za-z_]|\{[{%]|<[%\w]|%[({]|__[A-Z]")
_SECRET_KEY = re.compile(r"[-.\w]{1,253}", re.ASCII)
_MAPPINGS = {
    SECRET: ("data", "stringData"),
    CLUSTER: ("spec", "spec.secrets", "spec.pmm", "spec.tls", "metadata.annotations"),
}
_SPELLINGS = {(kind.group, kind.name.lower()): kind.name for kind in KINDS}


@dataclass
class Reading:
    environments: list[Environment] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    """What may deploy a cluster, and could not be rendered."""
    broken: list[tuple[Place, str]] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    """The reason for each file."""
    notes: list[str] = field(default_factory=list)


def read(paths: Sequence[str], namespace: str, scan: Scan, chart: Path | None, scratch: Path) -> Reading:
    """Raises BadInput for a broken file that is named in `paths`. The caller deletes the directory `scratch`."""
    chart = chart and named_path(chart).resolve()
    files = Files(paths, scan, chart)
    shop = Workshop(files, Scratch(scratch), chart, namespace)
    deployments = Deployments(shop)
    secrets = _follow_until_settled(shop, deployments)
    reading = Reading(unchecked=deployments.unchecked, passed_over=dict(deployments.skipped), notes=list(shop.notes))
    installed = [deployment for release in deployments.documents for deployment in deployments_of(release)]
    sorter = _Sorter(reading, shop, secrets, scan.more_kinds)
    objects = sorter.ours([*deployments.documents, *installed])
    sorter.account_for_files(objects, deployments.followed)
    reading.environments = environments(objects, namespace)
    return reading


def _follow_until_settled(shop: Workshop, deployments: Deployments) -> set[str]:
    """Each pass shows which Secrets and values matter, and so what else to render. Returns the Secrets' names."""
    deployments.follow()
    for _ in range(_MOST_PASSES):
        secrets, sought = _secret_names(deployments.documents), set(shop.sources.sought)
        deployments.follow(secrets | _names_of("Secret", sought), _names_of("ConfigMap", sought))
        shop.sources.learn(sought, deployments.documents, shop.unlisted_files())
        needs_the_same = (secrets, sought) == (_secret_names(deployments.documents), shop.sources.sought)
        if not deployments.forget_outdated() and needs_the_same:
            return secrets
    raise PastLimit(f"the limit of {_MOST_PASSES} passes for values that depend on other values")


def _names_of(wanted_kind: str, sought: set[Name]) -> set[str]:
    return {name for kind, name in sought if kind == wanted_kind}


def _secret_names(documents: Sequence[Document]) -> set[str]:
    clusters = (Cluster(document.obj) for document in documents if document.is_a(CLUSTER.name, CLUSTER.group))
    return {name for cluster in clusters for name in watched_secrets(cluster)}


def _matters(file: File, secrets: set[str]) -> bool:
    """Whether a file that could not be parsed matters. Another tool's template of some other Secret does not."""
    if mentions_a_cluster(file.text):
        return True
    if not ABOUT_A_SECRET.search(file.text):
        return False
    return not _VARIABLE.search(file.text) or names_any(file.text, secrets)


def _reason(file: File) -> str:
    if file.template:
        return "a template"
    if file.fault:
        return file.fault.reason
    return f"line {file.strays[0].line} begins no Kubernetes object" if file.strays else "nothing about a cluster"


def _check_shape(document: Document, kind: Kind) -> None:
    place, obj, name = document.place, document.obj, document.name
    if not is_name(name) and not (kind == SECRET and dig(obj, "metadata", "generateName")):
        raise place.fault(f"the {kind.name} has no valid metadata.name")
    if (namespace := dig(obj, "metadata", "namespace")) and not is_name(namespace):
        raise place.fault(f"the {kind.name} has an invalid metadata.namespace")
    for path in _MAPPINGS[kind]:
        if not isinstance(dig(obj, *path.split(".")), dict | None):
            raise place.fault(f"{path} of {kind.name} {name} is not a mapping")
    if kind == SECRET and not all(_SECRET_KEY.fullmatch(key) for path in _MAPPINGS[kind] for key in mapping(obj, path)):
        # The key is not quoted: a missing space after a colon makes a value part of its key.
        raise place.fault(f"Secret {name} has a key with a character other than A-Z a-z 0-9 - _ .")


class _Sorter:
    """Picks out the objects to judge, and notes in the Reading why any other object or file is left out."""

    def __init__(self, reading: Reading, shop: Workshop, secrets: set[str], more_kinds: Collection[Kind]) -> None:
        self._reading, self._shop, self._secrets = reading, shop, secrets
        self._kinds = {(kind.group, kind.name): kind for kind in (*more_kinds, *KINDS)}
        self._named = {path for path, file in shop.files.found.items() if file.named}

    def ours(self, documents: Sequence[Document]) -> Objects:
        objects = [found for document in documents if (found := self._with_kind(document))]
        return self._without_forgotten(self._without_patches(objects))

    def _with_kind(self, document: Document) -> tuple[Kind, Document] | None:
        place = document.place
        if document.kind == CLUSTER.name and "status" in document.obj and "spec" not in document.obj:
            self._reading.passed_over[place.file] = f"line {place.line}: only a status, as a test expects one"
            return None
        if _VARIABLE.search(document.namespace):
            document = document.in_namespace("")
        if not is_name(document.name) and _VARIABLE.search(document.name):
            if document.kind == CLUSTER.name:
                advice = "Substitute it, and pipe the result into doctor -f -."
                self._leave_unchecked(document, "its name holds a variable whose value is not in the input", advice)
            else:
                self._reading.passed_over[place.file] = f"line {place.line}: a variable in a name"
            return None
        try:
            kind = self._kind_of(document)
            if kind in _MAPPINGS:
                _check_shape(document, kind)
        except BadInput as error:
            if document.via[0] in map(label_of, self._named):
                raise
            if "percona" in document.kind.lower() or document.name.lower() in self._secrets:
                self._reading.broken.append((place, str(error)))
            else:
                self._reading.passed_over[place.file] = f"line {error.line}: {error.reason}"
            return None
        has_a_name = document.name or dig(document.obj, "metadata", "generateName")
        return (kind, document) if kind and has_a_name else None

    def _kind_of(self, document: Document) -> Kind | None:
        api_version, name = text(document.obj, "apiVersion"), document.kind
        group = api_version.rpartition("/")[0]
        kind = self._kinds.get((group, name))
        if (name == CLUSTER.name and kind is None) or (name == SECRET.name and not api_version):
            raise document.place.fault(f"the {name} has a missing or wrong apiVersion")
        # Other kinds are passed over, so a slip in one of ours would hide the object.
        letters = re.sub(r"[^a-z]", "", unicodedata.normalize("NFKC", name).lower())
        if kind is None and (spelling := _SPELLINGS.get((group, letters))):
            raise document.place.fault(f"the kind must be spelled {spelling}")
        return kind

    def _without_patches(self, objects: Objects) -> Objects:
        clusters = [document for kind, document in objects if kind == CLUSTER]
        # The API server would refuse a cluster that lacks one of these.
        required = {"replsets", "image"}
        given: dict[str, set[str]] = defaultdict(set)
        for cluster in clusters:
            given[cluster.name] |= required & cluster.spec.keys()
        patches = [cluster for cluster in clusters if given[cluster.name] - cluster.spec.keys()]
        advice = "Name the kustomization that applies it with -k, or leave it out with --exclude."
        for patch in patches:
            self._leave_unchecked(patch, "it is a patch, and no kustomization in the input applies it", advice)
        return [(kind, document) for kind, document in objects if document not in patches]

    def _without_forgotten(self, objects: Objects) -> Objects:
        """Drops a Secret that the kustomization beside it forgot, unless a cluster there is applied by hand too."""
        unlisted = self._shop.unlisted_files()
        loose = {document: kind for kind, document in objects if document.is_as_written_in(unlisted)}
        by_hand = {document.directory for document, kind in loose.items() if kind == CLUSTER}
        forgotten = set()
        for document, kind in loose.items():
            if kind in SECRET_KINDS and kind != RESTORE and document.directory not in by_hand:
                forgotten.add(document)
                self._reading.passed_over[document.place.file] = "what deploys its directory leaves it out"
        return [(kind, document) for kind, document in objects if document not in forgotten]

    def _leave_unchecked(self, document: Document, cause: str, advice: str) -> None:
        self._reading.unchecked.append(Unchecked(document.place, document.ref, NotRendered(cause, advice=advice)))

    def account_for_files(self, objects: Objects, followed: set[str]) -> None:
        reading = self._reading
        taken = followed | {place.file for _, document in objects for place in document.places}
        taken |= {entry.place.file for entry in reading.unchecked} | {place.file for place, _ in reading.broken}
        for path, file in self._shop.files.found.items():
            if path in self._shop.used or (file.sample and file.label in reading.passed_over):
                continue
            if file.fault and not file.template and _matters(file, self._secrets):
                reading.broken.append((Place(file.label, file.fault.line or 1), str(file.fault)))
            elif (file.strays and file.documents) or file.label not in taken:
                reading.passed_over.setdefault(file.label, _reason(file))
