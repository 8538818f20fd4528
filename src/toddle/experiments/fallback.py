"""Starting again on the real environment, after an audit showed that its compiled copy plays another task."""

from collections.abc import Callable
from contextlib import ExitStack

from toddle.core.console import say
from toddle.engines.base import AuditFailure
from toddle.engines.choose import open_engine
from toddle.experiments.limits import LimitedOptions, default_budget
from toddle.experiments.options import SearchOptions
from toddle.experiments.reference_episodes import reference_name
from toddle.experiments.setup import Setup, announce, settle
from toddle.runs.options import AuditResult, EngineChoice
from toddle.runs.store import Store


def with_fallback[State, T](
    state: State, play: Callable[[State], T], fall_back: Callable[[State, AuditFailure], State | None]
) -> T:
    """Return `play(state)`. After a failed audit, play again from the state that `fall_back` gives.

    That is None where the engine may not change, and the failure is then raised.
    """
    while True:
        try:
            return play(state)
        except AuditFailure as failure:
            if (moved := fall_back(state, failure)) is None:
                raise
            state = moved


def play_run[Options: SearchOptions](
    setup: Setup[Options], store: Store, play: Callable[[Setup[Options]], None]
) -> None:
    """Play a single run to its end. If an audit fails, it begins again, and `play` gets the real engine's setup."""

    def fall_back(compiled: Setup[Options], failure: AuditFailure) -> Setup[Options] | None:
        if not compiled.choice.may_fall_back:
            return None
        task, options = compiled.task, compiled.options
        say_starting_again(task.spec.name, failure)
        compiled.engine.close()
        engine = engines.enter_context(open_engine(task, "auto", options.workers, options.ray, real=True))
        announce(task, engine, compiled.seed)
        real = settle(options, task, compiled.architecture, engine, after_failure(compiled.choice, failure))
        budget = default_budget(real.narrowed(LimitedOptions)) if real.choice.default_budget else {}
        stored = store.record.options | {"engine": engine.name, "workers": engine.workers, **budget}
        results = store.names - {reference_name(0)}
        store.begin_again(results, str(failure), options=stored, engine_choice=real.choice, progress={})
        return real.with_options(**budget)

    with ExitStack() as engines:
        with_fallback(setup, play, fall_back)


def say_starting_again(task_name: str, failure: AuditFailure) -> None:
    say(f"{failure}\n{task_name} starts again on the real environment. What is stored stays until that has finished.")


def after_failure(choice: EngineChoice, failure: AuditFailure) -> EngineChoice:
    """Return the choice of the real engine, with the failed audit as its reason."""
    audit = AuditResult(episodes=failure.audit.episodes if failure.audit else 0, agrees=False)
    return choice.changed(reason=str(failure), failed_audit=audit)
