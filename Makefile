PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# pip would write bytecode on one core. Some packages ship files that do not compile, so errors are ignored.
BYTECODE := -$(BIN)/python -m compileall -qq -j0 src .venv/lib
BENCHMARKS ?= guess guess_seconds ordinary robots physics own_tasks gym commands evolve locomotion evolve_peers evolve_overhead study calibration biped robot floor adapt vision

.PHONY: demo test lint bench

demo: .venv/core-installed
	$(BIN)/toddle guess CartPole-v0

test: .venv/test-installed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench-installed
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	$(BYTECODE)
	touch $@

.venv/test-installed: .venv/core-installed
	$(INSTALL) --editable ".[test]"
	$(BYTECODE)
	touch $@

# gymnax asks for an older Gymnasium, which the benchmarks do not use through it.
.venv/bench-installed: .venv/core-installed
	$(INSTALL) --editable ".[bench]"
	$(INSTALL) --no-deps "gymnax>=1.1"
	$(BYTECODE)
	touch $@
