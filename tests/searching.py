"""Searchers without a task."""

import numpy as np

from toddle.search.base import Start
from toddle.search.methods import METHODS, make_searcher

SCORE_METHODS = [name for name in METHODS if name != "map-elites"]
"""Those that need no measures, and so suit any task."""

_GUESSES = np.random.default_rng(0).standard_normal(200_003)


def searcher(method, size, seed=0, origin=None, **settings):
    def prior(samples):
        return _GUESSES[((samples[:, None] + 1000 * seed) * size + np.arange(size)) % len(_GUESSES)]

    return make_searcher(method, settings, Start(size, np.random.default_rng(seed), prior, origin))


def climb(searcher, function, evaluations):
    """The best genome among the first generations that hold this many."""
    best, best_score = None, -np.inf
    while evaluations > 0 and len(genomes := searcher.ask()):
        scores = function(genomes)
        if scores.max() > best_score:
            best, best_score = genomes[scores.argmax()].copy(), scores.max()
        searcher.tell(scores)
        evaluations -= len(genomes)
    return best
