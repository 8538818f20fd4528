"""Whole studies, through the public functions and the command."""

import csv
import json
import os

import numpy as np
import pytest
from gymnasium.spaces import Box
from toy_tasks import Aim

import toddle
from toddle.analysis.information import pic
from toddle.cli import main
from toddle.engines.compiled.native import NativeEngine
from toddle.search.hill_climb import HillClimb
from toddle.studies.playing import run, sizing

EVOLVE = {
    "seeds": 3,
    "options": {"task": "CartPole-v1", "budget": 300, "final_episodes": 20, "hidden": 3, "seed": 0, "quiet": True},
    "variant": [{"method": "microbial", "episodes": 1}, {"method": "cma", "target": 200}],
}
GUESS = {
    "command": "guess",
    "seeds": 3,
    "options": {"task": "CartPole-v0", "samples": 60, "episodes": 3, "final_episodes": 20, "seed": 0, "quiet": True},
    "vary": {"scale_observations": [False, True]},
}
TASK_FILE = """
import gymnasium, numpy as np, os, pathlib

class Fragile(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    def __init__(self, flag=""):
        self.flag = flag
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        # The flag names the process that checks the task, so only the workers break.
        flag = pathlib.Path(self.flag)
        self.breaks = flag.is_file() and flag.read_text() != str(os.getpid())
        return np.ones(1, np.float32), {}
    def step(self, action):
        if self.breaks:
            raise OSError("the cable came out")
        return np.ones(1, np.float32), float(action[0]), True, False, {"effort": abs(float(action[0]) - 0.3)}
"""


class Overflows(toddle.NativeTask):
    """Any action but a small one earns an infinite reward."""

    observation_space = action_space = Box(-np.inf, np.inf, (1,))
    max_steps = 1

    def reset(self, random):
        return (1.0,)

    def step(self, state, action, random):
        return state, action[0] * 1e36, True


def results(study):
    summary = {key: value for key, value in study.summary.items() if key not in ("run", "seconds")}
    return summary | {"cells": [cell | {"search_seconds": None} for cell in summary["cells"]]}, study.table("repeats")


@pytest.mark.parametrize(("file", "command"), [(EVOLVE, toddle.evolve), (GUESS, toddle.guess)], ids=["evolve", "guess"])
def test_a_repeat_equals_the_same_run_made_alone(file, command):
    study = toddle.study(file)
    for index, cell in enumerate(study.summary["cells"]):
        assert len(set(cell["seeds"])) == 3
        for repeat in (0, 2):
            alone = command(**cell["options"], seed=cell["seeds"][repeat], quiet=True)
            assert alone.summary["champion"]["score"] == cell["scores"][repeat]
            assert alone.policy.stored() == study.champion(index, repeat).stored()


def test_repeats_share_engine_calls_and_files(tmp_path, monkeypatch):
    calls, play = [], NativeEngine.play
    monkeypatch.setattr(NativeEngine, "play", lambda self, batch: calls.append(len(batch)) or play(self, batch))
    study = toddle.study(EVOLVE | {"variant": EVOLVE["variant"][:1]}, seeds=40, budget=50, out=tmp_path, report=False)
    assert len(calls) < 30
    assert [file.name for file in (tmp_path / "data").iterdir()] == ["cell-0-000000.npz"]
    assert results(toddle.load_run(tmp_path)) == results(study)


def test_adding_seeds_plays_only_the_new_ones_and_equals_a_straight_study(tmp_path, monkeypatch):
    toddle.study(EVOLVE, seeds=2, out=tmp_path, report=False)
    played, repeat = [], run.repeat
    monkeypatch.setattr(run, "repeat", lambda setup, *rest: played.append(setup.seed) or repeat(setup, *rest))
    extended = toddle.resume(tmp_path, seeds=3, report=False, quiet=True)
    assert played == [cell["seeds"][2] for cell in extended.summary["cells"]]
    assert results(extended) == results(toddle.study(EVOLVE))
    with pytest.raises(toddle.InputError, match="at 3 already"):
        toddle.resume(tmp_path, seeds=2)


@pytest.mark.parametrize("long", [False, True], ids=["in step", "with checkpoints"])
def test_an_interrupted_study_resumes_to_the_same_end(tmp_path, monkeypatch, long):
    straight, calls, play = results(toddle.study(EVOLVE)), iter(range(10, -1, -1)), NativeEngine.play

    def interrupted(engine, batch):
        """Interrupts soon after the first repeats are stored."""
        if any((tmp_path / "data").glob("cell-*")) and next(calls, 1) == 0:
            raise KeyboardInterrupt
        return play(engine, batch)

    monkeypatch.setattr(NativeEngine, "play", interrupted)
    if long:
        monkeypatch.setattr(sizing, "group_size", lambda setup: 0)
    with pytest.raises(KeyboardInterrupt):
        toddle.study(EVOLVE, out=tmp_path)
    assert (tmp_path / "under-way").exists() == long
    assert [len(cell["scores"]) for cell in toddle.load_run(tmp_path).summary["cells"]] == [1 if long else 3, 0]
    assert results(toddle.resume(tmp_path, report=False, quiet=True)) == straight
    assert not (tmp_path / "under-way").exists()


def test_a_failed_cell_loses_no_other_and_resuming_needs_the_code_named_again(tmp_path, capsys):
    (flag := tmp_path / "broken").write_text(str(os.getpid()))
    (tmp_path / "env.py").write_text(TASK_FILE)
    (file := tmp_path / "s.toml").write_text(
        'command = "guess"\nseeds = 2\n[options]\ntask = "env.py:Fragile"\nsamples = 5\nepisodes = 1\nworkers = 1\n'
        f"engine = 'gym'\nfinal_episodes = 2\n[vary]\nenv_args.flag = [{str(flag)!r}, '']"
    )
    with pytest.raises(SystemExit, match="1"):
        main(["study", str(file), "--out", str(out := tmp_path / "run"), "--json", "--no-report"])
    failed, sound = json.loads(capsys.readouterr().out)["cells"]
    assert "the cable came out" in failed["error"]
    assert (len(failed["scores"]), len(sound["scores"])) == (0, 2)
    flag.unlink()
    with pytest.raises(toddle.InputError, match=r"--task .*env\.py:Fragile"):
        toddle.resume(out)
    mended, kept = toddle.resume(out, task=file, workers=1, report=False).summary["cells"]
    assert (mended["error"], len(mended["scores"]), kept["scores"]) == (None, 2, sound["scores"])
    (tmp_path / "env.py").write_text(TASK_FILE + "\n# edited")
    with pytest.raises(toddle.InputError, match="not the task as this run met it"):
        toddle.resume(out, task=file, seeds=3)


def test_a_real_difference_is_found_and_a_metric_can_turn_it_round(tmp_path):
    (tmp_path / "env.py").write_text(TASK_FILE)
    options = {"task": f"{tmp_path}/env.py:Fragile", "samples": 20, "episodes": 1, "final_episodes": 2, "workers": 1}
    options["engine"] = "gym"
    file = {"command": "guess", "metric": ["return", "-effort"], "options": options, "vary": {"prior_scale": [0.1, 3]}}
    summary = toddle.study(file, seeds=6, seed=0).summary
    for ranking, probability, best in ((summary, 0, "3"), (summary["other_metrics"][0], 1, "0.1")):
        (comparison,) = ranking["comparisons"]
        assert (comparison["probability"], comparison["different"]) == (probability, True)
        assert f"“prior_scale {best}” is best" in ranking["verdict"]
    assert "3 repeats cannot show one. That takes 5" in toddle.study(file, seeds=3, seed=0).summary["verdict"]


def test_identical_cells_are_seeded_apart_and_the_verdict_says_what_could_have_been_seen():
    summary = toddle.study(EVOLVE | {"variant": [{"method": "guess"}] * 2}, seeds=10, budget=40).summary
    first, second = summary["cells"]
    assert first["scores"] != second["scores"]
    assert first["low"] < first["iqm"] < first["high"]
    assert summary["verdict"].startswith("No difference found among the 2 cells. With 10 repeats")
    spread = np.sqrt(np.mean([np.var(cell["scores"], ddof=1) for cell in (first, second)]))
    assert summary["tasks"][0]["detectable"]["difference"] == pytest.approx(1.36 * spread, rel=0.02)


def test_repeats_that_miss_the_target_are_censored_and_rank_last():
    file = EVOLVE | {"metric": "episodes_to_solve", "variant": [{"target": 501}, {"target": 20}]}
    summary = toddle.study(file, seeds=5).summary
    never, soon = summary["cells"]
    assert (never["time_to_solve"]["censored"], never["time_to_solve"]["median"], never["iqm"]) == (5, None, None)
    assert soon["time_to_solve"]["median"] == np.median(soon["scores"])
    assert summary["comparisons"][0]["probability"] == 0


def test_own_searchers_and_tasks_in_python(tmp_path):
    class Mine(HillClimb):
        pass

    file = {
        "seeds": 1,
        "options": {"task": Aim, "engine": "gym", "budget": 40, "final_episodes": 2},
        "vary": {"method": [Mine, "guess"]},
    }
    study = toddle.study(file, workers=1, quiet=True).save(tmp_path, report=False)
    assert [row["method"] for row in study.table()] == ["Mine", "guess"]
    with pytest.raises(toddle.InputError, match=r"method=\[Mine\]"):
        toddle.resume(tmp_path, seeds=2, task=Aim)
    assert len(toddle.resume(tmp_path, seeds=2, task=Aim, method=[Mine], workers=1, report=False).table("repeats")) == 4


def test_difficulty_is_sized_to_the_time_and_finds_cartpole_easy():
    options = {"task": "CartPole-v0", "hidden": (), "seed": 0, "quiet": True}
    short, long = (toddle.plan_study("difficulty", fit_seconds=seconds, **options) for seconds in (1e-7, 1e4))
    assert [{cell["options"]["samples"] for cell in plan["cells"]} for plan in (short, long)] == [{10}, {10_000}]
    verdict = toddle.study("difficulty", samples=500, **options).summary["verdict"]
    assert verdict.startswith("Guessing solves the task in 6 of 12 cells")


def test_the_command_prints_a_preset_that_runs_and_a_dry_run_writes_nothing(tmp_path, monkeypatch, capfdbinary):
    def toddle_study(*words):
        with pytest.raises(SystemExit, match="0"):
            main(["study", *words])
        return capfdbinary.readouterr().out

    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_bytes(toddle_study("oller2020", "--print"))
    plan = json.loads(toddle_study("mine.toml", "--dry-run", "--json", "--hidden", "none", "--samples", "1e3"))
    assert [cell["options"]["samples"] for cell in plan["cells"]] == [1000] * 5
    assert 0 < plan["seconds"][0] <= plan["seconds"][1]
    assert [file.name for file in tmp_path.iterdir()] == ["mine.toml"]


def test_the_report_has_its_figures_working_links_and_only_text_from_the_file(tmp_path):
    nasty = '=cmd|"<script>$x$"'
    variants = [{"name": nasty, "method": "microbial"}, {"method": "guess"}]
    file = EVOLVE | {"title": nasty, "variant": variants, "vary": {"bias": [True, False]}}
    study = toddle.study(file, seeds=10, budget=60, threshold=100, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page + study._repr_html_()
    names = {file.stem for file in (tmp_path / "figures").iterdir()}
    assert names == {"scores", "heatmap", "progress", "solving", "mean-curves", "repeats"}
    links = [part.partition('"')[0] for part in page.split('<a href="')[1:]]
    assert len(links) == 8
    assert all((tmp_path / link).is_file() for link in links)
    assert toddle.Policy.load(tmp_path / "policies/cell-1.json").stored() == study.champion(1).stored()
    with (tmp_path / "cells.csv").open(encoding="utf-8-sig", newline="") as table:
        rows = list(csv.DictReader(table))
    assert rows[0]["variant"] == "'" + nasty
    assert [float(row["iqm"]) for row in rows] == [cell["iqm"] for cell in study.summary["cells"]]


def test_a_guess_study_pools_its_cells_and_draws_task_grids():
    study = toddle.study(
        GUESS | {"vary": {"task": ["CartPole-v0", "Pendulum-v1"], "bias": [True, False]}}, seeds=1, samples=300
    )
    summary = study.summary
    assert summary["verdict"] == "Guessing solves 1 of the 2 tasks: CartPole-v0."
    assert [(each["a"], each["b"]) for each in summary["comparisons"]] == [(0, 1), (2, 3)]
    alone = [toddle.guess(**cell["options"], seed=cell["seeds"][0]).returns for cell in summary["cells"][:2]]
    assert summary["tasks"][0]["pic"] == pytest.approx(pic(np.concatenate(alone).astype(float)))
    assert {"ranked-grid", "task-grid", "scores-1"} <= set(study.figures())


@pytest.mark.parametrize("command", ["guess", "evolve"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_cell_whose_every_episode_fails_ranks_last_and_is_drawn(command):
    size = {"samples": 4, "episodes": 1} if command == "guess" else {"budget": 40}
    options = {
        "task": Overflows,
        "final_episodes": 2,
        "threshold": 0,
        "scale_observations": False,
        "hidden": (),
        **size,
    }
    file = {"command": command, "seeds": 2, "options": options, "vary": {"prior_scale": [1e6, 1e-3]}}
    study = toddle.study(file, seed=0, **({"method": "guess"} if command == "evolve" else {}))
    failed, sound = study.summary["cells"]
    assert (failed["scores"], failed["iqm"], failed["failed_champions"]) == ([None, None], None, 2)
    assert (sound["failed_champions"], study.summary["comparisons"][0]["probability"]) == (0, 0)
    assert "scores" in study.figures()
    json.dumps(study.summary, allow_nan=False)
