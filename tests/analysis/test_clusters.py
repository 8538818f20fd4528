import numpy as np
import pytest

from toddle.analysis.clusters import CLEAR_SILHOUETTE, cluster

pytest.importorskip("sklearn")


def test_planted_clusters_are_found_and_noise_has_none():
    random = np.random.default_rng(0)
    kinds, noise = np.arange(45) % 3, random.normal(size=(45, 10))
    found = cluster(noise + 8 * np.eye(10)[kinds], seed=2**40)
    assert len(set(zip(kinds, found.labels, strict=True))) == len(set(found.labels)) == 3
    distances = np.linalg.norm(found.places[:, None] - found.places, axis=2) + np.diag(np.full(45, np.inf))
    assert (kinds[distances.argmin(axis=1)] == kinds).all()
    assert cluster(noise, seed=0).silhouette < CLEAR_SILHOUETTE < found.silhouette
