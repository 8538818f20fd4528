"""PGPE with ClipUp, against a plain loop over its equations and against closed forms."""

import numpy as np
import pytest
from scipy.stats import rankdata
from searching import climb, searcher

from toddle.search.base import PlayedGeneration


def test_each_update_is_that_of_a_plain_loop():
    settings = {"sigma": 0.3, "sigma_rate": 1.0, "max_speed": 0.1, "learning_rate": 0.04, "momentum": 0.8}
    pgpe = searcher("pgpe", 3, guesses=0, population=4, **settings)
    centre, sigma, velocity, speeds, changes = np.zeros(3), np.full(3, 0.3), np.zeros(3), [], []
    for _ in range(25):
        genomes = pgpe.ask()
        scores = -((genomes - [3, -2, 0]) ** 2 @ [1, 1, 9])
        pgpe.tell(scores)
        ranks, for_centre, for_sigma = (rankdata(scores) - 1) / 3 - 0.5, 0, 0
        for pair in range(2):
            step, plus, minus = genomes[pair] - centre, ranks[pair], ranks[pair + 2]
            np.testing.assert_allclose(genomes[pair + 2], centre - step, atol=1e-12)
            for_centre += (plus - minus) / 2 * step / 2
            for_sigma += ((plus + minus) / 2 - ranks.mean()) * (step**2 - sigma**2) / sigma / 2
        velocity = 0.8 * velocity + 0.04 * for_centre / np.linalg.norm(for_centre)
        speeds.append(speed := np.linalg.norm(velocity))
        velocity = velocity if speed <= 0.1 else velocity * 0.1 / speed
        changes.append(abs(for_sigma / sigma).max())
        centre, sigma = centre + velocity, np.clip(sigma + for_sigma, 0.8 * sigma, 1.2 * sigma)
        np.testing.assert_allclose([pgpe.centre(), pgpe.sigmas], [centre, sigma], atol=1e-12)
    assert min(speeds) < 0.1 < max(speeds) and min(changes) < 0.2 < max(changes)


def test_on_a_slope_it_goes_straight_up_at_its_default_speed():
    pgpe, slope = searcher("pgpe", 9, guesses=0, population=2000, sigma=0.5), np.linspace(-1, 1, 9)
    climb(pgpe, lambda genomes: genomes @ slope, 20 * 2000)
    np.testing.assert_allclose(pgpe.velocity, 0.5 * 3 / 5 * slope / np.linalg.norm(slope), atol=0.018)


def test_sigma_shrinks_across_a_ridge_and_grows_across_a_valley():
    pgpe = searcher("pgpe", 3, guesses=0, population=2000)
    climb(pgpe, lambda genomes: (genomes - pgpe.centre()) ** 2 @ [-1, 0, 1], 10 * 2000)
    assert pgpe.sigmas[0] < 0.17 and pgpe.sigmas[1] == pytest.approx(0.2, rel=0.02) and pgpe.sigmas[2] > 0.23


@pytest.mark.parametrize(("steps", "population"), [(1000, 10), (50, 40), (1, 160)])
def test_the_population_grows_while_episodes_are_short(steps, population):
    pgpe = searcher("pgpe", 2, guesses=0, population=10, generation_steps=2000)
    scores = pgpe.ask()[:, 0]
    pgpe.tell_generation(PlayedGeneration(scores, scores[:, None], np.full(10, steps), None, None))
    assert len(pgpe.ask()) == population
