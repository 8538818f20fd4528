"""A user's files never stand in for the libraries that toddle imports."""

import subprocess
import sys

TASK = """
import coverage
from gymnasium.envs.classic_control import CartPoleEnv as Env
import pdb

assert coverage.MINE
"""
SCRIPT = """
from pathlib import Path
from toddle.tasks.loading.user_files import run_file

run_file(Path("task/env.py"))
import numba
"""


def test_files_beside_a_task_are_hidden_from_libraries_but_not_from_the_task(tmp_path):
    (folder := tmp_path / "task").mkdir()
    (folder / "env.py").write_text(TASK)
    (folder / "coverage.py").write_text("MINE = True")
    # The standard library's `pdb` imports this name.
    (folder / "bdb.py").write_text("raise SystemExit(3)")
    assert subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path).returncode == 0
