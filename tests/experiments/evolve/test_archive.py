"""A map-elites run, from the loop to its archive and exports."""

import csv

import gymnasium
import numpy as np
import pytest

import toddle

pytestmark = pytest.mark.usefixtures("without_workers")

QUIET = {"workers": 1, "quiet": True, "report": False}
SETTINGS = {"measures": ["x"], "bins": 10, "ranges": [[-1, 1]], "guesses": 30, "population": 40}
SMALL = {"method": "map-elites", "settings": SETTINGS, "hidden": (), "seed": 0, **QUIET}


class Ridge(gymnasium.Env):
    """One step. Its metric is the first action, and it pays `-second**2`, with standard normal noise."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.np_random.normal() - float(action[1]) ** 2
        return np.zeros(1, np.float32), reward, True, False, {"x": float(action[0])}


def actions(archive):
    return np.array([archive.policy(elite).act([0]) for elite in range(len(archive))])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return toddle.evolve(Ridge, budget=10_000, out=tmp_path_factory.mktemp("ridge") / "run", **SMALL)


def test_the_archive_claims_what_its_elites_truly_score(run):
    archive = run.archive
    x, second = actions(archive).T
    assert archive.grid.places(archive.measures).ravel().tolist() == list(range(10))
    np.testing.assert_allclose(archive.measures[:, 0], x, atol=1e-6)
    # The best of a cell's thousand single episodes would claim about 3 too much.
    np.testing.assert_allclose(archive.scores, -(second**2), atol=3 / np.sqrt(archive.returns.shape[1]))
    assert archive.returns.shape[1] > 90 and np.mean(second**2) < 0.15  # random networks have 0.5


def test_an_extended_run_equals_a_straight_one(tmp_path):
    options = SMALL | {"settings": SETTINGS | {"ranges": None}, "final_episodes": 4, "engine": "gym"}
    toddle.evolve(Ridge, budget=200, out=tmp_path / "run", **options)
    resumed = toddle.resume(tmp_path / "run", task=Ridge, budget=500, **QUIET).archive
    straight = toddle.evolve(Ridge, budget=500, **options).archive
    np.testing.assert_equal(resumed.map_arrays(), straight.map_arrays())


def test_a_measure_that_the_task_lacks_is_named():
    with pytest.raises(toddle.InputError, match=r'no metric "xx" to use as a measure. Did you mean "x"'):
        toddle.evolve(Ridge, budget=100, engine="gym", **SMALL | {"settings": {"measures": "xx", "guesses": 2}})


def test_a_users_searcher_is_told_the_measures_that_it_names():
    class Own:
        measure_names = ("x",)

        def ask(self):
            return [[0, 0, 0.25, 0], [0, 0, -0.5, 0]]

        def tell(self, scores, measures):
            self.told = measures

    run = toddle.evolve(Ridge, generations=1, final_episodes=2, **SMALL | {"method": (own := Own()), "settings": {}})
    assert own.told.shape == (2, 1) and run.policy.act([0])[0] in np.float32(own.told)
    assert not hasattr(run, "archive")


def test_any_elite_and_the_whole_map_can_be_exported(run, tmp_path):
    whole = toddle.write_export(run.folder, tmp_path / "map.npz")
    np.testing.assert_equal(toddle.load_archive(whole).table(), run.archive.table())
    elite = toddle.Policy.load(toddle.write_export(whole, tmp_path / "elite.json", elite=3))
    np.testing.assert_array_equal(elite.act([0]), actions(run.archive)[3])
    names = {}
    exec(toddle.write_export(run, tmp_path / "elite.py", elite=7).read_text(), names)
    np.testing.assert_allclose(names["act"]([0]), actions(run.archive)[7], atol=1e-6)
    rows = list(csv.DictReader(toddle.write_export(run, tmp_path / "a.csv", table="archive").read_text().splitlines()))
    assert [float(row["score"]) for row in rows] == pytest.approx(run.archive.scores)


def test_exports_that_cannot_work_or_would_spoil_the_run_are_refused(run, tmp_path):
    with pytest.raises(toddle.InputError, match="from 0 to 9"):
        toddle.write_export(run, tmp_path / "elite.h", elite=10)
    with pytest.raises(toddle.InputError, match="part of a run"):
        toddle.write_export(run, run.folder / "policy.json", elite=0)
    np.savez(theirs := tmp_path / "theirs.npz", data=[1])
    with pytest.raises(toddle.InputError, match="--force"):
        toddle.write_export(run, theirs)
    with pytest.raises(toddle.InputError, match="is not a map"):
        toddle.load_archive(theirs)
    np.savez(theirs, **run.archive.map_arrays() | {"genomes": np.zeros((10, 3))})
    with pytest.raises(toddle.InputError, match="damaged"):
        toddle.load_archive(theirs)


def test_the_report_draws_every_elites_score(run):
    drawn = run.figures()["archive"].axes[0].collections[0].get_array()
    np.testing.assert_allclose(drawn.ravel(), run.archive.scores)
