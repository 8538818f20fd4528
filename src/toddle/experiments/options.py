"""Every option, declared once. The command line, the Python functions and study files all read these models."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BeforeValidator, Field, model_validator
from pydantic.fields import FieldInfo

from toddle.core import limits
from toddle.core.arguments import Arguments
from toddle.core.kinds import own_engines
from toddle.core.metric import MetricName
from toddle.core.validation import Count, Model
from toddle.core.wrapper_call import Wrappers
from toddle.policy.architecture import Activation, Recurrence
from toddle.policy.priors import Prior

DEFAULT_SAMPLES, DEFAULT_SECONDS = 10_000, 120.0
"""A guess run that is given neither limit has both."""


def _layer_sizes(value: Any) -> Any:
    if isinstance(value, str):
        text = value.strip().strip("[]()").strip().removesuffix(",")
        return () if text.lower() in ("", "none") else re.split(r"\s*[,x×]\s*|\s+", text.lower())
    if isinstance(value, int | np.integer):
        return (value,)
    return () if value is None else value


Hidden = Annotated[
    tuple[Annotated[Count, Field(ge=1)], ...], BeforeValidator(_layer_sizes), Field(max_length=limits.MAX_LAYERS)
]
Episodes = Annotated[Count, Field(ge=1, le=limits.MAX_EPISODES)]
Seed = Annotated[Count, Field(ge=0, le=limits.MAX_SEED)]
Assignments = Arguments
Samples = Annotated[Count, Field(ge=1, le=limits.MAX_SAMPLES)]
if TYPE_CHECKING:
    from toddle.policy.policy import Policy

    CpuEngineName = str
    EngineName = str
else:
    CpuEngineName = Literal["auto", "native", "gym", *own_engines()]
    EngineName = Literal[CpuEngineName, "cuda"]

# Whole options, for commands whose models are otherwise unrelated.
Workers = Annotated[
    Annotated[Count, Field(ge=1, le=limits.MAX_WORKERS)] | None,
    Field(description="Cores to use. Default: all that this process may use."),
]
Ray = Annotated[
    Annotated[str, Field(min_length=1)] | None,
    Field(description="Play on the Ray cluster at this address, or on a new one with local."),
]
Report = Annotated[bool, Field(description="Write report.html and the figures.")]
Force = Annotated[bool, Field(description="Replace a file at --out that toddle did not write, or that was edited.")]
Quiet = Annotated[bool, Field(description="Show no progress or messages.")]


def option(default: Any, help: str, flag: str | None = None) -> Any:
    """Return a field with its help text. `flag` is its name on the command line, where that is not the field's own."""
    return Field(default, description=help, json_schema_extra={"flag": flag} if flag else None)


def flag_of(name: str, field: FieldInfo) -> str:
    extra: Any = field.json_schema_extra or {}
    return extra.get("flag") or f"--{name.replace('_', '-')}"


class TakesWrappers(Model):
    """The base of a model with `wrappers`, which may also be spelt as its flag is."""

    @model_validator(mode="before")
    @classmethod
    def _singular_too(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and "wrappers" not in data:
            return {"wrappers" if name == "wrapper" else name: value for name, value in data.items()}
        return data


class SecretOptions(TakesWrappers):
    """The options of a command that makes a run's task again, as it was."""

    env_args: Assignments = option({}, "KEY=VALUE: a secret argument of the task, which was not stored.", "--env-arg")
    wrappers: Wrappers = option([], "Each of the run's wrappers again, if any is not Gymnasium's own.", "--wrapper")


class PlayOptions(TakesWrappers):
    """The options that say which task is played, and on which engine."""

    task: Any = option(None, "A Gymnasium id, module:Id, file.py:name, or a robot's .xml, .urdf or .xacro file.")
    env_args: Assignments = option({}, "KEY=VALUE passed to the task. Repeat it for more.", "--env-arg")
    wrappers: Wrappers = option(
        [], "module:Name or module:Name(arguments), put round the task. Repeat it for more.", "--wrapper"
    )
    metric: MetricName | None = option(
        None,
        "Judge by this entry of the last step's info, such as is_success, in place of the return. "
        "any:NAME, sum:NAME and mean:NAME are of the whole episode, and -NAME is for lower is better.",
    )
    mask: bool = option(False, 'Take only the actions that the task\'s action_masks() or info["action_mask"] allows.')
    max_steps: Annotated[Count, Field(ge=1, le=limits.MAX_STEPS)] | None = option(
        None, "Steps after which an episode ends. Default: the task's own limit."
    )
    seed: Seed | None = option(None, "Makes the result repeatable. Default: drawn, printed and stored.")
    engine: EngineName = option("auto", "What plays the episodes.")
    workers: Workers = None
    ray: Ray = None
    quiet: Quiet = False


class EvalOptions(PlayOptions):
    mask: bool = option(False, "Take only the actions that the task's mask allows. Default: as the policy was made.")
    episodes: Episodes | None = option(None, "Fresh episodes to play. Default: 1000 on native tasks, else 100.")


class SearchOptions(PlayOptions):
    """The options that every search shares."""

    command: ClassVar[Literal["guess", "evolve", "train"]]
    hidden: Hidden = option((), "Hidden layer sizes, such as 4,4, or none.")
    activation: Activation = option("tanh", "The activation function of the hidden layers.")
    bias: bool = option(True, "Give every layer biases.")
    recurrent: Recurrence = option("none", "Feed back the last outputs, or each hidden layer (elman).")
    stochastic: bool = option(False, "Sample discrete actions from the softmax.")
    mirror: bool = option(False, "Drive a symmetric body's two sides with one network, taking turns.")
    prior: Prior = option("normal", "The distribution of guessed weights.")
    prior_scale: Annotated[float, Field(gt=0, le=1e6)] = option(1.0, "Multiplies the prior's spread.")
    scale_observations: bool = option(False, "Standardise the inputs. The policy stores how.")
    episodes: Episodes = option(20, "Episodes for each network.")
    final_episodes: Episodes | None = option(
        None, "Fresh episodes that score the champion. Default: 1000 on native tasks, else 100."
    )
    threshold: float | None = option(
        None, "The mean return, or mean --metric, that solves the task. Default: the unchanged task's own return."
    )
    out: Path | None = option(None, "The run folder, which is never overwritten. Default: a new one under runs/.")
    report: Report = True

    @property
    def can_restart(self) -> bool:
        """Whether the run could be played again from its beginning, as a failed audit needs."""
        return True

    def origin(self) -> Policy | None:
        """Return the policy that the search starts from, if there is one."""
        return None


class GuessOptions(SearchOptions):
    command = "guess"
    samples: Samples = option(DEFAULT_SAMPLES, "Networks to guess.")
    extra_episodes: Annotated[Count, Field(ge=0)] | None = option(
        None, "The most episodes for retrying solvers and confirming that the task is solved. Default: all it takes."
    )


class TimedGuessOptions(GuessOptions):
    """The options of a guess run of its own. A study's repeats are not timed, since they have to be alike."""

    samples: Samples | None = option(  # type: ignore[assignment]
        None, f"Networks to guess. Default: {DEFAULT_SAMPLES:,}, or what fits in --seconds, or else in two minutes."
    )
    seconds: Annotated[float, Field(gt=0)] | None = option(
        None, "End in about this long, baselines and fresh episodes included."
    )
