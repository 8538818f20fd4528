"""The optional members of `toddle.Searcher`, as a user's searcher has them."""

import gymnasium
import numpy as np
import pytest

import toddle

QUIET = {"engine": "gym", "workers": 1, "quiet": True, "report": False}
SMALL = {"hidden": (), "seed": 0, "final_episodes": 4, "scale_observations": True, **QUIET}


class Count(gymnasium.Env):
    """It shows 10, 11 and 12 in three steps, and rewards actions near 0.5. Its metric is the last action."""

    observation_space = gymnasium.spaces.Box(0, 20, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([10]), {}

    def step(self, action):
        self.time += 1
        x = float(action[0])
        return np.float32([10 + self.time]), -((x - 0.5) ** 2), self.time == 3, False, {"x": x}


class Plain(toddle.Searcher):
    def __init__(self, start, settings=None):
        super().__init__(start, settings)
        self.parent = np.zeros(start.size)

    def ask(self):
        self.tried = self.parent + 0.3 * self.random.normal(size=(4, self.start.size))
        return self.tried

    def tell(self, scores):
        self.parent = self.tried[scores.argmax()]


class Hooked(Plain):
    """It uses every hook, and each depends on the generations that it has been told of."""

    measure_names = ("x",)
    wants_observation_totals = True

    def __init__(self, start, settings=None):
        super().__init__(start, settings)
        self.told, self.elites = [], {}

    def tell_generation(self, played):
        self.told.append(played._asdict())
        for genome, score, (x,) in zip(self.tried, played.scores, played.measures, strict=True):
            self.elites[len(self.elites)] = genome, score, x
        self.tell(played.scores)

    def episodes_per_genome(self, usual):
        return usual + len(self.told)

    def observation_scaling(self):
        if not self.told:
            return None
        count, sums, _ = self.told[-1]["observation_totals"]
        return [sums / count], [1 / len(self.told)]

    def centre(self):
        return self.parent

    def members(self):
        return self.tried[:2], np.full(2, len(self.told))

    def final_archive(self):
        genomes, scores, _ = zip(*self.elites.values(), strict=True)
        return genomes, scores, [4], [[-1, 1]]


@pytest.fixture(scope="module")
def straight():
    made = []
    run = toddle.evolve(Count, method=lambda start: made.append(Hooked(start)) or made[-1], generations=5, **SMALL)
    return run, made[-1]


def test_a_generation_is_told_with_the_episodes_that_the_searcher_chose(straight):
    for episodes, played in enumerate(straight[1].told, 1):
        assert played["returns"].shape == (4, episodes) and played["steps"].tolist() == [3 * episodes] * 4
        np.testing.assert_allclose(played["scores"], played["returns"].mean(axis=1), rtol=1e-6)
        assert (played["observation_totals"] / (4 * episodes)).tolist() == [3, 10 + 11 + 12, 100 + 121 + 144]
    assert episodes == 5


def test_generations_and_the_champion_play_with_the_searchers_scaling(straight):
    run, searcher = straight
    # The fifth generation played with a gain of 1/4, so its last observation was (12 - 11) / 4.
    last = [searcher.elites[number] for number in range(16, 20)]
    network, spaces = run.policy.architecture, (run.policy.observation_space, run.policy.action_space)
    for genome, _, x in last:
        assert toddle.Policy(run.policy.task, network, *spaces, genome).act([0.25])[0] == pytest.approx(x, abs=1e-6)
    mean, gain = run.policy.scaling
    assert mean.tolist() == [11] and gain == pytest.approx([1 / run.summary["champion"]["generation"]])


def test_the_searchers_archive_is_the_runs(straight):
    run, searcher = straight
    archive, offered = run.archive, [np.float32(genome).tolist() for genome, *_ in searcher.elites.values()]
    assert (archive.cells, archive.measure_names) == (4, ("x",)) and len(archive) > 1
    assert all(genome in offered for genome in archive.genomes.tolist())
    assert len(np.unique(archive.grid.places(archive.measures))) == len(archive)
    assert "archive" in run.figures()


def test_a_searcher_with_every_hook_resumes_exactly(straight, tmp_path):
    toddle.evolve(Count, method=Hooked, generations=2, out=tmp_path / "run", **SMALL)
    resumed = toddle.resume(
        tmp_path / "run", task=Count, method=Hooked, generations=5, workers=1, quiet=True, report=False
    )
    run = straight[0]
    for column in ("best", "mean", "episodes"):
        np.testing.assert_array_equal(resumed.history[column], run.history[column])
    np.testing.assert_equal(resumed.archive.map_arrays(), run.archive.map_arrays())
    np.testing.assert_equal(resumed.store.get("snapshots"), run.store.get("snapshots"))


def test_the_users_options_overrule_the_hooks():
    run = toddle.evolve(Count, method=Hooked, generations=2, episodes=2, **SMALL | {"scale_observations": False})
    assert run.history["episodes"].tolist() == [8, 16] and run.policy.scaling is None


def test_attributes_with_everyday_names_are_not_taken_for_hooks():
    names = dict.fromkeys(["scaling", "episodes", "observe", "archive", "elites", "grid", "wants_observations"], 3)
    plain, named = (
        toddle.evolve(Count, method=kind, generations=2, **SMALL) for kind in (Plain, type("Named", (Plain,), names))
    )
    np.testing.assert_array_equal(named.history["mean"], plain.history["mean"])


@pytest.mark.parametrize(
    ("hook", "given"),
    [
        ("episodes_per_genome", 0),
        ("episodes_per_genome", 1.5),
        ("episodes_per_genome", 10**9),
        ("observation_scaling", ([0, 0], [1, 1])),
        ("observation_scaling", ([0], [np.inf])),
        ("observation_scaling", "none"),
        ("final_archive", ([[0, 0]], [1])),
        ("final_archive", ([[0, 0, 0]], [1], [4], [[-1, 1]])),
        ("final_archive", ([[0, 0]], [1], [0], [[-1, 1]])),
        ("final_archive", ([[0, 0]], [1], [4], [[1, -1]])),
    ],
)
def test_a_hook_that_gives_nonsense_is_named(hook, given):
    with pytest.raises(toddle.InputError, match=hook):
        toddle.evolve(Count, method=type("Faulty", (Hooked,), {hook: lambda *_: given}), generations=1, **SMALL)


def test_an_attribute_that_has_a_hooks_name_is_only_state():
    class Namesake(Plain):
        def __init__(self, start):
            super().__init__(start)
            self.episodes_per_genome = self.observation_scaling = self.adapts_scaling = 3
            self.tell_generation = self.final_archive = 0.5

    plain, namesake = (toddle.evolve(Count, method=method, generations=2, **SMALL) for method in (Plain, Namesake))
    np.testing.assert_array_equal(namesake.policy.genome, plain.policy.genome)
