"""How large a cell's repeats are, in episodes and in bytes, and how many of them should advance together."""

import math

from toddle.analysis.returns import BLOCK_RETURNS
from toddle.experiments.costs import MINUTE_OF_OPERATIONS
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.limits import LimitedOptions
from toddle.experiments.options import GuessOptions, SearchOptions
from toddle.experiments.setup import Setup
from toddle.experiments.timing import GUESS_SCORES
from toddle.experiments.train.options import TrainOptions
from toddle.studies.playing.lockstep import FULL_BATCH
from toddle.studies.playing.repeat import CURVE_POINTS, FRESH_POINTS, episodes_under_way

_LOSABLE_REAL_EPISODES, _MOST_LOSABLE_EPISODES = 20_000, 20_000_000
"""The most work that a crash may lose is a minute or two, which is so many real episodes, or the cheapest ones."""
FEWEST_SAMPLES = 10
"""A study that is sized to a time never lowers its samples below this."""
MOST_DRAWN_TASKS = 8
"""Later tasks get no figures of their own in the report."""
_MOST_TOGETHER = 500
_MOST_GENES_TOGETHER = 50_000


def _first_batch_episodes(setup: Setup) -> int:
    if isinstance(setup.options, GuessOptions):
        return setup.options.samples * setup.options.episodes
    if isinstance(setup.options, TrainOptions):
        return episodes_under_way(setup)
    search = open_search(setup.narrowed(EvolveOptions), lean=True)
    return len(search.genomes) * search.episodes_each()


def repeat_episodes(setup: Setup) -> float:
    """Return about how many episodes a repeat plays in all. It is infinite if only the clock limits the search."""
    options, searched = setup.options, float(_first_batch_episodes(setup))
    if isinstance(options, LimitedOptions):
        by_steps = (options.budget_steps or 0) / (setup.task.spec.max_steps or 1)
        searched = min(
            filter(None, [options.budget, searched * (options.generations or 0), by_steps]), default=math.inf
        )
    return searched + 2 * setup.final_episodes


def group_size(setup: Setup) -> int:
    """Return how many repeats advance together, or 0 if each is long enough to need checkpoints of its own."""
    if isinstance(setup.options, LimitedOptions) and setup.options.seconds:
        return 0  # A shared clock would charge each repeat for the others.
    costs, at_once = setup.costs, _first_batch_episodes(setup)
    filling = costs.affordable(128 * setup.engine.workers, FULL_BATCH)
    useful = max(1, min(filling // at_once, _MOST_TOGETHER, _MOST_GENES_TOGETHER // setup.architecture.size))
    if isinstance(setup.options, TrainOptions):
        useful = 1  # It steps environments of its own, so repeats have no batches to share.
    if costs.audited:
        useful = min(useful, max(1, _LOSABLE_REAL_EPISODES // (GUESS_SCORES * setup.final_episodes)))
    losable = max(_LOSABLE_REAL_EPISODES, min(_MOST_LOSABLE_EPISODES, costs.episodes_within(MINUTE_OF_OPERATIONS)))
    return min(useful, int(losable / repeat_episodes(setup)))


def cell_bytes(options: SearchOptions, genome_size: int, seeds: int) -> int:
    """Return about how many bytes a study stores of one cell."""
    returns = min(options.samples * options.episodes, BLOCK_RETURNS) if isinstance(options, GuessOptions) else 0
    return 8 * returns + seeds * (4 * genome_size + 24 * CURVE_POINTS + 20 * FRESH_POINTS + 1000)
