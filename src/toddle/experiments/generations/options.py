"""The options that `evolve` and `train` share, and the defaults that follow from the task or the `--from` policy."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Literal, Self

from pydantic import field_serializer, model_validator

from toddle.core.errors import InputError, require
from toddle.core.kinds import or_shipped
from toddle.core.validation import Model
from toddle.experiments.limits import LimitedOptions, default_budget
from toddle.experiments.options import Assignments, SearchOptions, option
from toddle.experiments.setup import Setup
from toddle.policy.policy import Policy
from toddle.search.methods import method_name


class _MethodOptions(SearchOptions):
    """These have a class of their own so that they are listed before the limits."""

    method: Any = None
    settings: Assignments = option({}, "KEY=VALUE, a setting of the method. Repeat it for more.", "--set")
    start_from: Any = option(None, "A run or policy.json to start from. It decides the network.", "--from")


class GenerationOptions(LimitedOptions, _MethodOptions):
    scale_observations: bool = option(True, "Standardise the inputs. The policy stores how.")
    log: Literal["tensorboard"] | None = option(None, "Give tensorboard to write its event files in the run's folder.")

    @model_validator(mode="wrap")
    @classmethod
    def _checked(cls, data: Any, validate: Any) -> Self:
        if isinstance(data, Mapping) and "from" in data and "start_from" not in data:
            data = {"start_from" if name == "from" else name: value for name, value in data.items()}
        options = validate(data)
        options.parsed_settings()
        return options

    @field_serializer("method")
    def _method_name(self, method: Any) -> str:
        return method_name(method)

    @field_serializer("start_from")
    def _origin_name(self, origin: Any) -> str | None:
        if isinstance(origin, str | PathLike):
            return str(fspath(origin))
        return None if origin is None else repr(self.origin())

    def parsed_settings(self) -> Model:
        """Return the method's settings, checked and with their defaults."""
        raise NotImplementedError

    def origin(self) -> Policy | None:
        """Return the `--from` policy, or None."""
        given = self.start_from
        if isinstance(given, str | PathLike):
            return Policy.load(or_shipped(given))
        if given is not None and not isinstance(given := getattr(given, "policy", given), Policy):
            raise InputError(f"start_from should be a run, a policy or the path of one, not {self.start_from!r:.60}.")
        return given


def decided[Options: GenerationOptions](
    setup: Setup[Options], origin: Policy | None, settings: Mapping[str, Any]
) -> Setup[Options]:
    """Take the network of the `--from` policy, and fill in the budget and the settings, some of which are given."""
    options, architecture = setup.options, setup.architecture
    if options.log and not options.out:
        raise InputError("log writes in the run's folder. Give one with out.")
    if options.log:
        require("tensorboardX", "tensorboard")
    changes = {"settings": options.parsed_settings().model_dump(mode="json", exclude_none=True) | dict(settings)}
    if origin:
        setup.task.check_fits(origin)
        changes |= _network_of(origin, options)
        architecture = origin.architecture
    setup = replace(setup.with_options(**changes), architecture=architecture)
    return setup if options.limited else setup.with_default_budget(default_budget(setup))


def _network_of(origin: Policy, options: GenerationOptions) -> dict[str, Any]:
    """Return the options that describe a policy's network. One that was given otherwise is refused."""
    network = {name: value for name, value in origin.architecture if name in SearchOptions.model_fields}
    network |= {"mirror": bool(origin.architecture.mirror), "scale_observations": origin.scaling is not None}
    for name, value in network.items():
        if name in options.model_fields_set and getattr(options, name) != value:
            raise InputError(
                f"The --from policy has {name} = {value}, not {getattr(options, name)}. "
                "Leave that option out: the policy decides the network."
            )
    return network
