"""Making the state of a search, new or from a checkpoint. Whatever cannot work is refused here, before any play."""

import numpy as np

from toddle.analysis.solved import Losses
from toddle.core import limits
from toddle.core.arrays import Arrays, Floats
from toddle.core.errors import InputError
from toddle.core.kinds import kind_of_hardware
from toddle.core.randomness import Stream, generator
from toddle.experiments.evolve.checkpoint import CHECKPOINT, restore_checkpoint
from toddle.experiments.evolve.history import Snapshots, record_of_bests
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.evolve.state import PartialGeneration, SearchState
from toddle.experiments.limits import Tally
from toddle.experiments.setup import Setup
from toddle.experiments.target import Target
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.search.base import Start
from toddle.search.methods import checked_genomes, make_searcher
from toddle.search.state import stored_field, unstorable_message

_SNAPSHOT_GENOMES = 32


def open_search(setup: Setup[EvolveOptions], store: Store | None = None, *, lean: bool = False) -> SearchState:
    """Return the search at the checkpoint in `store`, if there is one, or else at its beginning.

    A `lean` search keeps no snapshots or diversity of its population and, in memory, no checkpoint.
    """
    checkpoint = store.get(CHECKPOINT) if store else None
    search = _new_search(setup, *_origin(setup, checkpoint), lean)
    if checkpoint:
        restore_checkpoint(search, checkpoint)
    elif setup.options.out:
        for attribute, kind in search.searcher.unstorable_attributes().items():
            raise InputError(f"This run could not be resumed. {unstorable_message(attribute, kind)}")
    return search


def restarted_search(setup: Setup[EvolveOptions], earlier: SearchState) -> SearchState:
    """Return a search at its beginning, from the same `--from` policy as an earlier one, whose file may be gone."""
    return _new_search(setup, earlier.origin, earlier.scaling if len(earlier.origin) else None, lean=False)


def _origin(setup: Setup[EvolveOptions], checkpoint: Arrays | None) -> tuple[Floats, Scaling | None]:
    """Return the `--from` policy's genome and scaling. A checkpoint holds both, so the policy's file may be gone."""
    if checkpoint:
        return stored_field(checkpoint, "origin"), None
    policy = setup.options.origin()
    return (policy.genome, policy.scaling) if policy else (np.empty(0, np.float32), None)


def _new_search(setup: Setup[EvolveOptions], origin: Floats, scaling: Scaling | None, lean: bool) -> SearchState:
    options, network = setup.options, setup.architecture
    random = generator(setup.seed, Stream.SEARCHER)
    prior = Guesses(network, options.prior, options.prior_scale, setup.seed, range(0)).draw
    start = Start(network.size, random, prior, origin if len(origin) else None, network, options.scale_observations)
    searcher = make_searcher(options.method, options.settings, start)
    genomes = checked_genomes(searcher.ask(), network.size)
    if not len(genomes):
        raise InputError("The searcher's first ask() gave no genomes.")
    if len(genomes) * (options.episodes or 1) > limits.MAX_GENERATION_NUMBERS:
        raise InputError(
            f"A generation is limited to {limits.MAX_GENERATION_NUMBERS:,} episodes. Give fewer --episodes."
        )
    mean, gain = scaling or (np.zeros(network.inputs, np.float32), np.ones(network.inputs, np.float32))
    running = options.scale_observations and type(searcher).adapts_scaling(searcher)
    bests, members = record_of_bests(network, running), searcher.members()
    # Hardware cannot play the hundreds of episodes that it takes to rule out a rare loss.
    on_hardware = kind_of_hardware(options.engine) is not None
    target = np.inf if options.target is None else options.target
    return SearchState(
        setup=setup,
        origin=origin,
        random=random,
        searcher=searcher,
        genomes=genomes,
        partial=PartialGeneration(),
        scaling_mean=mean,
        scaling_gain=gain,
        tally=Tally(),
        target=Target(target, setup.selection_episodes, on_hardware, setup.costs.scoring_ratio),
        losses=None if options.threshold is None or on_hardware else Losses(options.threshold),
        best=bests.rows[:1].copy(),
        past_bests=bests,
        snapshots=None if lean else Snapshots(network, len(members[0]) if members else _SNAPSHOT_GENOMES, running),
    )
