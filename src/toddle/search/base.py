"""The contract that every searcher keeps: `ask` for genomes, then `tell` their scores. Higher is better."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from toddle.core import limits
from toddle.core.arrays import Arrays, Floats, Integers
from toddle.core.errors import InputError
from toddle.core.validation import Count, Model
from toddle.policy.architecture import Architecture
from toddle.search.state import AttributeReader, AttributeWriter, Stateful, fields

Size = Annotated[Count, Field(ge=1, le=limits.MAX_POPULATION)]
Population = Annotated[Count, Field(ge=2, le=limits.MAX_POPULATION)]
Scale = Annotated[float, Field(gt=0, le=1e6, strict=True)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
UNDECLARED = "(attributes)"
"""The stored name of a searcher's undeclared attributes. No attribute can have it."""
_DECLARABLE = (np.ndarray, np.generic, int, float, np.random.Generator, Stateful)


@dataclass(frozen=True)
class Start:
    """What a searcher starts with: all that it is told of its problem."""

    size: int
    """The length of a genome."""
    random: np.random.Generator
    """A generator that is private to the searcher, and seeded by the run."""
    prior: Callable[[Integers], Floats]
    """A function that returns the guesses with the given sample numbers, shape (samples, size)."""
    origin: Floats | None = None
    """The genome to search from, if the user gave one."""
    architecture: Architecture | None = None
    """The network that a genome fills."""
    scaled: bool = False
    """Whether the network's inputs are standardised."""


class PlayedGeneration(NamedTuple):
    """All that playing a generation showed. Its rows are in the order of `ask`."""

    scores: Floats
    """Each genome's mean return, or -inf if an episode failed. Shape (genomes,)."""
    returns: Floats
    """Each episode's return, or NaN if it failed. Shape (genomes, episodes)."""
    steps: Integers
    """The steps of all of a genome's episodes, shape (genomes,)."""
    measures: Floats | None
    """Each genome's mean of the metrics in `measure_names`, shape (genomes, measures). None if there are no names."""
    observation_totals: Floats | None
    """The count, sums and sums of squares of the raw observations, shape (1 + 2 * inputs,). None unless asked for."""


class Searcher(Stateful, ABC):
    """A subclass writes `ask` and `tell`. The other members that the loop calls are optional, and have defaults.

    It keeps its state in attributes, and is then checkpointed with no further code.
    Attributes that are not in `checkpoint_fields` are stored under their own names. The loop finds optional methods
    on the class, so that such an attribute cannot hide one.
    """

    Settings: ClassVar[type[Model]] = Model
    takes_origin: ClassVar[bool] = True
    step_settings: ClassVar[tuple[str, ...]] = ()
    """The settings that are distances between genomes, the first being the size of a mutation."""
    usual_steps: ClassVar[dict[str, float]] = {}
    """The size of each step setting whose default is None, in a search from a policy."""
    compares_generations: ClassVar[bool] = False
    """Whether it weighs scores from different generations against each other, and tries genomes again by itself.

    Each genome then has its own episode seeds, and by default one episode. The observation scaling must stay fixed.
    """
    measure_names: tuple[str, ...] = ()
    """The task's metrics that `tell` needs beside the scores."""
    wants_observation_totals: bool = False
    """Whether `tell_generation` needs the totals of the observations. It is read before each generation."""
    not_stored: ClassVar[tuple[str, ...]] = ()
    """Attributes that a checkpoint leaves out, so that a resumed search has them as `__init__` makes them."""
    checkpoint_fields = fields("random", "guessed")

    def __init__(self, start: Start, settings: Any = None) -> None:
        self.start, self.random = start, start.random
        self.settings: Any = settings or self.Settings()
        self.guessed = 0

    @abstractmethod
    def ask(self) -> Floats:
        """Return the next generation, shape (genomes, size). No genomes means that nothing is left to try."""

    @abstractmethod
    def tell(self, scores: Floats) -> None:
        """Take the scores of the last `ask`, shape (genomes,). A genome that failed scores -inf.

        With `measure_names`, a second argument has each genome's mean of those metrics, shape (genomes, measures).
        """

    def tell_generation(self, played: PlayedGeneration) -> None:
        """Take all that the last `ask` showed. A searcher that learns from more than the scores overrides this."""
        self.tell(played.scores, *(() if played.measures is None else (played.measures,)))

    def episodes_per_genome(self, usual: int) -> int:
        """Return the episodes that each genome of the last `ask` will play, unless the user has given `--episodes`."""
        return usual

    def observation_scaling(self) -> tuple[Floats, Floats] | None:
        """Return the mean and gain, each of shape (inputs,), that replace the run's first scaling from now on.

        None keeps the first scaling. A network sees `(observation - mean) * gain`.
        """
        return None

    def adapts_scaling(self) -> bool:
        """Tell whether `observation_scaling` may change during the run, so that each stored genome needs its own."""
        return type(self).observation_scaling is not Searcher.observation_scaling

    def final_archive(self) -> tuple[Floats, Floats, Integers, Floats] | None:
        """Return the elites that the run should store as its archive, and the grid of `measure_names` that holds them.

        The parts are the genomes (elites, size), scores (elites,), bins (measures,) and ranges (measures, 2).
        """
        return None

    def centre(self) -> Floats | None:
        """Return the searcher's own best estimate, if it has one that should beat the generation's best genome."""
        return None

    @property
    def has_centre(self) -> bool:
        """Whether a generation's candidate for champion may be a `centre`, and so a genome that was never scored."""
        return type(self).centre is not Searcher.centre

    def members(self) -> tuple[Floats, Floats] | None:
        """Return the population that outlives a generation, if any, with each member's last score or NaN."""
        return None

    def guess(self, count: int) -> Floats:
        """Return the next `count` genomes from the prior."""
        self.guessed += self.checked_count(count)
        return self.start.prior(np.arange(self.guessed - count, self.guessed))

    def noise(self, count: int) -> Floats:
        """Return standard normal numbers, shape (count, size)."""
        return self.random.standard_normal((self.checked_count(count), self.start.size))

    def checked_count(self, count: int) -> int:
        """Return `count`, unless so many genomes are too many for one generation."""
        if count * self.start.size > limits.MAX_GENERATION_NUMBERS:
            raise InputError(
                f"{count:,} genomes of {self.start.size:,} parameters are past the limit of "
                f"{limits.MAX_GENERATION_NUMBERS:,} numbers a generation. Use a smaller population or network."
            )
        return count

    def grown_count(self, first: int, factor: int) -> int:
        """Return `first * factor` genomes, or as near as keeps a default population within bounds."""
        return first * max(1, min(factor, 1024 // first, 2**22 // (first * self.start.size)))

    def state_arrays(self, prefix: str = "") -> Arrays:
        declared, undeclared = super().state_arrays(prefix), self.undeclared_state()
        writer = AttributeWriter(prefix + UNDECLARED, self._shared())
        return declared | writer.write(undeclared) if undeclared else declared

    def restore_state(self, arrays: Arrays, prefix: str = "") -> None:
        super().restore_state(arrays, prefix)
        reader = AttributeReader(arrays, prefix + UNDECLARED, self._shared())
        vars(self).update(reader.read(self.undeclared_state(), self.not_stored))

    def declared_state(self) -> dict[str, Any]:
        """Return the declared values. A user's subclass may lack one, or use its name for a value of another kind."""
        values = {name: getattr(self, attribute, None) for name, attribute in self.checkpoint_fields.items()}
        return {name: value for name, value in values.items() if isinstance(value, _DECLARABLE)}

    def undeclared_state(self) -> dict[str, Any]:
        """Return the other attributes that a checkpoint must hold, by name."""
        left_out = {*(self.checkpoint_fields[name] for name in self.declared_state()), *self.not_stored}
        return {
            name: value
            for name, value in vars(self).items()
            if name not in left_out
            and not isinstance(value, Start)
            and not (name == "settings" and isinstance(value, Model))
        }

    def unstorable_attributes(self) -> dict[str, str]:
        """Return the type that a checkpoint cannot store, for each attribute that holds one."""
        writer = AttributeWriter(UNDECLARED, self._shared())
        writer.write(self.undeclared_state())
        return writer.unstorable

    def _shared(self) -> list[Any]:
        """Return the objects that an undeclared attribute may refer to, and that are restored without it."""
        declared = (getattr(self, attribute, None) for attribute in self.checkpoint_fields.values())
        return [self, *(value if isinstance(value, _DECLARABLE) else None for value in declared)]


def growth(done: int, unit: int) -> int:
    """Return a factor that is 1 until `done` reaches `unit`, and then doubles whenever `done` quadruples.

    Sizes that grow so suit a short search and a long one, without knowing which this will be.
    """
    return 1 << ((done // unit).bit_length() + 1) // 2


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Hold matrix products to one thread.

    Threaded ones round differently on each machine, and their idle threads spin on the engine's cores.
    """
    return _blas().limit(limits=1, user_api="blas")
