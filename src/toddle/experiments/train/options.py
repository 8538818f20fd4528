"""The options of `train`, and those of a search that it refuses."""

from typing import Any, Self

from pydantic import model_validator

from toddle.core.errors import InputError
from toddle.core.validation import parse
from toddle.experiments.generations.options import GenerationOptions, decided
from toddle.experiments.limits import Budget
from toddle.experiments.options import Assignments, CpuEngineName, Hidden, option
from toddle.experiments.setup import Setup
from toddle.learning.settings import PPO, PpoSettings
from toddle.policy.architecture import Architecture
from toddle.tasks.task import Independence

_USE_EVOLVE = "Leave it out, or use toddle evolve."
REFUSED = {
    "method": f"train has one method, {PPO}. For the others, use toddle evolve.",
    "recurrent": f"train cannot fit a --recurrent network. {_USE_EVOLVE}",
    "mirror": f"train cannot fit a --mirror network. {_USE_EVOLVE}",
    "metric": f"train learns from the reward of each step, and cannot aim at a --metric. {_USE_EVOLVE}",
    "ray": f"train runs on one machine, and takes no --ray. {_USE_EVOLVE}",
    "episodes": "train takes no --episodes. An update's size is --set environments times --set horizon.",
    "prior": "train guesses no weights, and takes no --prior.",
    "prior_scale": "train guesses no weights, and takes no --prior-scale.",
}
"""The options that must keep their defaults, each with the reason."""
_MULTIPLY_ADDS_AN_OPERATION = 4
"""The learner's matrix products do about so many multiply-adds in the time of one of a task's operations."""
_SIGMA_FROM_A_POLICY = 0.2
"""The noise that suits a new network would topple a policy that has learnt to walk."""


class TrainOptions(GenerationOptions):
    command = "train"
    method: Any = PPO
    settings: Assignments = option({}, "KEY=VALUE, a setting of PPO. Repeat it for more.", "--set")
    hidden: Hidden = option((64, 64), "Hidden layer sizes, such as 128,128, or none.")
    episodes: Any = None
    engine: CpuEngineName = option("auto", "What plays the episodes.")
    budget: Budget | None = option(
        None, "Stop once this many episodes have ended. Default, with no limit: by the task."
    )
    generations: Budget | None = option(None, "Stop after this many updates.")

    @model_validator(mode="after")
    def _nothing_refused(self) -> Self:
        for name, reason in REFUSED.items():
            if getattr(self, name) != TrainOptions.model_fields[name].default:
                raise InputError(reason)
        return self

    def parsed_settings(self) -> PpoSettings:
        return parse(PpoSettings, self.settings, f"Settings of {PPO}")

    def learning_operations(self, architecture: Architecture) -> float:
        settings = self.parsed_settings()
        parameters = architecture.size + settings.critic(architecture).size
        return 3 * settings.sizes(compiled=True).epochs * parameters / _MULTIPLY_ADDS_AN_OPERATION


def resolve(setup: Setup[TrainOptions]) -> Setup[TrainOptions]:
    """Take the network of the `--from` policy, and decide the settings and the budget."""
    origin, task, settings = setup.options.origin(), setup.task, setup.options.parsed_settings()
    if origin and (origin.architecture.recurrent != "none" or origin.architecture.mirror):
        raise InputError(
            f"train cannot fit the --from policy's {origin.architecture.label} network. Use toddle evolve."
        )
    if task.independence is Independence.NONE and not settings.environments:
        raise InputError(
            f"train plays many copies of a task at once, and {task.spec.name} may not allow that. If it does, say how "
            "many with --set environments=32. Otherwise use toddle evolve."
        )
    critic = settings.critic(origin.architecture if origin else setup.architecture)
    filled = {"entropy": settings.entropy_bonus(task.action_space), "critic_width": critic.hidden[0]}
    filled["sigma"] = _SIGMA_FROM_A_POLICY if origin and not settings.sigma else settings.first_sigma(task.action_space)
    return decided(setup, origin, filled)
