"""The options of `evolve`, and the defaults that follow from the task."""

import math
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from toddle.core.console import say
from toddle.core.rounding import to_digits
from toddle.core.spaces import Box
from toddle.core.validation import Model
from toddle.experiments.costs import USUAL_STEP_LIMIT
from toddle.experiments.generations.options import GenerationOptions, decided
from toddle.experiments.options import Episodes, Hidden, option
from toddle.experiments.setup import Setup
from toddle.policy.policy import Policy
from toddle.search.methods import METHODS, check_method, is_searcher_object, parse_settings, searcher_class

_LARGEST_ORIGIN_STEP = 0.25
"""The largest default mutation of a `--from` policy, as a share of its root-mean-square weight."""
_MANY_MOTORS, _MANY_WEIGHTS = 10, 4000
"""A large body has at least so many continuous actions, and so many weights in a linear network."""
_CHOICES = {"method", "settings", "hidden", "recurrent"}
"""A user who gives one of these has chosen the search."""


class EvolveOptions(GenerationOptions):
    command = "evolve"
    method: Annotated[Any, AfterValidator(check_method)] = option(
        "cma", f"One of {', '.join(METHODS)}. Default: cma, or for a large body pgpe on a linear network."
    )
    hidden: Hidden = option((16,), "Hidden layer sizes, such as 4,4, or none.")
    episodes: Episodes | None = option(  # type: ignore[assignment]
        None, "Episodes for each network. Default: one at first, and more as the search goes on."
    )

    def parsed_settings(self) -> Model:
        return parse_settings(self.method, self.settings)

    @property
    def can_restart(self) -> bool:
        return not is_searcher_object(self.method)


def resolve(setup: Setup[EvolveOptions]) -> Setup[EvolveOptions]:
    """Take the network of the `--from` policy, and decide the method's settings and the budget."""
    origin = setup.options.origin()
    if not (origin or _CHOICES & setup.options.model_fields_set) and _is_large_body(setup):
        setup = _for_large_body(setup)
    return decided(setup, origin, _steps_near(origin, setup.options) if origin else {})


def _is_large_body(setup: Setup[EvolveOptions]) -> bool:
    actions = setup.task.action_space
    return isinstance(actions, Box) and actions.size >= max(_MANY_MOTORS, _MANY_WEIGHTS / setup.architecture.inputs)


def _for_large_body(setup: Setup[EvolveOptions]) -> Setup[EvolveOptions]:
    """Choose PGPE on a linear network. With so many weights, it learns far sooner than CMA-ES.

    A body that loses its survival bonus before it can stay up only learns to dive, so the bonus goes gradually.
    """
    network, limit = setup.architecture.changed(hidden=()), setup.task.spec.max_steps or USUAL_STEP_LIMIT
    sigma = 0.45 / math.sqrt(network.inputs)
    steps = {"sigma": sigma, "max_speed": sigma * math.sqrt(network.size) / 14}
    settings = {name: to_digits(size) for name, size in steps.items()}
    settings |= {"population": 128, "generation_steps": 30 * limit, "bonus_ramp": math.ceil(0.6 * limit)}
    setup.engine.admit(network)
    say("This is a large body, so the search is pgpe on a linear network. Give --method to choose another.")
    changes = {"method": "pgpe", "hidden": (), "settings": settings, "episodes": setup.options.episodes or 1}
    return replace(setup.with_options(**changes), architecture=network)


def _steps_near(origin: Policy, options: EvolveOptions) -> dict[str, float]:
    """Return smaller steps than the method's defaults, if those would wipe out a policy whose weights are small."""
    kind = searcher_class(options.method)
    if not (kind and kind.step_settings):
        return {}
    defaults = {name: kind.Settings.model_fields[name].default or kind.usual_steps[name] for name in kind.step_settings}
    typical_weight = float(np.sqrt(np.mean(np.square(origin.genome, dtype=float))))
    shrink = _LARGEST_ORIGIN_STEP * typical_weight / defaults[kind.step_settings[0]]
    if not 0 < shrink < 1:
        return {}
    given = options.parsed_settings().model_fields_set
    return {name: to_digits(shrink * default) for name, default in defaults.items() if name not in given}
