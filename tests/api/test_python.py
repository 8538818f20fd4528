import pytest
from user_envs import Line

import toddle

SMALL = {"episodes": 1, "final_episodes": 2, "workers": 1, "seed": 0}


def test_a_run_of_ones_own_code_is_scored_without_naming_it_again_until_it_is_loaded(tmp_path):
    run = toddle.guess(Line, samples=2, max_steps=3, out=tmp_path / "run", report=False, **SMALL)
    options = {"episodes": 3, "seed": 1, "workers": 1}
    assert toddle.evaluate(run, **options) == toddle.evaluate(run.policy, Line, **options)
    with pytest.raises(toddle.InputError, match="task= in Python"):
        toddle.evaluate(toddle.load_run(run.folder))


def test_a_cell_is_named_by_its_number():
    study = toddle.study({"options": {"task": "CartPole-v1", "budget": 20}}, seeds=1, **SMALL)
    with pytest.raises(toddle.InputError, match="from 0 to 0, not 'cma'"):
        study.champion("cma")
