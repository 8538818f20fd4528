"""Scoring a policy on fresh episodes."""

from dataclasses import replace

from toddle.analysis.records import EvalSummary
from toddle.analysis.scores import describe_episodes
from toddle.core.console import say, signs_of_life
from toddle.core.metric import RETURN
from toddle.core.randomness import Stream, draw_seed
from toddle.core.spaces import differ_only_at_type_limits
from toddle.engines.choose import open_engine
from toddle.experiments.champion import fresh_batch
from toddle.experiments.options import EvalOptions, PlayOptions
from toddle.experiments.setup import announce, task_summary
from toddle.experiments.stored_task import arguments_to_fit, changed_arguments, remake_task, same_wrappers
from toddle.policy.policy import Policy
from toddle.tasks.loading.sources import names_same_task
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Task


def task_for(policy: Policy, options: PlayOptions, command: str) -> Task:
    """Return the policy's own task with its stored terms, or another that the user names and it fits."""
    stored = policy.task
    mask = options.mask if "mask" in options.model_fields_set else stored.mask
    policy.check_masked(mask)
    if options.task is None or names_same_task(options.task, stored):
        metric = None if options.metric == RETURN else options.metric or stored.metric
        spec = stored.changed(max_steps=options.max_steps or stored.max_steps, metric=metric)
        rewrapped = options.wrappers and not same_wrappers(stored, options.wrappers)
        if spec != stored or rewrapped or changed_arguments(stored, options.env_args):
            spec = spec.changed(threshold=None)
        task = remake_task(spec.changed(mask=mask), options.task, options.env_args, command, options.wrappers)
        task = task.with_spec(threshold=spec.threshold)
        if stored.identity not in (stored.identity.bare, task.spec.identity):
            say(f"The policy's own task is {stored.name}, which may differ from {task.spec.name}.")
    else:
        arguments = arguments_to_fit(policy, options.task) | options.env_args
        terms = arguments, options.max_steps, None, options.wrappers, options.metric, mask
        task = resolve_task(options.task, *terms)
    return fitted(task, policy)


def fitted(task: Task, policy: Policy) -> Task:
    """Return the task, if the policy fits it. A first-release policy keeps the bounds that it was made for."""
    if differ_only_at_type_limits(policy.action_space, task.action_space):
        task = replace(task, action_space=policy.action_space)
    task.check_fits(policy)
    return task


def evaluate(policy: Policy, options: EvalOptions, command: str = "toddle eval POLICY") -> EvalSummary:
    task = task_for(policy, options, command)
    seed = draw_seed() if options.seed is None else options.seed
    # Every episode here is real, so `auto` has nothing to gain by compiling the environment.
    with open_engine(task, options.engine, options.workers, options.ray, real=options.engine == "auto") as engine:
        announce(task, engine, seed)
        batch = fresh_batch(policy, seed, Stream.EVALUATION, options.episodes or engine.fresh_episodes)
        with signs_of_life("Scoring"):
            outcome = engine.play(batch)
    metrics = {name: values[0] for name, values in outcome.metrics.items()}
    score = describe_episodes(outcome.returns[0], metrics, task.spec.judged_by)
    return {**task_summary(task.spec), "engine": engine.name, "seed": seed, **score}
