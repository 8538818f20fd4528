"""`report` and `replay`, on real runs."""

import html
import json
import re
import shlex

import gymnasium
import numpy as np
import pytest
from PIL import Image

import toddle
from toddle.cli import main

TASK_FILE = """
from pathlib import Path
from gymnasium.envs.classic_control import CartPoleEnv

Path("imported").touch()

class Pole(CartPoleEnv):
    pass

def unseen():
    env = Pole()
    env.metadata = {"render_modes": []}
    return env
"""
SMALL = {"samples": 12, "episodes": 2, "final_episodes": 3, "max_steps": 15, "workers": 1, "engine": "gym", "seed": 0}


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "pole.py").write_text(TASK_FILE)

    def run(command, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(command))
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.mark.usefixtures("blank_figures")
def test_a_new_threshold_is_reported_and_the_pages_command_reproduces_it(cli, tmp_path):
    run = toddle.guess("CartPole-v1", hidden=(2,), bias=False, threshold=14, out="a", report=False, **SMALL)
    before = (tmp_path / "a/run.json").read_bytes()
    reported = json.loads(cli("report a --threshold 10 --json"))
    assert reported["solved"]["count"] == (run.returns.mean(axis=1) >= 10).sum() > run.summary["solved"]["count"]
    assert (tmp_path / "a/run.json").read_bytes() == before

    page = html.unescape((tmp_path / "a/report.html").read_text(encoding="utf-8"))
    assert reported["verdict"] in page
    command = re.search("<code>toddle (.*)</code>", page)[1]
    repeated = json.loads(cli(f"{command} --out b --no-report --json --workers 1"))
    assert np.array_equal(toddle.load_run("b").returns, run.returns)
    assert all(repeated[key] == reported[key] for key in ("threshold", "solved", "champion", "pic"))


def test_the_weights_figure_shows_the_networks_that_were_played():
    run = toddle.guess("CartPole-v1", prior="uniform", prior_scale=3, **SMALL)
    dots, sample = run.figures()["weights"].axes[2].lines[0], run.summary["champion"]["sample"]
    assert dots.get_xydata()[sample] == pytest.approx([run.returns[sample].mean(), np.mean(run.policy.genome**2)])


@pytest.mark.usefixtures("blank_figures")
def test_a_tasks_code_runs_only_when_repeated_and_its_film_is_kept(cli, tmp_path):
    toddle.guess("pole.py:Pole", out="a", **SMALL)
    film = (tmp_path / "a/figures/champion.gif").read_bytes()
    (tmp_path / "imported").unlink()
    cli("report a")
    assert "data:image/gif" in (tmp_path / "a/report.html").read_text(encoding="utf-8")
    assert (tmp_path / "a/figures/champion.gif").read_bytes() == film
    advice = cli("replay a --out 'my film.gif'", status=2)
    assert not (tmp_path / "imported").exists()
    cli(advice.splitlines()[-1].strip().removeprefix("toddle "))
    assert Image.open("my film.gif").n_frames > 1


def test_replay_plays_the_episode_of_its_seed(cli):
    policy = toddle.guess("Pendulum-v1", out="a", report=False, **SMALL).policy
    result = json.loads(cli("replay a/policy.json --out a.gif --seed 3 --json"))
    env = gymnasium.make("Pendulum-v1")
    observation, total = env.reset(seed=3)[0], 0
    for _ in range(15):
        observation, reward, *_ = env.step(policy.act(observation))
        total += reward
    assert (result["steps"], result["return"]) == (15, pytest.approx(total))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("replay a --out a.avi", ".gif or .mp4"),
        ("replay a --out nowhere/a.gif", "no folder nowhere"),
        ("replay a --out a.gif --seed -1", "seed"),
        ("replay a --out a.gif --task pole.py:unseen", "render mode"),
        ("report a --task Pendulum-v1", "other observations"),
        ("report a --threshold nan", "finite"),
        ("report elsewhere", "not a run folder"),
    ],
)
def test_bad_input_is_refused(cli, tmp_path, command, words):
    toddle.guess("pole.py:unseen", out="a", report=False, **SMALL)
    assert words in cli(command, status=2)
    assert not list(tmp_path.glob("a.*"))
