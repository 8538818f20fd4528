"""The loop, through `toddle.evolve`."""

import tracemalloc

import numpy as np
import pytest
from searching import SCORE_METHODS
from toy_tasks import Aim, Lottery, Mirage

import toddle
from toddle.core.errors import InputError
from toddle.engines.compiled.native import NativeEngine

pytestmark = pytest.mark.usefixtures("without_workers")

SMALL = {"hidden": (), "seed": 0, "final_episodes": 20, "workers": 1, "quiet": True}


def evolve(task=Aim, **options):
    """Compiling a toy would take far longer than playing it."""
    return toddle.evolve(task, **SMALL | {"engine": "auto" if isinstance(task, str) else "gym"} | options)


def result(run):
    return run.policy.genome.tolist(), {k: v for k, v in run.summary.items() if k not in ("run", "search_seconds")}


@pytest.fixture
def batches(monkeypatch):
    """Every batch that the native engine plays, with its outcome."""
    played, play = [], NativeEngine.play

    def spy(engine, batch):
        played.append((batch, play(engine, batch)))
        return played[-1][1]

    monkeypatch.setattr(NativeEngine, "play", spy)
    return played


@pytest.mark.parametrize("method", SCORE_METHODS)
def test_every_method_improves_within_its_budget(method):
    # The small steps of es need more generations to leave a first guess that was only lucky.
    budget = 6000 if method == "es" else 1200
    summary = evolve(method=method, budget=budget, episodes=2 if method != "grid" else 20).summary
    assert summary["champion"]["score"] > -0.08  # random networks average -0.7
    assert summary["total_episodes"] <= budget
    assert summary["stopped_by"] == ("exhausted" if method == "grid" else "budget")


def test_defaults_solve_mountain_car_on_a_small_budget():
    assert toddle.evolve("MountainCar-v0", seed=0, budget=100_000, quiet=True).summary["champion"]["score"] > -110


def test_a_seed_decides_everything_and_the_global_generator_nothing():
    first = result(evolve("Acrobot-v1", budget=3000))
    np.random.seed(5)
    assert result(evolve("Acrobot-v1", budget=3000, workers=2)) == first
    assert np.random.random() == np.random.RandomState(5).random()
    assert result(evolve("Acrobot-v1", budget=3000, seed=1)) != first


def test_the_budget_counts_all_that_the_search_played_and_a_generation_shares_its_seeds(batches):
    summary = evolve("MountainCar-v0", budget=5000, target=-100).summary
    search, (first, second, scoring) = batches[:-3], batches[-3:]
    assert summary["total_episodes"] == sum(outcome.returns.size for _, outcome in search) <= 5000
    assert summary["total_steps"] == sum(outcome.steps.sum() for _, outcome in search)
    assert summary["selection_episodes"] == first[1].returns.size + second[1].returns.size
    assert summary["champion"]["score"] == pytest.approx(scoring[1].returns.mean())
    assert len(search) > summary["generations"] + 1  # scaling and confirmations are among them
    assert all(len(set(batch.keys)) == 1 for batch, _ in batches[1:])
    assert len({batch.keys[0] for batch, _ in batches}) == len(batches)


def test_the_papers_ga_plays_two_episodes_a_tournament():
    summary = evolve(method="microbial", episodes=1, scale_observations=False, budget=300).summary
    assert (summary["generations"], summary["total_episodes"]) == (150, 300)
    assert evolve(method="microbial", generations=150).summary["generations"] == 150


def test_a_budget_of_steps_is_kept_where_episodes_are_equally_long():
    summary = evolve("Pendulum-v1", budget_steps=100_000).summary
    assert 90_000 < summary["total_steps"] <= 100_000 and summary["stopped_by"] == "budget_steps"


def test_a_run_stopped_by_the_clock_is_repeated_by_its_budget(capsys):
    timed = evolve("Acrobot-v1", seconds=0.1, quiet=False)
    budget = timed.summary["total_episodes"]
    assert f"--budget {budget} " in capsys.readouterr().err
    again = evolve("Acrobot-v1", budget=budget)
    assert (again.policy.genome == timed.policy.genome).all()
    assert again.summary["champion"] == timed.summary["champion"]


def test_a_target_stops_the_search_once_confirmed():
    summary = evolve("CartPole-v1", target=475, final_episodes=1000).summary
    assert summary["stopped_by"] == "target" and summary["champion"]["score"] > 470


def test_luck_neither_reaches_a_target_nor_makes_a_score():
    run = evolve(Lottery, method="guess", target=1.0, budget=1500, final_episodes=100)
    champion = run.summary["champion"]
    assert run.summary["stopped_by"] == "budget" and run.history["best"].max() > 2.5
    assert champion["search_score"] > 1 and abs(champion["score"]) < 0.35


def test_returns_that_are_not_finite_are_counted_and_never_win():
    run = evolve(Mirage, budget=800, engine="gym")
    assert run.summary["failures"] == run.history["failures"].sum() > 0
    assert run.summary["champion"]["failures"] == 0 and run.summary["champion"]["score"] > -0.05


def test_equal_scores_do_not_stop_the_search_or_solve_a_shortened_task():
    summary = evolve("MountainCar-v0", max_steps=20, generations=300, episodes=1).summary
    assert (summary["generations"], summary["champion"]["score"], summary["threshold"]) == (300, -20, None)


def test_memory_is_flat_in_generations(tmp_path, monkeypatch):
    monkeypatch.setattr("toddle.experiments.generations.history._CHUNK_ROWS", 1024)
    sizes = {}

    def watch(generation):
        if generation.number == 100:
            tracemalloc.start()
        if generation.number % 1024 == 0:
            sizes[generation.number] = tracemalloc.get_traced_memory()[0]

    options = {"max_steps": 1, "episodes": 1, "scale_observations": False, "out": tmp_path / "run", "report": False}
    try:
        evolve("CartPole-v1", method="hill-climb", generations=3 * 1024, callback=watch, **options)
    finally:
        tracemalloc.stop()
    # Up to a chunk of rows, a quarter of a megabyte, waits to be written. Keeping them all would take thrice that.
    assert max(sizes.values()) < 450_000


def test_a_callback_sees_each_generation_and_can_stop_the_search():
    seen = []
    run = evolve(callback=lambda generation: seen.append(generation) or generation.number == 4)
    assert run.summary["stopped_by"] == "callback"
    assert [each.episodes for each in seen] == run.history["episodes"].tolist()
    assert [each.best for each in seen] == run.history["best"].tolist()
    assert not np.array_equal(seen[0].policy().genome, seen[-1].policy().genome)


def test_a_search_from_a_policy_keeps_its_network_and_is_never_much_worse(tmp_path):
    first = evolve("CartPole-v1", hidden=(3,), target=490, final_episodes=100, out=tmp_path / "first", report=False)
    wild = {"method": "es", "settings": {"learning_rate": 100.0}, "budget": 1000, "seed": 1, "quiet": True}
    for origin in (first, first.policy, tmp_path / "first"):
        second = toddle.evolve("CartPole-v1", start_from=origin, **wild)
        assert second.policy.architecture == first.policy.architecture
        np.testing.assert_array_equal(second.policy.scaling, first.policy.scaling)
        assert second.summary["champion"]["score"] > 480


class Fixed:
    def __init__(self, genomes):
        self.genomes, self.told = genomes, []

    def ask(self):
        return self.genomes

    def tell(self, scores):
        self.told.append(scores)


def test_any_object_with_ask_and_tell_is_a_searcher():
    mine = Fixed([[0, 0, 0], [0, 0, np.arctanh(0.5)]])
    run = evolve(method=mine, generations=3)
    np.testing.assert_allclose(mine.told, [[-0.25, 0]] * 3, atol=1e-9)
    assert run.summary["method"] == "own:Fixed" and run.summary["champion"]["score"] > -1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "cmaa"}, 'Did you mean "cma"'),
        ({"method": 3}, "ask and tell"),
        ({"method": lambda start: 3}, "needs ask"),
        ({"method": Fixed(np.zeros((2, 9)))}, r"needs \(genomes, 3\)"),
        ({"method": Fixed([[0, 0, np.nan]])}, "not finite"),
        ({"method": Fixed([])}, "no genomes"),
        ({"budgte": 5}, 'Did you mean "budget"'),
        ({"budget": 0}, "budget"),
        ({"seconds": float("nan")}, "seconds"),
        ({"settings": {"learning_rate": 1}}, "Settings of cma"),
        ({"episodes": 10**7}, "fewer --episodes"),
        ({"callback": "print"}, "callback"),
        ({"start_from": "nowhere.json"}, "Cannot read"),
        ({"start_from": 3}, "a run, a policy"),
    ],
)
def test_bad_input_is_refused_before_any_work(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        evolve(out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("CartPole-v1", {}, "other observations"),
        (Aim, {"hidden": (4,)}, "the policy decides the network"),
        (Aim, {"method": "guess"}, "cannot start --from"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(task, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        evolve(task, start_from=evolve(generations=1), out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
