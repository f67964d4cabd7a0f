"""Removes each refusal of each guard in turn, and fails unless a decision table notices every time.

    python -m tests.mutation.refusals [PART_OF_A_FILE_NAME ...]

A refusal is a `yield` in a file of guards or in an action's own guard, or a `return` of a reason or a finding.
Each entry of the two tables in engine/guards.py counts as one too. Each is put behind a switch, so one run of the
decision tables shows which rows reach it, and only those rows run again without it.

The folder counts as part of a file's name, so `keys/guards` chooses one file and `rotation/` chooses a package.
"""

import ast
import importlib.machinery
import importlib.util
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

SOURCE = Path(importlib.util.find_spec("psmdb_reconciler").origin).parent
TABLES = Path(__file__).parents[1] / "decisions"
RULES = [
    SOURCE / f"{name}.py"
    for name in ("model/ownership", "passwords/soundness", "rotation/pair_rules", "rotation/rules", "rotation/turns")
]
WHOLE_FILES = [*SOURCE.glob("*/*guards.py"), *RULES]
METHODS = ("refusals", "waits_until")
GUARDS = sorted(
    path
    for path in SOURCE.glob("*/*.py")
    if path in WHOLE_FILES or any(f"def {name}(self" in path.read_text() for name in METHODS)
)
ENGINE = SOURCE / "engine/guards.py"
ENGINE_TABLES = ("_OF_USE", "_OF_EFFECT")
REASON_TYPES = ("str", "Finding | None")


def refusals_in(path, tree):
    for function in ast.walk(tree):
        if not isinstance(function, ast.FunctionDef) or not (path in WHOLE_FILES or function.name in METHODS):
            continue
        is_property = any(ast.unparse(decorator) == "property" for decorator in function.decorator_list)
        returns_reasons = function.returns and ast.unparse(function.returns) in REASON_TYPES and not is_property
        for node in ast.walk(function):
            yields = isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield | ast.YieldFrom)
            returns = isinstance(node, ast.Return) and node.value and ast.unparse(node.value) not in ("''", "None")
            if yields or (returns and returns_reasons):
                yield node


def place_of(path, node):
    return f"{path.relative_to(SOURCE)}:{node.lineno}"


class Switches(ast.NodeTransformer):
    def __init__(self, path, tree):
        self.places = {node: place_of(path, node) for node in refusals_in(path, tree)}

    def visit(self, node):
        if node not in self.places:
            return self.generic_visit(node)
        test = ast.parse(f"__is_on__({self.places[node]!r})", mode="eval").body
        return ast.copy_location(ast.If(test, [node], []), node)


class Mutations:
    """An import hook that adds the switches, and a pytest plugin that turns each off."""

    def __init__(self):
        self.places, self.survivors = [], []
        self.removed, self.row = None, None
        self.rows_reaching = defaultdict(dict)

    def is_on(self, place):
        if self.row is not None and self.removed is None:
            self.rows_reaching[place][self.row] = True
        return place != self.removed

    def find_spec(self, name, path, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None or Path(spec.origin) not in GUARDS:
            return None
        spec.loader = self
        return spec

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        path = Path(module.__spec__.origin)
        tree = ast.parse(path.read_text())
        tree = ast.fix_missing_locations(Switches(path, tree).visit(tree))
        module.__is_on__ = self.is_on
        exec(compile(tree, path, "exec"), vars(module))

    def switched(self, place, guard):
        return lambda snapshot, action: guard(snapshot, action) if self.is_on(place) else ()

    def add_switches_to_engine(self):
        """Returns the guard's name for each new place."""
        engine, names = importlib.import_module("psmdb_reconciler.engine.guards"), {}
        for table_name in ENGINE_TABLES:
            table = getattr(engine, table_name)
            for key, guards in table.items():
                row = f"{ENGINE.relative_to(SOURCE)}:{table_name}[{key.name if key else None}]"
                entries = {f"{row}[{index}]": guard for index, guard in enumerate(guards)}
                table[key] = tuple(self.switched(place, guard) for place, guard in entries.items())
                names |= {place: f"{guard.__module__}.{guard.__name__}" for place, guard in entries.items()}
        return names

    def fails(self, row):
        self.row = row
        row._initrequest()
        return any(report.failed for report in runtestprotocol(row, log=False))

    def pytest_runtestloop(self, session):
        if failing := [row.nodeid for row in session.items if self.fails(row)]:
            pytest.exit(f"with nothing removed, these fail: {' '.join(failing)}", 1)
        for place in self.places:
            self.removed = place
            if not any(map(self.fails, self.rows_reaching[place])):
                self.survivors.append(place)
        return True


def main(chosen):
    paths = [path for path in GUARDS if not chosen or any(part in str(path.relative_to(SOURCE)) for part in chosen)]
    if not paths:
        return f"No guard's file has {' or '.join(chosen)} in its name."
    mutations = Mutations()
    sys.meta_path.insert(0, mutations)
    refusals = {
        place_of(path, node): ast.unparse(node)
        for path in paths
        for node in refusals_in(path, ast.parse(path.read_text()))
    }
    if ENGINE in paths:
        refusals |= mutations.add_switches_to_engine()
    mutations.places = list(refusals)
    if code := pytest.main([str(TABLES), "-qq"], plugins=[mutations]):
        return code
    for place in mutations.survivors:
        print(f"No test fails without {place}: {refusals[place][:110]}")
    print(f"A test failed for {len(refusals) - len(mutations.survivors)} of {len(refusals)} removed refusals.")
    return 1 if mutations.survivors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
