PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv --quiet
INSTALL := $(UV) pip install --python $(BIN)/python --constraint constraints.txt
BENCHMARKS ?= guess guess_seconds start packages ordinary audit robots physics vector vector_ppo own_tasks gym commands evolve locomotion train evolve_peers evolve_overhead study calibration biped robot floor adapt vision

# Without cached bytecode, every worker that a test starts would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-sb3 lint lowest bench

demo: .venv/core-installed
	$(BIN)/toddle guess CartPole-v0

# Numba compiles the scheduler first, or each worker would.
test: .venv/test-installed
	$(BIN)/python -c "import toddle.engines.compiled.scheduler"
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal -m "not sb3"

# PyTorch takes minutes to install, so `test` leaves these out.
test-sb3: .venv/test-installed
	$(INSTALL) --editable ".[sb3]"
	$(BIN)/python -m pytest -m sb3

lint: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Two versions of Numba would keep replacing each other's compiled files in src/.
lowest: .venv-lowest/installed
	NUMBA_CACHE_DIR="$(CURDIR)/.venv-lowest/numba" .venv-lowest/bin/python -m pytest tests/readme_commands.py

bench: .venv/bench-installed
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/core-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/test-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[test]"
	touch $@

# gymnax asks for an older Gymnasium, which the benchmarks do not use through it. flappy-bird-gymnasium asks for pygame,
# which would overwrite pygame-ce, and gym-trading-env for a web server and exchanges that its task does not use.
.venv/bench-installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[bench]"
	$(INSTALL) --no-deps "gymnax>=1.1" flappy-bird-gymnasium gym-trading-env
	touch $@

# The lowest versions that pyproject.toml allows. It cannot name MuJoCo's, and says why.
.venv-lowest/installed: pyproject.toml | $(BIN)/uv
	$(UV) venv --clear --python $(BIN)/python .venv-lowest
	$(UV) pip install --python .venv-lowest --resolution lowest-direct --editable ".[biped,cluster,film,onnx,robot]" "mujoco>=4.2" "pytest>=9" "hypothesis>=6.150"
	touch $@
