"""What --mask needs of a task: a wrapper that makes the action mask the last part of each observation.

So the mask is traced, pooled and audited as any observation is. The network does not read it, and the decoder does.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from toddle.core.errors import InputError
from toddle.core.spaces import describe_actions
from toddle.policy.inputs_outputs import decoder, one_by_one
from toddle.policy.masks import flat_mask, maskable

_METHOD, _ENTRY = "action_masks", "action_mask"


class ActionMask(gymnasium.Wrapper):
    """Observes a pair: the task's own observation, and the flat mask of the next action.

    The mask comes from the outermost `action_masks()` method, or if there is none from `info["action_mask"]`.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        if isinstance(switches := env.action_space, spaces.MultiBinary):
            # As in sb3-contrib, each switch is a choice of two, and its mask has an entry for off and one for on.
            self.action_space = spaces.MultiDiscrete(np.full(switches.shape, 2), np.int8)
        actions = maskable(describe_actions(self.action_space))
        method = env.get_wrapper_attr(_METHOD) if env.has_wrapper_attr(_METHOD) else None
        self._method, self._counts = method if callable(method) else None, actions.counts
        self.observation_space = spaces.Tuple([env.observation_space, spaces.MultiBinary(actions.size)])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed) if options is None else self.env.reset(seed=seed, options=options)
        if self._method is None and _ENTRY not in info:
            raise InputError(
                '--mask needs an action mask, but this task has no action_masks() method, and no "action_mask" in the '
                "info that its reset returns. Give it one of those, or leave --mask out."
            )
        return (observation, self._mask(info)), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # No action follows the last step, so that needs no mask.
        mask = np.zeros(sum(self._counts), np.float32) if terminated or truncated else self._mask(info)
        return (observation, mask), reward, terminated, truncated, info

    def _mask(self, info: dict[str, Any]) -> np.ndarray:
        if self._method is not None:
            return flat_mask(self._method(), self._counts)
        if _ENTRY not in info:
            raise InputError('A step\'s info has no "action_mask". Only the last step of an episode may lack it.')
        return flat_mask(info[_ENTRY], self._counts)


def first_allowed(env: gymnasium.Env, observation: Any) -> Any:
    """Return the first action that an `ActionMask`'s observation allows. Many tasks raise an error on any other."""
    space = describe_actions(env.action_space)
    return one_by_one(space, decoder(space)(observation[-1][None]))[0]
