import re
import shlex

import numpy as np
import pytest
from toy_tasks import Aim, Mirage

import toddle
from toddle.cli import main
from toddle.report.evolve.page import history, page
from toddle.report.subject import Subject

SMALL = {"hidden": (), "seed": 0, "workers": 1, "quiet": True, "final_episodes": 20}


def page_of(run, threshold=None):
    return page(Subject(run.store, run.task, threshold, film=False))


def lines(figure):
    return {line.get_label(): line.get_xydata() for line in figure.axes[0].lines}


def test_the_curves_are_the_runs_own_numbers(tmp_path):
    run = toddle.evolve("Acrobot-v1", method="microbial", budget=600, out=tmp_path / "run", **SMALL)
    figures, rows, fresh = run.figures(), run.history, run.store.get("fresh")
    assert {"diversity", "champion-returns", "champion-actions"} < set(figures)
    for name, against in {"learning-curve": "episodes", "learning-by-steps": "steps"}.items():
        drawn = lines(figures[name])
        np.testing.assert_array_equal(drawn["tournament best"].T, [rows[against], rows["best"]])
        np.testing.assert_array_equal(drawn["best so far"][:, 1], np.maximum.accumulate(rows["best"]))
        np.testing.assert_allclose(drawn["leader, fresh"].T, [fresh[against], fresh["returns"].mean(axis=1)], 1e-6)
        assert drawn["champion"].tolist() == [[rows[against][-1], run.summary["champion"]["score"]]]
    guessing = toddle.evolve("Acrobot-v1", method="guess", budget=600, **SMALL)
    np.testing.assert_array_equal(run.store.get("guessing")["returns"], guessing.store.get("fresh")["returns"])
    assert "guessing, fresh" in drawn and (tmp_path / "run" / "report.html").exists()


def test_the_command_on_the_page_repeats_a_run_that_the_clock_stopped(tmp_path):
    run = toddle.evolve("Acrobot-v1", seconds=0.05, settings={"sigma": 0.3}, **SMALL)
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(page_of(run).command)[1:], "--no-report", "--out", str(tmp_path / "again")])
    assert toddle.load_run(tmp_path / "again").summary["champion"] == run.summary["champion"]


def test_the_verdict_says_solved_only_on_enough_episodes():
    noisy = {"generations": 2, "env_args": {"noise": 1}, "engine": "gym", **SMALL}
    run = toddle.evolve(Aim, **noisy)
    low, high = (run.summary["champion"][name] for name in ("low", "high"))
    assert "does not show whether" in page_of(run, low).verdict and "short of" in page_of(run, high + 0.01).verdict
    solved = toddle.evolve(Aim, threshold=-2, **noisy)
    assert solved.summary["champion"]["solved"] and solved.summary["champion"]["episodes"] > 600
    assert re.search("solves the task: .* fewer than 1 in 2.. episodes", page_of(solved, -2).verdict)


def test_failures_and_unfinished_runs_are_shown(tmp_path):
    run = toddle.evolve(Mirage, generations=2, engine="gym", out=tmp_path / "run", report=False, **SMALL)
    assert re.search(r"\d+ episodes of the search failed", str(list(page_of(run).parts())))
    run.store.commit(finished=False)
    assert "unfinished" in page_of(run).verdict and "leader, fresh" not in lines(run.figures()["learning-curve"])


def test_a_long_history_is_thinned_without_losing_a_record():
    options = {"method": "hill-climb", "episodes": 1, "generations": 5000, "max_steps": 5}
    run = toddle.evolve("Pendulum-v1", **options, **SMALL)
    rows = history(run.store, 5000)
    assert len(rows["best"]) <= 4000 and rows["generation"][[0, -1]].tolist() == [1, 5000]
    records = np.maximum.accumulate(run.history["best"])
    np.testing.assert_array_equal(rows["best_so_far"], records[rows["generation"] - 1])
