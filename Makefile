PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile -m "not package"
LONG_TESTS := tests/database tests/buckets tests/transports tests/compatibility

.PHONY: demo docs test test-long simulate test-guards lint lambda test-packages conformance test-pods test-knative bench

demo: $(VENV)/.sandbox
	$(BIN)/psmdb-reconciler demo

docs: $(VENV)/.dev
	$(BIN)/python -m tools.reference

test: $(VENV)/.dev
	$(PYTEST) $(addprefix --ignore=,$(LONG_TESTS))

test-long: $(VENV)/.dev
	$(PYTEST) $(LONG_TESTS)

simulate: $(VENV)/.dev
	$(BIN)/python -m tests.simulation run $(if $(STEPS),--steps $(STEPS)) $(if $(SEED),--seed $(SEED))

test-guards: $(VENV)/.dev
	$(BIN)/python -m tests.mutation.refusals

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

lambda: $(VENV)/.sandbox
	$(BIN)/python infra/lambda/build.py

test-packages: $(VENV)/.dev lambda
	$(BIN)/pytest -m package

conformance: $(VENV)/.dev
	$(BIN)/pytest tests/conformance

test-pods: $(VENV)/.dev
	$(BIN)/python -m tests.support.node.enclosure tests/pods --durations=0 --durations-min=1 $(PYTEST_FLAGS)

test-knative: $(VENV)/.dev
	$(BIN)/python -m tests.support.knative.enclosure tests/knative $(PYTEST_FLAGS)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# .sandbox and .dev mark that the extra of that name is installed.
$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
