"""Tune, then compare."""

import numpy as np
import pytest
from audited_fake import World
from toy_tasks import Aim

import toddle
from benchmarks.calibration import tuned_claims
from toddle.analysis.comparisons import compare
from toddle.studies.playing import run

OPTIONS = {"task": "CartPole-v1", "budget": 30, "final_episodes": 5, "hidden": (), "seed": 0, "quiet": True}
VARIANTS = [
    {"method": "guess", "tune": {"recurrent": ["none"], "prior_scale": [1e-6, 1], "hidden": [2]}},
    {"method": "microbial", "tune": {"settings": {"sigma": [0.1, 0.2, 0.3]}}},
]
FILE = {"seeds": 3, "tune_seeds": 3, "options": OPTIONS, "variant": VARIANTS}


def results(study):
    return study.table("tuning"), study.table("repeats"), study.summary["comparisons"]


def test_each_method_tunes_on_as_many_runs_and_its_winner_meets_new_seeds(monkeypatch):
    played, repeat = [], run.repeat
    monkeypatch.setattr(run, "repeat", lambda setup, *rest: played.append(setup.seed) or repeat(setup, *rest))
    study = toddle.study(FILE)
    rows = study.table("tuning")
    assert [row["repeats"] for row in rows] == [5, 4, 3, 3, 3]
    assert len(set(played)) == len(played) == 2 * (9 + 3)
    assert study.summary["tuning_episodes"] == sum(row["episodes"] for row in rows) > 0
    for index, cell in enumerate(study.summary["cells"]):
        own = [row for row in rows if row["cell"] == index]
        (winner,) = (row for row in own if row["winner"])
        assert (winner["candidate"], winner["iqm"]) == (cell["tuned"], max(row["iqm"] for row in own))
        alone = toddle.evolve(**cell["options"], seed=cell["seeds"][1], quiet=True)
        assert alone.policy.stored() == study.champion(index, 1).stored()
    assert study.summary["cells"][0]["options"]["prior_scale"] == 1


def test_a_study_that_was_stopped_while_tuning_goes_on_to_the_same_end(tmp_path, monkeypatch):
    straight, calls, repeat = results(toddle.study(FILE, seeds=4)), iter(range(16, -1, -1)), run.repeat

    def interrupted(*arguments):
        if next(calls, 1) == 0:
            raise KeyboardInterrupt
        return repeat(*arguments)

    monkeypatch.setattr(run, "repeat", interrupted)
    with pytest.raises(KeyboardInterrupt):
        toddle.study(FILE, out=tmp_path)
    assert [row["repeats"] for row in toddle.load_run(tmp_path).table("tuning")] == [5, 4, 3, 0, 0]
    assert results(toddle.resume(tmp_path, seeds=4, report=False, quiet=True)) == straight


def test_a_failed_audit_discards_the_tuning_too(monkeypatch):
    world = World().install(monkeypatch)
    world.fails = lambda task, batch: batch.architecture.hidden == (3,)
    variants = [{"tune": {"hidden": [1, 2]}}, {"hidden": 3}]
    study = toddle.study({"seeds": 1, "tune_seeds": 1, "variant": variants}, task=Aim, budget=60, quiet=True)
    assert {cell["options"]["engine"] for cell in study.summary["cells"]} == {"gym"}
    assert [row["repeats"] for row in study.table("tuning")] == [1, 1]


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({"budget": [10, 20]}, 'cannot tune "budget"'),
        ({"max_steps": [10, 20]}, 'cannot tune "max_steps"'),
        ({"sigma": [0.1]}, 'write "settings.sigma"'),
        ({"hidden": 3}, r"\[variant.tune\] of \[\[variant\]\] 1 hidden should be a list"),
        ({"bias": [True, False]}, r'sets "bias", which \[\[variant\]\] 1 also sets'),
    ],
)
def test_what_cannot_be_tuned_is_refused(tune, message):
    with pytest.raises(toddle.InputError, match=message):
        toddle.study(FILE | {"variant": [{"bias": True, "tune": tune}]})


def test_equal_methods_are_rarely_called_different_though_their_winners_often_are():
    claimed, by_winners_alone = tuned_claims("normal", spread=0.3, studies=200, repeats=30)
    assert claimed <= 0.05 < 0.1 < by_winners_alone


def test_a_tuned_cell_is_beaten_only_if_all_its_candidates_are():
    ahead, behind, scores = np.arange(10.0) + 20, np.arange(10.0), np.arange(5.0)
    for loser, different in ((scores, True), (scores + 22, False), (scores + 50, False)):
        for pair in ((0, 1), (1, 0)):
            assert compare([ahead, behind, loser], [pair], rejected={1: [2]})[0].different == different
