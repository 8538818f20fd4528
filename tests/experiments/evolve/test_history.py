import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from toddle.experiments.generations.history import BestOfIntervals, Snapshots, best_of_intervals
from toddle.policy.architecture import Architecture


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([-np.inf, 0.0, 1.0, 2.0, 3.0]), min_size=1, max_size=70), st.integers(1, 5))
def test_the_record_holds_the_latest_best_of_each_interval(scores, half):
    record = BestOfIntervals([], 2 * half)
    for generation, score in enumerate(scores, 1):
        record.add(generation, score)
    numbered = [(score, generation) for generation, score in enumerate(scores, 1)]
    expected = [max(numbered[start : start + record.interval]) for start in range(0, len(scores), record.interval)]
    assert record.kept()[["score", "generation"]].tolist() == expected
    assert min(half, len(scores)) <= len(expected) <= 2 * half
    assert best_of_intervals(record.kept(), 1)["generation"] == [max(numbered)[1]]


def test_snapshots_are_evenly_spaced_and_end_with_the_newest():
    network = Architecture(inputs=1, outputs=1)
    snapshots = Snapshots(network, 3)
    for generation in range(1, 151):
        snapshots.take(generation, np.full((2, 2), generation), np.zeros(2))
    rows = snapshots.kept()
    assert rows["generation"].tolist() == [*range(8, 150, 8), 150]
    assert (rows["genomes"][:, 0, 0] == rows["generation"]).all()
    assert np.isnan(rows["genomes"][:, 2]).all()
