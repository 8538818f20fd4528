"""Several tasks in one study: their own options, their engines, learning curves, and the sum over them all."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from audited_fake import World
from scipy import stats
from toy_tasks import Aim

import toddle
from benchmarks.calibration import aggregate_coverage, band_coverage
from toddle.analysis.aggregate import aggregate, band
from toddle.analysis.comparisons import iqm_interval
from toddle.studies.design.file import read_study
from toddle.studies.playing.prepare import prepare

TASKS = [{"task": "CartPole-v1", "name": "Pole", "budget_steps": 3000}, {"task": "Pendulum-v1", "budget": 40}]
OPTIONS = {"final_episodes": 5, "hidden": (), "seed": 0, "quiet": True}
FILE = {"seeds": 5, "options": OPTIONS, "task": TASKS, "vary": {"method": ["guess", "microbial"]}}
WRAPPER = """
import gymnasium

class Cheer(gymnasium.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        return *result, {"happy": bool(action)}
"""


@pytest.fixture(scope="module")
def study():
    return toddle.study(FILE | {"normalise": {"Pole": [0, 500]}})


def design(file, **overrides):
    with prepare(read_study(file), overrides) as prepared:
        return prepared.design


def test_tasks_with_their_own_options_share_their_columns(study):
    table = study.results_table()
    assert (table.columns, [row.task for row in table.rows]) == (["guess", "microbial"], ["Pole", "Pendulum-v1"])
    assert [cell["options"]["budget"] for cell in study.summary["cells"]] == [None, None, 40, 40]
    assert [task.label for task in design(FILE, task="Pole").tasks] == ["Pole"]
    assert [task.label for task in design(FILE, task=["Acrobot-v1", "CartPole-v1"]).tasks] == ["Acrobot-v1", "Pole"]


def test_so_do_tasks_that_are_variants():
    named = design({"variant": TASKS, "vary": FILE["vary"]})
    assert [task.heading for task in named.tasks] == ["Pole", "Pendulum-v1"]
    assert list(map(named.heading, range(4))) == ["guess", "guess", "microbial", "microbial"]
    variants = [{**task, "name": None, "method": method} for task in TASKS for method in ("guess", "es")]
    assert list(map(design({"variant": variants}).heading, range(4))) == ["guess", "es"] * 2


def test_wrappers_and_a_metric_belong_to_one_task(tmp_path):
    (tmp_path / "cheer.py").write_text(WRAPPER)
    (file := tmp_path / "s.toml").write_text(
        'command = "guess"\nseeds = 1\n[options]\ntask = "CartPole-v1"\nsamples = 4\nepisodes = 1\nfinal_episodes = 2\n'
        '[[task]]\n[[task]]\nwrapper = "cheer.py:Cheer"\nmetric = "happy"\nengine = "gym"\n'
    )
    done = toddle.study(file, out=tmp_path / "run", workers=1, quiet=True, report=False)
    rows = done.results_table().rows
    assert [(row.task, row.measure) for row in rows] == [
        ("CartPole-v1", None),
        ("CartPole-v1 + Cheer", "happy, last step"),
    ]
    assert done.summary["cells"][1]["iqm"] <= 1 < done.summary["cells"][0]["iqm"]
    with pytest.raises(toddle.InputError, match="Python code"):
        toddle.resume(done, seeds=2)
    assert len(toddle.resume(done, seeds=2, task=file, workers=1, quiet=True, report=False).table("repeats")) == 4


def test_each_task_is_traced_once(monkeypatch):
    world, opened = World(), []
    open_engine = world.open_engine
    world.open_engine = lambda task, *rest, **named: (
        opened.append(task.spec.max_steps) or open_engine(task, *rest, **named)
    )
    world.install(monkeypatch)
    file = {"command": "guess", "seeds": 1, "fit_seconds": 0.01, "vary": {"hidden": [1, 2], "max_steps": [5, 6, 7]}}
    toddle.study(file, task=Aim, speeds=[100] * 6, quiet=True)
    assert opened == [5, 6, 7]


def test_a_curve_ends_at_its_cells_score_and_is_drawn_against_what_limits_it(study):
    rows = study.table("curves")
    for index, cell in enumerate(study.summary["cells"]):
        repeats = [row for row in study.table("repeats") if row["cell"] == index]
        for unit in ("episodes", "steps"):
            curve = [row for row in rows if (row["cell"], row["by"]) == (index, unit)]
            assert curve[-1][unit] == max(row[unit] for row in repeats)
            assert curve[-1]["iqm"] == pytest.approx(cell["iqm"])
            assert all(row["low"] <= row["iqm"] <= row["high"] for row in curve)
    figures = study.figures()
    assert [figures[f"progress-{task}"].axes[0].get_xlabel() for task in (0, 1)] == ["Steps played", "Episodes played"]
    assert {figures[name].get_figwidth() for name in ("results", "aggregate", "profile")} == {3.25}


def test_a_stored_study_without_steps_in_its_curves_still_has_them_by_episodes(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "samples/version-2/study", tmp_path / "study")
    longer = toddle.resume(folder, seeds=3, quiet=True, report=False)
    assert {(row["by"], row["repeats"]) for row in longer.table("curves")} == {("episodes", 3)}


def test_a_band_is_the_interval_of_a_cell_at_each_moment():
    scores = np.random.default_rng(0).normal(size=(30, 2))
    scores[:12, 1] = -np.inf
    middle, low, high = band(scores, np.random.default_rng(0))
    assert middle[0] == pytest.approx(stats.trim_mean(scores[:, 0], 0.25))
    np.testing.assert_allclose([low[0], high[0]], iqm_interval(scores[:, 0], np.random.default_rng(1)), atol=0.05)
    assert middle[1] == low[1] == -np.inf < high[1]


@pytest.mark.parametrize("shape", ["normal", "skewed"])
def test_bands_and_intervals_over_tasks_cover(shape):
    assert min(band_coverage(shape, repeats, 400) for repeats in (5, 10)) >= 0.93
    assert aggregate_coverage(shape, 3, 5, studies=100) >= 0.9


def test_the_sum_over_tasks_is_rliables(study):
    metrics = pytest.importorskip("rliable.metrics")
    scores = np.array([cell["scores"] for cell in study.summary["cells"]]).reshape(2, 2, 5)
    scores[0] /= 500
    scores[1] = (scores[1] - scores[1].min()) / np.ptp(scores[1])
    for row, own in zip(study.table("aggregate"), scores.transpose(1, 2, 0), strict=True):
        for name in ("iqm", "median", "mean", "optimality_gap"):
            assert row[name] == pytest.approx(getattr(metrics, f"aggregate_{name}")(own))
        for point in (point for point in study.table("profile") if point["label"] == row["label"]):
            assert point["share"] == pytest.approx(np.mean(own > point["score"]))


def test_a_task_with_more_repeats_counts_no_more():
    few, many = np.array([0.0, 0.2, 0.4, 0.6]), np.array([0.1, 0.5, 0.7, 0.9])
    once, thrice = (aggregate([few, np.repeat(many, n)], np.array([0.45]), np.random.default_rng(0)) for n in (1, 3))
    np.testing.assert_allclose(
        np.concatenate([each.value for each in once]), np.concatenate([each.value for each in thrice])
    )
