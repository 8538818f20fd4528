"""What a run stores of its options, and of how its engine was chosen, so that `resume` chooses alike."""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, JsonValue, NonNegativeInt

from toddle.core.validation import Model, parse
from toddle.policy.architecture import Activation, Recurrence
from toddle.policy.priors import Prior


class StoredOptions(BaseModel):
    """The stored options of a run, or of a study's cell, that readers need. A subclass may declare more.

    `experiments.options` says what each means, and checks them for a run that is to play. This model checks only
    their types, so that every run opens, whichever command or release stored it. One that a run lacks is empty here.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    task: str = ""
    engine: str = ""
    threshold: float | None = None
    hidden: tuple[int, ...] = ()
    activation: Activation = "tanh"
    recurrent: Recurrence = "none"
    stochastic: bool = False
    prior: Prior = "normal"
    prior_scale: float = 1.0
    scale_observations: bool = False
    episodes: int | None = None
    final_episodes: int | None = None
    samples: int = 0
    method: str = ""
    settings: dict[str, JsonValue] = {}
    start_from: str | None = None
    budget: int | None = None
    budget_steps: int | None = None
    generations: int | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, stored: Mapping[str, object]) -> Self:
        return parse(cls, stored, "The run's options")


class RunOptions(StoredOptions):
    """The stored options of a whole run, which unlike a cell has one seed."""

    seed: int


class AuditResult(Model):
    """Whether a compiled copy of an environment agreed with the real one, on so many real episodes."""

    episodes: NonNegativeInt
    agrees: bool


class EngineChoice(Model):
    automatic: bool = False
    """Whether the user left the engine to toddle, which may then change it."""
    default_budget: bool = False
    """Whether toddle chose the budget to suit the engine, so that another engine needs another budget."""
    reason: str | None = None
    """Why no faster engine was taken."""
    failed_audit: AuditResult | None = None
    """The audit that moved the run to the real environment."""

    @property
    def may_fall_back(self) -> bool:
        """Whether a failed audit moves the run to the real environment, instead of ending it."""
        return self.automatic and self.failed_audit is None
