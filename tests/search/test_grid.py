from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from searching import searcher

VALUES = st.lists(st.sampled_from([-2.0, -1.0, 0.0, 0.5, 3.0]), min_size=2, max_size=4, unique=True)


def whole(grid):
    points = []
    while len(genomes := grid.ask()):
        points += map(tuple, genomes)
    return points


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 4), VALUES, st.integers(1, 50))
def test_both_orders_visit_every_point_once(size, values, population):
    everything = list(product(values, repeat=size))
    assert whole(searcher("grid", size, values=values, order="counting", population=population)) == everything
    sparse = whole(searcher("grid", size, values=values, population=population))
    assert sorted(sparse) == sorted(everything)
    used = (np.array(sparse) != min(values, key=abs)).sum(axis=1)
    assert (np.diff(used) >= 0).all()


def test_a_huge_grid_is_lazy():
    grid = searcher("grid", 100_000, population=3)
    assert np.count_nonzero(grid.ask(), axis=1).tolist() == [0, 1, 1]
    grid.guessed = 2 * 100_000  # the last point with one weight, then the first two with two
    assert np.count_nonzero(grid.ask(), axis=1).tolist() == [1, 2, 2]
