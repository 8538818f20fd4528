"""The README's commands, in its order and with small budgets. `make lowest` runs them on the lowest versions."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import toddle
from toddle.cli import main

NEW_WORKERS = FULL_TRIAL = True

ROOT = Path(__file__).parents[1]
CHANGES = {
    r"my_env\.py:MyEnv": "ordinary_envs.py:Epidemic",
    r"minigrid:\S+ --wrapper \S+": "FrozenLake-v1 --wrapper gymnasium.wrappers:FlattenObservation",
    r"--stochastic": "--stochastic --samples 200 --no-report",
    r"gymnasium_robotics:\S+ --metric \S+": "ordinary_envs.py:Parking --metric any:crashed --samples 200 --no-report",
    r"--task Hopper-v5 --task \S+": "--task CartPole-v1 --task MountainCar-v0 --samples 50 --hidden 4 --prior normal",
    r"--seconds \d+": "--seconds 0.5 --final-episodes 4 --max-steps 10",
    r"(--out runs/gait|robot adapt)": r"\1 --no-report",
    r"robot adapt": "robot adapt --trials 2 --final-episodes 1",
    r"robot run chaser": "robot run chaser --max-steps 3",
}
"""Small tasks of our own take the place of the reader's files and packages."""


def test_every_command_works(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(ROOT / "tests/ordinary_envs.py", ".")
    Path("ppo.csv").write_text("task,method,score\nCartPole-v1,PPO,500\nMountainCar-v0,PPO,-110\n")
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    for pattern, replacement in CHANGES.items():
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    for line in re.findall(r"^toddle (?!is )(.*)", text, re.M):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(line, comments=True))
        assert not ending.value.code, f"toddle {line}\n{capsys.readouterr().err}"
    exec(re.search(r"^```python\n(.*?)^```", text, re.M | re.S)[1].replace("100_000, seeds=10", "5000, seeds=2"), {})

    runs = [toddle.load_run(folder) for folder in Path("runs").iterdir() if folder.name.startswith(("evolve", "g"))]
    assert [run.summary["engine"] for run in runs] == ["native"] * 5
    assert len(list(Path("runs").glob("*/report.html"))) == 3
    assert "PPO" in Path("table.tex").read_text(encoding="utf-8")
    assert "void" in Path("gait.h").read_text(encoding="utf-8")
