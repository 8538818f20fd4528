"""Finding out by trial how far an environment's episodes are independent.

A plain Gymnasium loop plays one environment, one episode after another. Anything faster must first give the very same
episodes: in another order, in a new copy, and interleaved with a second copy.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from toddle.core.errors import InputError, suggest
from toddle.tasks.global_random import seed_globals
from toddle.tasks.loading.maker import layers, wrappers
from toddle.tasks.masks import first_allowed
from toddle.tasks.task import Independence, Task
from toddle.tasks.trial import carried_state
from toddle.tasks.trial.carried_state import generator_states
from toddle.tasks.trial.episodes import Recordings, Trial
from toddle.tasks.trial.last_actions import Path, with_last_actions_forgotten

DECLARATION = "toddle_independence"
"""With this attribute an environment asks for more care than the trial would give it."""
_STEPS = 10
"""The steps of the episode that shows whether a wrapper learns."""

_CONSEQUENCES = {
    Independence.ONE_PER_PROCESS: "Each worker plays one real episode at a time, since {}.",
    Independence.NONE: "One environment plays every real episode in order, and the run is not reproducible, since {}.",
}


def with_independence(task: Task, env: gymnasium.Env, constructed: dict[Path, Any], close: Callable[[], None]) -> Task:
    """Return the task with what the trial finds. Only `env` is open, and `close` is called before another is made.

    `constructed` holds the `small_values` that `env` had before it was first played.
    """
    trial = Trial(task)
    trial.check_interface(env)
    refuse_normalizers(env)
    declared, single_use = _declared(env), _keeps_box2d_world(trial, env)
    if declared is Independence.NONE:
        return _limited(replace(task, pace=trial.pace), declared, f"its {DECLARATION} says so")
    task, env = with_last_actions_forgotten(trial, env, constructed)
    recordings = Recordings(trial, env, only_starts=single_use)
    cause = _carried_state(trial, env, recordings, single_use)
    close()
    task = replace(task, flags=task.flags | trial.flags, pace=trial.pace)
    if cause:
        if any(not type(wrapper).__module__.startswith("gymnasium.") for wrapper in wrappers(env)):
            refuse_other_learners(task.make_env, task.spec.mask)
        return _limited(task, Independence.NONE, cause)
    if single_use:
        task = replace(task, single_use=True)
        with closing(task.make_lasting_env()) as renewed:
            recordings = Recordings(trial, renewed)
    return _with_copies_tried(task, trial, recordings, declared)


def _carried_state(trial: Trial, env: gymnasium.Env, recordings: Recordings, single_use: bool) -> str | None:
    """Return the reason, if there is one, that the seed does not decide an episode of the recorded environment."""
    if any(isinstance(wrapper, NormalizeReward) and wrapper.update_running_mean for wrapper in wrappers(env)):
        return "NormalizeReward scales rewards by those of earlier episodes"
    if cause := carried_state.unseeded_generator(trial, env):
        return cause
    if not recordings.replay_alone(env):
        return "the same seed and actions give another episode"
    if single_use:  # Only the starts could be compared, so no number may outlive a reset.
        cause = carried_state.number_that_outlives_reset(trial, env)
    else:
        cause = carried_state.counter_that_matters(trial, env, lambda: recordings.replay_alone(env))
    return cause or carried_state.rewound_by_seed(trial, env)


def _with_copies_tried(task: Task, trial: Trial, recordings: Recordings, declared: Independence) -> Task:
    with ExitStack() as copies:

        def new_copy() -> gymnasium.Env:
            return copies.enter_context(closing(task.make_lasting_env()))

        try:
            first = new_copy()
        except (Exception, SystemExit) as error:
            return _limited(task, Independence.NONE, f"it cannot be made a second time ({error!r:.80})")
        if not recordings.replay_alone(first):
            return _limited(task, Independence.NONE, "a new copy gives other episodes for the same seeds")
        if declared is Independence.ONE_PER_PROCESS:
            return _limited(task, declared, f"its {DECLARATION} says so")
        if trial.used_globals:
            cause = "the environment uses the global generator of random or np.random"
            return _limited(task, Independence.ONE_PER_PROCESS, cause)
        try:
            if recordings.replay_interleaved(first, new_copy()):
                return task
            cause = "two copies in one process change each other's episodes"
        except (Exception, SystemExit) as error:
            cause = f"two copies in one process fail ({error!r:.80})"
        with suppress(Exception):  # Closing one may close the simulator under the other.
            copies.close()
        return _limited(task, Independence.ONE_PER_PROCESS, cause)


def _limited(task: Task, independence: Independence, cause: str) -> Task:
    note, single_use = _CONSEQUENCES[independence].format(cause), task.single_use and independence != Independence.NONE
    return replace(task, independence=independence, independence_note=note, single_use=single_use)


def _declared(env: gymnasium.Env) -> Independence:
    word = env.get_wrapper_attr(DECLARATION) if env.has_wrapper_attr(DECLARATION) else Independence.FULL
    if word not in list(Independence):
        raise InputError(f'{DECLARATION} cannot be "{word}". {suggest(str(word), Independence)}')
    return Independence(word)


def _keeps_box2d_world(trial: Trial, env: gymnasium.Env) -> bool:
    """Return whether a Box2D world outlives a reset. That reorders its contacts, but changes no distribution."""
    world = getattr(env.unwrapped, "world", None)
    if type(world).__name__ != "b2World":
        return False
    env.reset(seed=trial.seed(0))
    return world is getattr(env.unwrapped, "world", None)


def refuse_normalizers(env: gymnasium.Env) -> None:
    """Refuse Gymnasium's NormalizeObservation unless it is frozen. A policy is useless without what it learnt."""
    for wrapper in wrappers(env):
        if isinstance(wrapper, NormalizeObservation) and wrapper.update_running_mean:
            raise _refusal(type(wrapper))


def refuse_other_learners(make_env: Callable[[], gymnasium.Env], masked: bool = False) -> None:
    """Refuse a user's wrapper that learns: it alone shows one episode in two ways, and not by chance."""

    def shown_by(layer: gymnasium.Env) -> list[Any]:
        return _passed_on(layer, env) if masked else _observations(layer)

    with closing(make_env()) as env:
        first, generators = shown_by(env), generator_states(env)
        repeats = [data_equivalence(shown_by(layer), shown_by(layer), exact=True) for layer in layers(env)]
        learners = [x for x, own, inner in zip(layers(env), repeats, repeats[1:], strict=False) if inner and not own]
        shown_by(env)
        if not learners or generators != generator_states(env):
            return
    with closing(make_env()) as env:
        if data_equivalence(first, shown_by(env), exact=True):
            raise _refusal(type(learners[0]))


def _passed_on(layer: gymnasium.Env, env: gymnasium.Env) -> list[Any]:
    """Return a layer's observations while the whole of a masked `env` is played. A layer alone may lack the mask."""
    seen = []

    def noting(method: Callable[..., Any], *given: Any, **named: Any) -> Any:
        result = method(*given, **named)
        seen.append(deepcopy(result[0]))
        return result

    reset, step = layer.reset, layer.step
    vars(layer).update(reset=partial(noting, reset), step=partial(noting, step))
    _observations(env, masked=True)
    vars(layer).update(reset=reset, step=step)
    return seen


def _observations(env: gymnasium.Env, masked: bool = False) -> list[Any]:
    """Return the first observations of an episode that always has the same seed and actions."""
    actions = deepcopy(env.action_space)
    actions.seed(0)
    seed_globals(0)
    seen = [deepcopy(env.reset(seed=0)[0])]
    for _ in range(_STEPS):
        action = first_allowed(env, seen[-1]) if masked else actions.sample()
        observation, _, terminated, truncated, _ = env.step(action)
        seen.append(deepcopy(observation))
        if terminated or truncated:
            break
    return seen


def _refusal(wrapper: type) -> InputError:
    return InputError(
        f"The wrapper {wrapper.__name__} changes observations by what it saw in earlier episodes, and a saved policy "
        "cannot hold that. Remove it and use --scale-observations, which stores the scaling in the policy."
    )
