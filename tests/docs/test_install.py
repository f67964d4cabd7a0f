"""The install pages' commands work as printed, and the uninstall page names all that the code leaves behind."""

import ast
import re
import shlex
from pathlib import Path

import pytest

from psmdb_reconciler.gate.policy import ALLOW_REMOVAL, NAME, PROTECT_KEYS, Gate, label_for
from psmdb_reconciler.model.buckets import KITS_FOLDER
from psmdb_reconciler.psmdb.kinds import DEPLOYMENT, LEASE, NAMESPACE, POLICY
from psmdb_reconciler.psmdb.objects import PREFIX, name_of
from psmdb_reconciler.rotation.turns import LEASE_NAME
from psmdb_reconciler.sandbox.control_plane import control_plane
from psmdb_reconciler.sandbox.operator import OperatorStandIn
from psmdb_reconciler.suppliers.external_secrets import EXTERNAL_SECRET
from tests.support.chart import CHART, helm
from tests.support.paths import ROOT, UPSTREAM
from tests.support.programs import program
from tests.support.samples import external_secret
from tests.support.waiting import eventually
from tests.support.world import World

RELEASE = "psmdb-reconciler"
INSTALL = ROOT / "docs" / "install"
SOURCE = ROOT / "functions" / "psmdb_reconciler"
# The code builds these from a cluster's name too, but creates no object under them. A * is any variable part.
NOT_CREATED = {
    "the operator's objects": {
        "*-ca-cert",
        "*-custom-user-secret",
        "*-databaseadmin",
        "*-conn-str",
        "*-mongodb-keyfile",
        "*-mongos",
        "*-mongos-*",
        "*-psmdb-issuer",
        "*-search",
    },
    "Percona's chart": {"*-secrets"},
    "names that advice suggests": {"*-pbm-tls", "*-users"},
    "a prefix that is tested for": {"*-reconciler-"},
    "annotations of the operator's": {"*-hash", "*-*-hash"},
    "a rehearsal's copy, which goes with the rehearsal": {"*-source"},
}


def page(name):
    return (INSTALL / f"{name}.md").read_text()


def block(name, holding):
    """The one code block of the page that has this text."""
    (found,) = (code for code in re.findall(r"```\w+\n(.*?)```", page(name), re.DOTALL) if holding in code)
    return found


def notes_of_installing(name, *more):
    command = block(name, "helm install").replace("\\\n", "").splitlines()[0]
    arguments = [CHART if word == "infra/chart" else word for word in shlex.split(command)[1:]]
    result = helm(*arguments, *more, "--dry-run=client")
    assert result.returncode == 0, result.stderr
    return result.stdout.partition("NOTES:")[2]


@pytest.mark.parametrize("name", ["deployment", "knative"])
def test_the_main_command_turns_all_three_cures_on(name):
    notes = notes_of_installing(name)
    for shown in block("deployment", "Serving db").split("...\n"):
        assert shown in notes
    assert notes.count(": ON") == 3


@pytest.mark.parametrize("name", ["deployment", "knative"])
def test_every_chart_value_on_the_page_renders(name):
    flags = re.findall(r"(--set(?:-string)?) '?([^\s'`]+)", page(name))
    flags += [("--set", value) for value in re.findall(r"`([\w.]+=\w+)`", page(name))]
    assert len(flags) > 3
    for flag in flags:
        result = helm("template", CHART, *flag)
        assert result.returncode == 0, result.stderr


def test_the_commands_that_add_a_namespace_are_those_of_the_charts_notes():
    selector = re.search(r"`--set-string (\S+)`", page("deployment"))[1]
    notes = notes_of_installing("deployment", "--set=namespaces=null", "--set-string", selector)
    for command in block("deployment", "create rolebinding").replace("\\\n  ", "").splitlines():
        assert command.replace(" db ", " NAME ") in notes


def source_nodes():
    for path in SOURCE.rglob("*.py"):
        # These make no object in a user's Kubernetes cluster.
        if path.relative_to(SOURCE).parts[0] not in ("sandbox", "inputs", "report"):
            yield from ast.walk(ast.parse(path.read_text()))


def names_built_by_the_code():
    """Every f-string that adds a suffix to a name, such as *-reconciler-ca or *-app-*."""
    for node in source_nodes():
        if isinstance(node, ast.JoinedStr):
            shape = "".join(part.value if isinstance(part, ast.Constant) else "*" for part in node.values)
            if re.fullmatch(r"\*-[-*a-z]*[a-z][-*a-z]*", shape):
                yield shape


def names_on_the_uninstall_page():
    words = re.findall(r"\b(?:mdb|[A-Z]+)-[-\w]+", page("uninstall"))
    return {re.sub(r"^mdb|[A-Z]+", "*", word) for word in words}


def test_the_uninstall_page_has_every_name_that_the_code_can_create():
    built, not_created = set(names_built_by_the_code()), set().union(*NOT_CREATED.values())
    assert {"*-reconciler-ca", "*-ca-bundle", "*-recovery-*"} <= built
    assert not_created <= built
    assert built - not_created - names_on_the_uninstall_page() == set()
    assert LEASE_NAME in page("uninstall")
    assert KITS_FOLDER in page("uninstall")


def test_the_code_writes_only_kinds_that_the_uninstall_page_covers():
    calls = (node for node in source_nodes() if isinstance(node, ast.Call))
    kinds = {ast.unparse(call.args[0]) for call in calls if ast.unparse(call.func) in ("Put", "writes.Put")}
    assert kinds == {"SECRET", "CONFIG_MAP", "LEASE", "CERTIFICATE", "self.supplier.kind"}


def ours(obj, part):
    return sorted(key for key in obj["metadata"].get(part, {}) if key.startswith(PREFIX))


def run(world, script):
    """Nothing here finishes a namespace's deletion, so kubectl must not wait for that."""
    script = script.replace("kubectl delete namespace", "kubectl delete --wait=false namespace")
    result = world.shell(f'PATH="{Path(program("helm")).parent}:$PATH"\n{script}', cwd=ROOT, timeout=300)
    assert result.returncode == 0, result.stderr


def test_the_operator_stays_held_while_the_charts_gate_replaces_one_applied_by_hand():
    with control_plane() as plane:
        world, operator = World(plane, "db"), OperatorStandIn(plane)
        make_way, install = block("deployment", "kubectl create -f"), block("deployment", "helm install")

        def is_held():
            probe = {"metadata": {"name": "probe"}, "stringData": {"MONGODB_BACKUP_USER": "x"}}
            return operator.is_refused("db", probe)

        assert not is_held()
        run(world, "psmdb-reconciler gate -n db | kubectl apply --server-side -f -")
        eventually(is_held)
        run(world, make_way)
        assert is_held()
        run(world, f"{install.strip()} --set 'namespaces={{absent}}' || helm uninstall {RELEASE} -n {RELEASE}")
        assert list(map(name_of, plane.kube.each(POLICY, None))) == [f"{NAME}-copy"]
        assert is_held()
        run(world, install)
        run(world, block("deployment", f"{NAME}-copy"))
        assert is_held()

        assert world.shell(make_way).returncode != 0
        assert Gate.from_policy(plane.kube.get(POLICY, None, NAME)).helm_release == f"{RELEASE}/{RELEASE}"
        assert plane.kube.get(POLICY, None, f"{NAME}-copy") is None


def test_an_install_an_upgrade_and_an_uninstall_by_the_pages_leave_only_what_is_to_be_kept():
    """It has an API server to itself, since the commands reach every namespace. The functions run in this process."""
    with control_plane(UPSTREAM) as plane:
        labels = dict.fromkeys((PROTECT_KEYS, *map(label_for, ("users", "tls", "keys"))), "true")
        world, kube = World(plane, "db", labels), plane.kube
        run(world, block("deployment", "helm install"))
        run(world, block("upgrade", "helm upgrade").replace("pip install .", ""))
        assert kube.get(DEPLOYMENT, "psmdb-reconciler", "psmdb-reconciler")
        world.create_cluster(asks={"generate": "users,keys", "tls-issuer": "builtin", "change-issuer": "true"})
        world.reconcile()
        # Stand-ins for what a rotation, a notification and a change of key leave.
        world.annotate({"woken-at": "now", "rotation": "{}"})
        world.put_secret("mdb-reconciler-holders", {})
        kube.create(LEASE, "default", {"metadata": {"name": LEASE_NAME}})
        world.create(EXTERNAL_SECRET, "other", external_secret("other"), annotations={PREFIX + "notifications": "a"})
        run(world, f"kubectl annotate secret mdb-mongodb-encryption-key -n db {ALLOW_REMOVAL}=true")
        assert world.state("tls")
        assert world.secret("mdb-reconciler-issuer")

        run(world, block("uninstall", "helm uninstall"))
        assert list(kube.each(POLICY, None)) == []
        plane.install_gate(Gate())
        run(world, block("uninstall", "psmdb-reconciler forget"))
        run(world, block("uninstall", "kubectl delete lease"))

        assert list(kube.each(POLICY, None)) == []
        assert LEASE_NAME not in map(name_of, kube.each(LEASE, "default"))
        assert ours(world.cluster().obj, "annotations") == [PREFIX + "generate", PREFIX + "tls-issuer"]
        assert ours(kube.get(NAMESPACE, None, "db"), "labels") == []
        assert ours(kube.get(EXTERNAL_SECRET, "db", "other"), "annotations") == []
        assert ALLOW_REMOVAL not in world.secret("mdb-mongodb-encryption-key").annotations
        left = world.secrets().keys() - {world.cluster().users_secret}
        to_keep = page("uninstall").partition("### Keep while")[2]
        assert "mdb-reconciler-ca" in left
        assert [name for name in left if f"`{name}`" not in to_keep] == []
