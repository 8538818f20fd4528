"""Do the networks that solve a task fall into kinds? k-means and t-SNE, from scikit-learn."""

from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.core.garbage import collecting_seldom

FEWEST_NETWORKS = 12
MOST_NETWORKS = 200
CLEAR_SILHOUETTE = 0.25
"""Kaufman and Rousseeuw (1990) see no substantial structure below it."""
_MOST_CLUSTERS = 6


class Clusters(NamedTuple):
    labels: Integers
    """Shape (networks,)."""
    silhouette: float
    places: Floats
    """On t-SNE's plane, shape (networks, 2)."""


@collecting_seldom()
def cluster(genomes: Floats, seed: int) -> Clusters:
    """Sort genomes into the number of clusters that has the best silhouette. `genomes` has shape (networks, size)."""
    from sklearn.cluster import KMeans
    from sklearn.manifold import TSNE
    from sklearn.metrics import silhouette_score
    from threadpoolctl import threadpool_limits

    state = seed % 2**32
    with threadpool_limits(1):  # Threads would change the rounding, and on so few points only cost time.
        tries = [
            KMeans(count, n_init=3, random_state=state).fit_predict(genomes) for count in range(2, _MOST_CLUSTERS + 1)
        ]
        silhouettes = [float(silhouette_score(genomes, labels)) for labels in tries]
        perplexity = min(30, len(genomes) / 4)
        plane = TSNE(perplexity=perplexity, init="random", method="exact", max_iter=400, random_state=state)
        return Clusters(tries[int(np.argmax(silhouettes))], max(silhouettes), plane.fit_transform(genomes))
