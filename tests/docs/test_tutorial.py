"""Follows docs/tutorial.md: runs its commands as they are printed, and compares their output with what it shows."""

import os
import re
import shlex
import signal
import subprocess
import sysconfig
import tomllib
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from psmdb_reconciler.clients.kube import Kube
from psmdb_reconciler.model.errors import Forbidden
from psmdb_reconciler.psmdb.kinds import SECRET
from psmdb_reconciler.psmdb.objects import OPERATOR
from psmdb_reconciler.psmdb.secret import Secret, encode
from psmdb_reconciler.psmdb.users import logins_in, random_users
from psmdb_reconciler.sandbox.operator import OPERATOR_NAMESPACE
from psmdb_reconciler.sandbox.processes import KUBECTL, MONGODB, cache_directory, program
from tests.support.paths import ROOT
from tests.support.waiting import eventually


class Step(NamedTuple):
    commands: str
    shown: str


PAGE = (ROOT / "docs" / "tutorial.md").read_text()
BLOCKS = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", PAGE, re.DOTALL)
INSTALL, START, *STEPS = map(Step._make, BLOCKS)


def comparable(output):
    """Where lines wrap depends on the terminal, and the age of a proof on the machine."""
    return re.sub(r"\d+ seconds? ago", "N seconds ago", " ".join(output.split()))


def shows(shown, printed):
    pieces = (re.escape(piece.strip()) for piece in comparable(shown).split("..."))
    return re.fullmatch(".*".join(pieces), comparable(printed)) is not None


@pytest.mark.parametrize(
    ("shown", "printed", "matches"),
    [
        ("a\n...\nd", "a b\nc d\n", True),
        ("proven 0 seconds ago", "proven 1 second ago", True),
        ("a\n...\nd", "a b c", False),
        ("b ...", "a b c", False),
        ("... b ... a ...", "a b", False),
    ],
)
def test_only_dots_spacing_and_times_may_differ(shown, printed, matches):
    assert shows(shown, printed) == matches


def test_no_block_of_the_page_is_passed_over():
    assert PAGE.count("```") == 2 * sum(1 + bool(shown) for _, shown in BLOCKS)


def test_the_extra_that_the_page_installs_has_what_the_sandbox_imports():
    """The installation is the one step that is not run, since it needs a package index."""
    (extra,) = re.findall(r"pip install .*'\.\[(\w+)\]'", INSTALL.commands)
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][extra]
    assert {re.match(r"[-\w]+", requirement)[0] for requirement in requirements} >= {"py-rattler", "websockets"}


class Reader:
    """Someone with a clone in which the installation is done, an empty home, and no setting of ours."""

    def __init__(self, directory):
        self.clone, self.home, self.temporary = (directory / name for name in ("a clone", "home", "tmp"))
        for made in (self.clone / ".venv", self.home, self.temporary):
            made.mkdir(parents=True)
        (self.clone / ".venv" / "bin").symlink_to(sysconfig.get_path("scripts"))
        (self.clone / "examples").symlink_to(ROOT / "examples")
        self.env = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "KUBEBUILDER_"))}
        self.env |= {"PATH": os.defpath, "HOME": str(self.home), "TMPDIR": str(self.temporary)}
        self.env["XDG_CACHE_HOME"] = str(cache_directory().parent)
        self.log = directory / "first-terminal.log"

    def start(self, command):
        with self.log.open("w") as log:
            options = {"cwd": self.clone, "env": self.env, "stdout": log, "stderr": log}
            # A test run in the background ignores SIGINT, and its children would inherit that.
            return subprocess.Popen(["env", "--default-signal=INT", *shlex.split(command)], **options)

    def run(self, pasted_line, commands):
        """In the second terminal, which opens in the home directory. Each question is answered with y."""
        command = ["bash", "-e", "-o", "pipefail", "-c", f"{pasted_line}\n{commands}"]
        streams = {"input": "y\n", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.run(command, cwd=self.home, env=self.env, text=True, timeout=180, **streams)


def gate_is_in_force(sandbox_directory):
    operator = Kube.from_kubeconfig(str(sandbox_directory / f"{OPERATOR_NAMESPACE}.{OPERATOR}.kubeconfig"))
    try:
        operator.create(SECRET, "db", {"metadata": {"name": "probe"}, "data": encode(random_users())}, dry_run=True)
    except Forbidden:
        return True
    return False


def follow(reader, pasted_line, sandbox_directory):
    for commands, shown in STEPS:
        result = reader.run(pasted_line, commands)
        assert shows(shown or "...", result.stdout), f"{commands}\n{result.stdout}"
        doctor_found_an_error = re.search(r"^  error \w+", shown, re.MULTILINE) is not None
        assert result.returncode == int(doctor_found_an_error), f"{commands}\n{result.stdout}"
        if "wait-for-users=true" in commands:
            # Here the page tells its reader to give the policy a second.
            eventually(lambda: gate_is_in_force(sandbox_directory))


def logins(kube, secret_name):
    return logins_in(Secret.from_api(kube.get(SECRET, "db", secret_name)).data)


def test_the_page_from_start_to_end(tmp_path):
    # The page shows a start that has nothing left to download, and the reader below has no way to conda-forge.
    program("etcd")
    program("kubectl", KUBECTL)
    program("mongod", MONGODB)
    reader = Reader(tmp_path)
    with reader.start(START.commands) as sandbox:
        try:
            eventually(lambda: sandbox.poll() is not None or "Ctrl-C" in reader.log.read_text())
            assert shows(START.shown, reader.log.read_text()), reader.log.read_text()
            pasted_line = re.search(r"^source .*", reader.log.read_text(), re.MULTILINE)[0]
            sandbox_directory = Path(shlex.split(pasted_line)[1]).parent
            follow(reader, pasted_line, sandbox_directory)

            kube = Kube.from_kubeconfig(str(sandbox_directory / "admin.kubeconfig"))
            delivered = logins(kube, "orders-users")
            assert delivered["MONGODB_BACKUP_PASSWORD"] == b"tutorial-only-backup"
            assert logins(kube, "internal-orders-users") == delivered
            report = (reader.clone / "report.html").read_text()
            assert "mdb" in report
            assert "orders" in report
            assert "tutorial-only" not in report
            children = psutil.Process(sandbox.pid).children(recursive=True)
            assert [child.name() for child in children].count("mongod") == 2
        finally:
            sandbox.send_signal(signal.SIGINT)
    assert sandbox.returncode == 0
    assert "Traceback" not in reader.log.read_text()
    assert not [child for child in children if child.is_running()]
    assert not list(reader.temporary.iterdir())
    assert not list(reader.home.iterdir())
    assert {path.name for path in reader.clone.iterdir()} == {".venv", "examples", "report.html"}
