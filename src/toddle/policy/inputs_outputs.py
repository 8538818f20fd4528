"""From an environment's observations to a network's inputs, and from its raw outputs to valid actions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium.spaces import flatten
from numpy.typing import ArrayLike

from toddle.core.arrays import Floats, Keys
from toddle.core.errors import RunError
from toddle.core.randomness import derive, unit_interval
from toddle.core.spaces import ActionSpace, Box, Choices, Group, NumberType, Space, type_range

Flattener = Callable[[Any], np.ndarray]
Decoder = Callable[[Floats], np.ndarray]


def flattener(space: Space) -> Flattener:
    """Return a function from an observation to its numbers, shape (space.size,), in Gymnasium's order.

    Numbers keep their values whatever type the space declares, so 1.5 in a Box of integers stays 1.5. The result may
    share memory with the observation.
    """
    if isinstance(space, Choices):
        return cast(Flattener, partial(flatten, space.build()))
    if not isinstance(space, Group):
        return partial(_numbers, space.size)
    parts = list(zip(space.names or range(len(space.parts)), map(flattener, space.parts), strict=True))
    return lambda observation: np.concatenate([flatten_part(observation[key]) for key, flatten_part in parts])


def batch_flattener(space: Space) -> Flattener:
    """Return a function from a vector environment's observations to their numbers, shape (batch, space.size).

    Each row is what `flattener` gives, as float32.
    """
    if isinstance(space, Choices):
        return partial(_one_hot, space)
    if not isinstance(space, Group):
        return lambda batch: np.asarray(batch, np.float32).reshape(-1, space.size)
    parts = list(zip(space.names or range(len(space.parts)), map(batch_flattener, space.parts), strict=True))
    return lambda batch: np.hstack([flatten_part(batch[key]) for key, flatten_part in parts])


def _one_hot(space: Choices, batch: Any) -> np.ndarray:
    choices = np.asarray(batch, np.int64).reshape(-1, len(space.counts)) - space.starts
    if ((choices < 0) | (choices >= space.counts)).any():
        raise RunError(f"The task gave an observation that is outside its space, {space.build()}.")
    numbers = np.zeros((len(choices), space.size), np.float32)
    np.put_along_axis(numbers, choices + np.cumsum(space.counts) - space.counts, 1, axis=1)
    return numbers


def _numbers(size: int, observation: Any) -> np.ndarray:
    return np.asarray(observation, np.float32).reshape(size)


def decoder(space: ActionSpace) -> Decoder:
    """Return a function from raw outputs, shape (batch, outputs), to actions, shape (batch, *space.shape)."""
    if isinstance(space, Box):
        return _box_decoder(space)
    if isinstance(space, Choices):
        return _choices_decoder(space)
    return lambda raw: (raw > 0).astype(np.int8).reshape(-1, *space.shape)


def one_by_one(space: ActionSpace, actions: np.ndarray) -> Sequence[Any]:
    """Split a batch of decoded actions into single ones, of the type that Gymnasium's `space.sample()` gives."""
    if isinstance(space, Box) and not space.shape:
        return [actions[row, ...] for row in range(len(actions))]
    return list(actions)


def perturb(space: ActionSpace, raw: Floats, uniform: Floats) -> Floats:
    """Add the noise that makes decoding a random draw. `uniform` is in (0, 1), shaped like `raw`.

    Choices follow the softmax and switches the sigmoid. Zero outputs give uniformly random actions in any bounded
    space, a Box included, which is how the random-action baseline plays.
    """
    if isinstance(space, Choices):
        return raw - np.log(-np.log(uniform))
    return raw + np.log(uniform / (1 - uniform)) * (0.5 if isinstance(space, Box) else 1.0)


def perturb_by_seed(space: ActionSpace, raw: Floats, seeds: Keys, steps: ArrayLike) -> Floats:
    """Apply `perturb`, with noise that depends only on each row's episode seed and step number."""
    # Counters start high, clear of those that a task derives from the same seed.
    keys = derive(seeds, 2**48 + np.asarray(steps, np.int64))
    return perturb(space, raw, unit_interval(derive(keys[:, None], np.arange(raw.shape[1]))))


def _choices_decoder(space: Choices) -> Decoder:
    # Raw outputs are compared, because tanh saturates and would tie.
    if not space.shape:
        return lambda raw: (raw.argmax(axis=1) + space.starts[0]).astype(space.dtype, copy=False)
    edges = np.cumsum(space.counts)[:-1]

    def decode(raw: Floats) -> np.ndarray:
        chosen = np.stack([part.argmax(axis=1) for part in np.split(raw, edges, axis=1)], axis=1)
        return (chosen + space.starts).astype(space.dtype, copy=False).reshape(-1, *space.shape)

    return decode


class BoxMap(NamedTuple):
    """An action is `middle + half * tanh(raw)` where `bounded`, else `middle + raw`, kept between the bounds.

    With one bound, `middle` is that bound. An unbounded action stays within its type. All the arrays are flat.
    """

    middle: Floats
    half: Floats
    bounded: np.ndarray
    low: Floats
    high: Floats
    whole: bool
    """Whether actions are rounded."""

    @classmethod
    def of(cls, space: Box) -> BoxMap:
        low, high = space.bounds()
        bounded = np.isfinite(low) & np.isfinite(high)
        bottom = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))
        half = np.where(bounded, high / 2 - bottom / 2, 0)
        lowest, highest = _castable_range(space.dtype)
        low, high = np.where(np.isfinite(low), low, lowest), np.where(np.isfinite(high), high, highest)
        return cls(bottom + half, half, bounded, low, high, not space.dtype.startswith("float"))


def _castable_range(dtype: NumberType) -> tuple[float, float]:
    """Return the type's range in numbers that float32 holds exactly. Rounded up, the top would wrap round."""
    lowest, highest = type_range(dtype)
    if highest > 2**24 and not dtype.startswith("float"):
        highest = float(np.nextafter(np.float32(highest), np.float32(0)))
    return lowest, highest


def _box_decoder(space: Box) -> Decoder:
    middle, half, bounded, low, high, whole = BoxMap.of(space)
    all_bounded = bounded.all()

    def decode(raw: Floats) -> np.ndarray:
        offset = half * np.tanh(raw)
        actions = middle + (offset if all_bounded else np.where(bounded, offset, raw))
        actions = np.minimum(np.maximum(np.rint(actions) if whole else actions, low), high)
        return actions.astype(space.dtype).reshape(-1, *space.shape)

    return decode
