"""Tournaments worked out by hand."""

import numpy as np
import pytest
from searching import searcher


class Scripted:
    """Gives these numbers in place of random ones."""

    def __init__(self, uniforms, normals):
        self.uniforms, self.normals = iter(uniforms), iter(normals)

    def random(self, size=None):
        return np.array(next(self.uniforms))

    def standard_normal(self, shape):
        return np.reshape(next(self.normals), shape)


def staged(method, uniforms, normals, **settings):
    ga = searcher(method, 2, population=4, **settings)
    ga.population = np.array([[0.0, 0.0], [1.0, 3.9], [2.0, 2.0], [-3.9, 3.0]])
    ga.random = Scripted(uniforms, normals)
    return ga


@pytest.mark.parametrize(
    ("scores", "after"),
    [
        ([5, 3], [[0, 0], [1, 3.9], [2, 2], [1.2, 4]]),
        ([3, 5], [[0, 0], [-4, 2.9], [2, 2], [-3.9, 3]]),
        ([4, 4], [[0, 0], [-4, 2.9], [2, 2], [-3.9, 3]]),
    ],
)
def test_the_papers_tournament(scores, after):
    # 0.3 of four members is member 1, and 0.5 of the three that follow it is member 3.
    ga = staged("microbial", [0.3, 0.5], [[[1, 2], [-1, -0.5]]])
    np.testing.assert_allclose(ga.ask(), [[1.2, 4.0], [-4.0, 2.9]])
    ga.tell(np.array(scores, float))
    np.testing.assert_allclose(ga.population, after)


@pytest.mark.parametrize(
    ("scores", "after"),
    [
        ([5, 3], [[-3.7, -0.2], [1, 3.9], [2, 2], [-3.9, 3]]),
        ([3, 5], [[0, 0], [1, 3.9], [2, 2], [0.2, 2.8]]),
    ],
)
def test_harveys_tournament(scores, after):
    # Member 3 meets its neighbour round the ring, and the loser takes the winner's first gene only.
    ga = staged("microbial-harvey", [0.9, 0.2, [0.4, 0.6]], [[1, -1]], neighbourhood=2)
    np.testing.assert_allclose(ga.ask(), [[-3.9, 3.0], [0.0, 0.0]])
    ga.tell(np.array(scores, float))
    np.testing.assert_allclose(ga.population, after)


@pytest.mark.parametrize(("method", "gaps"), [("microbial", range(1, 20)), ("microbial-harvey", range(1, 6))])
def test_who_meets_whom(method, gaps):
    ga, met = searcher(method, 1), set()
    for _ in range(4000):
        ga.ask()
        met.add(tuple(ga.rivals))
    assert met == {(first, (first + gap) % 20) for first in range(20) for gap in gaps}


def test_hill_climbing_retries_the_parent_and_drifts_on_ties():
    climber = searcher("hill-climb", 3)
    child, parent = climber.ask()
    climber.tell(np.array([1.0, 2.0]))
    child, kept = climber.ask()
    np.testing.assert_array_equal(kept, parent)
    climber.tell(np.array([2.0, 2.0]))
    np.testing.assert_array_equal(climber.ask()[-1], child)
