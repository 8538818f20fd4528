"""No test runs the benchmarks, so a move in the source could break them unseen."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = r"""
import importlib, pathlib, re, sys, unittest.mock

for file in pathlib.Path("benchmarks").rglob("*.py"):
    for peer in re.findall(r"^(?:from|import) ((?:jax|stable_baselines3|torch)\S*)", file.read_text("utf-8"), re.M):
        sys.modules[peer] = unittest.mock.MagicMock()
    print(importlib.import_module(".".join(file.with_suffix("").parts)))
"""


def test_every_benchmark_imports():
    """They get a process of their own, with stand-ins for the peers that only `make bench` installs."""
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    assert "benchmarks.peers.evosax_cma" in done.stdout
