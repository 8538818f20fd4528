"""The options of `evolve`, and the defaults that follow from the task."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike, fspath
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, field_serializer, model_validator

from toddle.core.errors import InputError
from toddle.core.kinds import or_shipped
from toddle.experiments.limits import LimitedOptions, default_budget
from toddle.experiments.options import Assignments, Episodes, Hidden, SearchOptions, option
from toddle.experiments.setup import Setup
from toddle.policy.policy import Policy
from toddle.search.methods import METHODS, check_method, is_searcher_object, method_name, parse_settings, searcher_class

_LARGEST_ORIGIN_STEP = 0.25
"""The largest default mutation of a `--from` policy, as a share of its root-mean-square weight."""


class _MethodOptions(SearchOptions):
    """These have a class of their own so that they are listed before the limits."""

    method: Annotated[Any, AfterValidator(check_method)] = option("cma", f"One of {', '.join(METHODS)}.")
    settings: Assignments = option({}, "KEY=VALUE, a setting of the method. Repeat it for more.", "--set")
    start_from: Any = option(None, "A run or policy.json to start from. It decides the network.", "--from")


class EvolveOptions(LimitedOptions, _MethodOptions):
    hidden: Hidden = option((16,), "Hidden layer sizes, such as 4,4, or none.")
    scale_observations: bool = option(True, "Standardise the inputs. The policy stores how.")
    episodes: Episodes | None = option(  # type: ignore[assignment]
        None, "Episodes for each network. Default: one at first, and more as the search goes on."
    )

    @model_validator(mode="wrap")
    @classmethod
    def _checked(cls, data: Any, validate: Any) -> Self:
        if isinstance(data, Mapping) and "from" in data and "start_from" not in data:
            data = {"start_from" if name == "from" else name: value for name, value in data.items()}
        options = validate(data)
        parse_settings(options.method, options.settings)
        return options

    @field_serializer("method")
    def _method_name(self, method: Any) -> str:
        return method_name(method)

    @field_serializer("start_from")
    def _origin_name(self, origin: Any) -> str | None:
        if isinstance(origin, str | PathLike):
            return str(fspath(origin))
        return None if origin is None else repr(self.origin())

    @property
    def can_restart(self) -> bool:
        return not is_searcher_object(self.method)

    def origin(self) -> Policy | None:
        """Return the `--from` policy, or None."""
        given = self.start_from
        if isinstance(given, str | PathLike):
            return Policy.load(or_shipped(given))
        if given is not None and not isinstance(given := getattr(given, "policy", given), Policy):
            raise InputError(f"start_from should be a run, a policy or the path of one, not {self.start_from!r:.60}.")
        return given


def resolve(setup: Setup[EvolveOptions]) -> Setup[EvolveOptions]:
    """Take the network of the `--from` policy, and decide the method's settings and the budget."""
    options, architecture = setup.options, setup.architecture
    settings = parse_settings(options.method, options.settings)
    decided: dict[str, Any] = {"settings": settings.model_dump(mode="json", exclude_none=True)}
    if origin := options.origin():
        setup.task.check_fits(origin)
        decided |= _network_of(origin, options)
        decided["settings"] |= _steps_near(origin, options)
        architecture = origin.architecture
    setup = replace(setup.with_options(**decided), architecture=architecture)
    return setup if options.limited else setup.with_default_budget(default_budget(setup))


def _network_of(origin: Policy, options: EvolveOptions) -> dict[str, Any]:
    """Return the options that describe a policy's network. One that was given otherwise is refused."""
    network = {name: value for name, value in origin.architecture if name in EvolveOptions.model_fields}
    network |= {"mirror": bool(origin.architecture.mirror), "scale_observations": origin.scaling is not None}
    for name, value in network.items():
        if name in options.model_fields_set and getattr(options, name) != value:
            raise InputError(
                f"The --from policy has {name} = {value}, not {getattr(options, name)}. "
                "Leave that option out: the policy decides the network."
            )
    return network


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
    given = parse_settings(options.method, options.settings).model_fields_set
    return {name: float(f"{shrink * default:.2g}") for name, default in defaults.items() if name not in given}
