"""What the renderers share: their programs, a scratch directory, and the error that they raise."""

import os
import re
import shlex
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import ClassVar

from ..model.errors import MAX_BYTES
from ..psmdb.objects import Obj, text
from .documents import BadInput, Document
from .files import Files
from .formats import parse

_PATIENCE_SECONDS = 120
# What it takes to start a program, through a version manager too, and for git to fetch a remote base.
# Before version 5, kustomize fills a key that has no value in an env file from its environment.
_INHERITED = re.compile(
    r"PATH|HOME|USER|TMPDIR|(XDG|ASDF|MISE|AQUA)_\w+|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)"
    r"|SSH_AUTH_SOCK|GIT_(SSH|SSL|CONFIG|ASKPASS|EXEC_PATH)\w*"
)


class NotRendered(Exception):
    """The message never quotes a program's output, which may hold a value."""

    def __init__(self, cause: str, *command: str, advice: str = "") -> None:
        super().__init__(cause)
        self.command = f"{shlex.join(command)} | psmdb-reconciler doctor -f -" if command else ""
        self.advice = advice


class Failed(Exception):
    """`stderr` may hold a value, so it is searched and never shown whole."""

    def __init__(self, cause: str, stderr: str = "") -> None:
        super().__init__(cause)
        self.stderr = stderr


@dataclass
class Workshop:
    files: Files
    directory: Path
    chart: Path | None
    """A local psmdb-db chart. If one is given, no chart is fetched."""
    default_namespace: str
    used: set[Path] = field(default_factory=set)
    """Files that a rendering has taken, or tried to."""
    rendered: list[Document] = field(default_factory=list)
    missed: set[str] = field(default_factory=set)
    """The names that a rendering looked for in vain."""
    left_out: set[Path] = field(default_factory=set)
    """Files that lie among what is deployed, and are not."""
    notes: dict[str, None] = field(default_factory=dict)
    fetched: dict[tuple[str, ...], Path | None] = field(default_factory=dict)

    @cached_property
    def helm_template(self) -> list[str]:
        """A chart's schema may refer to any file of this machine. Helm can leave schemas unread from 3.16."""
        flag = "--skip-schema-validation"
        return ["helm", "template", flag] if flag in self.run(["helm", "template", "--help"]) else ["helm", "template"]

    def scratch(self) -> Path:
        return Path(mkdtemp(dir=self.directory))

    def find(self, kind: str, name: str, namespace: str, *, near: Document) -> Document | None:
        """An object that was rendered, or else one as it was written."""
        written = [document for file in self.files.all_read() for document in file.documents]
        for pool in (self.rendered, written):
            named = [document for document in pool if document.obj.get("kind") == kind and document.name == name]
            if namespace:
                named = [document for document in named if document.namespace in (namespace, "")]
            if named:
                return max(reversed(named), key=near.nearness)
        self.missed.add(name)
        return None

    def run(self, command: Sequence[str | Path], *, with_credentials: bool = False) -> str:
        """Only a program that renders nothing may run `with_credentials`, which is our whole environment."""
        if (program := shutil.which(command[0])) is None:
            raise Failed(f"{command[0]} is not installed")
        nothing = self.directory / "nothing"
        nothing.mkdir(exist_ok=True)
        environment = {
            **{name: value for name, value in os.environ.items() if with_credentials or _INHERITED.fullmatch(name)},
            "HELM_PLUGINS": str(nothing),
            "KUBECONFIG": os.devnull,
            "GIT_TERMINAL_PROMPT": "0",
            # A remote base is never another repository of this machine.
            "GIT_ALLOW_PROTOCOL": "https:http:ssh",
        }
        try:
            result = subprocess.run(
                [program, *command[1:]],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE_SECONDS,
                env=environment,
                cwd=nothing,
            )
        except subprocess.TimeoutExpired:
            raise Failed(f"{command[0]} took over {_PATIENCE_SECONDS} seconds") from None
        except (OSError, ValueError):
            raise Failed(f"{command[0]} could not be started with these arguments") from None
        if result.returncode:
            raise Failed(f"{command[0]} failed", result.stderr.decode(errors="replace"))
        if len(result.stdout) > MAX_BYTES:
            raise Failed(f"{command[0]} printed more than the limit of 16 MiB")
        return result.stdout.decode(errors="replace")


def write_copy(path: Path, content: str) -> None:
    path.write_text(content, encoding="utf-8", errors="replace")


def objects_in(output: str) -> list[Obj]:
    try:
        return [obj for _, obj in parse("its output", output) if isinstance(obj, dict)]
    except BadInput as error:
        raise Failed(str(error)) from None


class Deployer(ABC):
    """An object that has a controller deploy more objects."""

    kind: ClassVar[str]
    group: ClassVar[str]

    def __init__(self, shop: Workshop, by: Document) -> None:
        self.shop, self.by, self.spec = shop, by, by.spec

    def find(self, reference: Obj, namespace: str = "") -> Document | None:
        """The object that a reference names, by default in this object's namespace."""
        kind, name = text(reference, "kind"), text(reference, "name")
        return self.shop.find(kind, name, namespace or self.by.namespace, near=self.by)

    @abstractmethod
    def inputs(self) -> Iterator[Path]:
        """The files of this repository that the rendering starts from."""

    def names_a_cluster(self) -> bool:
        """Whether this object deploys a cluster that is in none of its `inputs`."""
        return False

    @abstractmethod
    def render(self) -> list[Document]:
        """Raises NotRendered."""
