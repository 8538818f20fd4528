"""The settings of PPO. Reading them loads no compiler."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field

from toddle.core import limits
from toddle.core.errors import InputError
from toddle.core.rounding import to_digits
from toddle.core.spaces import ActionSpace
from toddle.core.validation import Model, parse
from toddle.policy.architecture import Architecture
from toddle.search.base import Scale, Share, Size, growth

PPO = "ppo"


class Sizes(NamedTuple):
    """The size of an update."""

    environments: int
    horizon: int
    epochs: int

    @property
    def steps(self) -> int:
        return self.environments * self.horizon


_COMPILED, _REAL = Sizes(256, 16, 4), Sizes(32, 64, 10)
"""A real step costs far more than learning from it, so real environments get more updates from the same steps."""
_GROWTH_UNIT, _LARGEST_GROWTH = 800_000, 8
_LEAST_CRITIC_WIDTH, _MOST_CRITIC_WIDTH = 128, 512
_ENTROPY, _MOST_ENTROPY = 0.14, 0.02
_NOISE, _LEAST_SIGMA = 3.0, 0.55
"""Many motors get less noise and bonus each than few do. With too little, a body learns to stand still and stays so."""


class PpoSettings(Model):
    """docs/training.md says what each means. One that is None follows from the engine, the actions or the network."""

    environments: Size | None = None
    horizon: Size | None = None
    epochs: Size | None = None
    minibatches: Size = 4
    learning_rate: Annotated[float, Field(gt=0, le=1, strict=True)] = 1e-3
    target_kl: Share = 0.02
    discount: Share = 0.99
    gae_lambda: Share = 0.93
    clip: Scale = 0.2
    entropy: Share | None = None
    sigma: Annotated[float, Field(ge=1e-6, le=1e6, strict=True)] | None = None
    max_grad_norm: Scale = 1.0
    critic_width: Size | None = None

    def sizes(self, compiled: bool) -> Sizes:
        given = self.model_dump(include=set(Sizes._fields), exclude_none=True)
        return (_COMPILED if compiled else _REAL)._replace(**given)

    def grown(self, first: Sizes, steps: int, actor: Architecture) -> Sizes:
        """Return the sizes after so many steps. Small updates learn fastest at first, and large ones go further."""
        room = limits.MAX_GENERATION_NUMBERS // (first.steps * (actor.inputs + actor.outputs))
        factor = 1 if self.horizon else min(growth(steps, _GROWTH_UNIT), _LARGEST_GROWTH, room)
        return first._replace(horizon=factor * first.horizon)

    def first_sigma(self, actions: ActionSpace) -> float:
        return self.sigma or round(min(1.0, max(_LEAST_SIGMA, _NOISE / actions.size)), 2)

    def entropy_bonus(self, actions: ActionSpace) -> float:
        usual = min(_MOST_ENTROPY, _ENTROPY / math.prod(actions.shape) ** 2)
        return to_digits(usual) if self.entropy is None else self.entropy

    def critic(self, actor: Architecture) -> Architecture:
        width = self.critic_width or min(_MOST_CRITIC_WIDTH, max((_LEAST_CRITIC_WIDTH, *actor.hidden)))
        return parse(Architecture, {"inputs": actor.inputs, "outputs": 1, "hidden": (width, width)}, "The critic")

    def check(self, actor: Architecture, sizes: Sizes) -> None:
        """Refuse sizes that cannot work."""
        if (samples := sizes.steps) < max(2, self.minibatches):
            raise InputError(
                f"An update of environments × horizon = {samples} steps is too small for {self.minibatches} "
                "minibatches. It needs a step for each, and at least two."
            )
        if samples * (actor.inputs + actor.outputs) > limits.MAX_GENERATION_NUMBERS:
            raise InputError(
                f"An update of {samples:,} steps is past the limit of {limits.MAX_GENERATION_NUMBERS:,} inputs and "
                "outputs. Give fewer environments or a shorter horizon, with --set."
            )
        if actor.outputs > limits.MAX_TRAINED_OUTPUTS:
            raise InputError(
                f"PPO is limited to {limits.MAX_TRAINED_OUTPUTS:,} outputs, and these actions need {actor.outputs:,}. "
                "Use toddle evolve."
            )
        self.critic(actor)
