"""Removes each refusal of each guard in turn, and fails unless a decision table notices every time.

    python -m tests.mutation.refusals [PART_OF_A_FILE_NAME ...]

A refusal is a `yield` in a file of guards or in an action's own guard, or a `return` of a reason or a finding.
Each is compiled behind a switch, so one run of the tables shows which rows reach it, and only those rows run again
without it.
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
RULES = [SOURCE / name for name in ("model/ownership.py", "rotation/rules.py", "rotation/turns.py")]
WHOLE_FILES = [*SOURCE.glob("*/*guards.py"), *RULES]
METHODS = ("refusals", "waits_until")
GUARDS = sorted(
    path
    for path in SOURCE.glob("*/*.py")
    if path in WHOLE_FILES or any(f"def {name}(self" in path.read_text() for name in METHODS)
)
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

    def __init__(self, places):
        self.places, self.survivors = places, []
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
    paths = [path for path in GUARDS if not chosen or any(part in path.name for part in chosen)]
    if not paths:
        return f"No guard's file has {' or '.join(chosen)} in its name."
    nodes = {place_of(path, node): node for path in paths for node in refusals_in(path, ast.parse(path.read_text()))}
    mutations = Mutations(list(nodes))
    sys.meta_path.insert(0, mutations)
    if code := pytest.main([str(TABLES), "-qq"], plugins=[mutations]):
        return code
    for place in mutations.survivors:
        print(f"No test fails without {place}: {ast.unparse(nodes[place])[:110]}")
    print(f"A test failed for {len(nodes) - len(mutations.survivors)} of {len(nodes)} removed refusals.")
    return 1 if mutations.survivors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
