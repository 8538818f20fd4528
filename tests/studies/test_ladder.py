"""Studies in which PPO stands beside evolution and guessing."""

import numpy as np
import pytest

import toddle
from toddle.analysis.wording import briefly
from toddle.studies.results.ladder import _simplest

SMALL = {"task": "CartPole-v0", "budget_steps": 2048, "final_episodes": 10, "threshold": 500}
PPO = {"method": "ppo", "hidden": [8], "settings": {"environments": 16, "horizon": 32}}
OUTSIDE = """task,method,score,steps,seconds
CartPole-v0,ppo,100,1e6,30
CartPole-v0,ppo,120,2e6,50
CartPole-v0,DQN,90,,
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ladder")
    (folder / "outside.csv").write_text(OUTSIDE)
    tuned = PPO | {"name": "train", "tune": {"settings.learning_rate": [1e-9, 1e-2]}}
    plan = {"ladder": True, "options": SMALL, "variant": [{"name": "guess", "method": "guess"}, tuned]}
    options = {"outside": folder / "outside.csv", "out": folder / "run", "report": False}
    return toddle.study(plan, seeds=2, tune_seeds=1, seed=0, **options)


def test_a_repeat_of_ppo_equals_the_same_run_made_alone_also_after_a_resume(study):
    resumed = toddle.resume(study.folder, seeds=3, report=False)
    cell = resumed.summary["cells"][1]
    run = toddle.train(**cell["options"], seed=cell["seeds"][2])
    assert (cell["scores"][2], cell["search_steps"]) == (run.summary["champion"]["score"], 2048)
    assert cell["tuned"] is not None
    # Its 16 episodes in progress count too.
    assert resumed.table("repeats")[5]["episodes"] == run.summary["total_episodes"] + 16


def test_tables_give_the_steps_and_seconds_of_ours_and_of_outside_results(study, tmp_path):
    costs = [(row["search_steps"], row["search_seconds"]) for row in study.table("cells")]
    assert costs[2:] == [(1.5e6, 40), (None, None)]
    assert all(0 < steps < 3000 and seconds > 0 for steps, seconds in costs[:2])
    toddle.write_export(study.folder, tmp_path / "table.tex")
    assert all(text in (tmp_path / "table.tex").read_text() for text in ("1.5M steps", "40 s", "2.05k steps", "enough"))


def test_the_verdict_names_the_simplest_method_that_is_enough(study):
    guess, train = (cell["iqm"] for cell in study.summary["cells"][:2])
    enough = int(guess < 0.9 * train)
    assert study.summary["tasks"][0]["enough"] == enough
    assert study.summary["verdict"].startswith(f"The simplest method that is enough is “{['guess', 'train'][enough]}”")
    assert "none reaches the threshold of 500" in study.summary["verdict"]


def test_the_verdict_on_several_tasks_says_where_no_method_reaches_the_threshold():
    tasks = [{"task": "CartPole-v0", "threshold": 5}, {"task": "CartPole-v1", "threshold": 501}]
    options = {"budget_steps": 500, "final_episodes": 10}
    plan = {"ladder": True, "options": options, "task": tasks, "variant": [{"method": "guess"}, {"method": "cma"}]}
    assert "None reaches the threshold on CartPole-v1" in toddle.study(plan, seeds=1, seed=0).summary["verdict"]


@pytest.mark.parametrize(
    ("scores", "threshold", "sign", "enough"),
    [
        ([10, 60, 100], 50, 1, 1),
        ([95, 60, 100], 99, 1, 2),
        ([89, 91, 100], 200, 1, 1),
        ([-12, -4.3, -4], None, 1, 1),
        ([0.5, 0.105, 0.1], None, -1, 1),
        ([0, 0, 0], None, 1, 0),
    ],
)
def test_enough_is_the_threshold_or_else_near_the_best(scores, threshold, sign, enough):
    assert _simplest(dict(enumerate(scores)), threshold, sign)[0] == enough


def test_costs_that_cannot_be_read_are_left_out_and_stop_nothing(tmp_path, capsys):
    (tmp_path / "outside.csv").write_text(OUTSIDE.replace("1e6", "1M"))
    plan = {"options": SMALL, "baseline": {"method": "ppo"}, "outside": tmp_path / "outside.csv"}
    outside = toddle.study(plan, seeds=1).summary["cells"][1]
    assert (outside["baseline"], outside["search_steps"], outside["search_seconds"]) == (True, None, 40)
    assert "The column steps is left out" in capsys.readouterr().err


def test_ppo_is_forecast_and_what_it_cannot_do_is_refused_with_the_place():
    seconds = toddle.plan_study({"options": SMALL | PPO})["cells"][0]["seconds"]
    assert 0 < seconds[0] <= seconds[1] < np.inf
    with pytest.raises(toddle.InputError, match="train cannot fit a --recurrent network"):
        toddle.plan_study({"options": SMALL | {"recurrent": "elman"}, "variant": [{}, PPO]})
    with pytest.raises(toddle.InputError, match=r"\[\[variant\]\] 1: Settings of ppo"):
        toddle.plan_study({"options": SMALL, "variant": [PPO | {"settings": {"population": 3}}]})


def test_large_counts_are_written_briefly():
    assert list(map(briefly, (0, 999, 999.9, 20_000, 999_999, 1_254_000, 3e9))) == "0 999 1k 20k 1M 1.25M 3G".split()
