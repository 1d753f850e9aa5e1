PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version $(PYTHON_VERSION) --upgrade --generate-hashes --no-header --no-annotate

# Every test and benchmark starts Python processes, which are slow without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install programs demo test lint unit soak bench generate lock

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements/dev.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --require-hashes -r requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

programs: install
	$(BIN)/slicewright lab fetch --real-nodes

demo: programs
	$(BIN)/python -m tools.demo

test: lint programs
	$(BIN)/pytest -n 3

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

unit: install
	$(BIN)/pytest tests/unit

soak: programs
	SLICEWRIGHT_SOAK=1 $(BIN)/pytest -n 2 --timeout 7200 -m soak -rP -o python_files="test_*.py soak_*.py"

bench: programs
	$(BIN)/python -m tests.bench $(ONLY)

generate: install
	$(BIN)/python -m tools.generate

lock: | $(BIN)/uv
	$(LOCK) pyproject.toml -o requirements/operator.txt
	$(LOCK) pyproject.toml --extra lab --extra dev -c requirements/operator.txt -o requirements/dev.txt

$(BIN)/uv:
	$(MAKE) install

-include tools/*.mk
