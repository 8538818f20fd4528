"""The options of `evolve`, and the defaults that follow from the task."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from toddle.core.validation import Model
from toddle.experiments.generations.options import GenerationOptions, decided
from toddle.experiments.options import Episodes, Hidden, option
from toddle.experiments.setup import Setup
from toddle.policy.policy import Policy
from toddle.search.methods import METHODS, check_method, is_searcher_object, parse_settings, searcher_class

_LARGEST_ORIGIN_STEP = 0.25
"""The largest default mutation of a `--from` policy, as a share of its root-mean-square weight."""


class EvolveOptions(GenerationOptions):
    command = "evolve"
    method: Annotated[Any, AfterValidator(check_method)] = option("cma", f"One of {', '.join(METHODS)}.")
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
    return decided(setup, origin, _steps_near(origin, setup.options) if origin else {})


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
    return {name: float(f"{shrink * default:.2g}") for name, default in defaults.items() if name not in given}
