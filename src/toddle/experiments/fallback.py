"""Starting again on the real environment, after an audit showed that its compiled copy plays another task."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from toddle.core.console import say
from toddle.engines.base import AuditFailure
from toddle.engines.choose import open_engine
from toddle.experiments.options import SearchOptions
from toddle.experiments.reference_episodes import reference_name
from toddle.experiments.setup import Setup, announce, settle
from toddle.runs.engine_choice import AuditResult, EngineChoice
from toddle.runs.store import Store


def say_starting_again(task_name: str, failure: AuditFailure) -> None:
    say(f"{failure}\n{task_name} starts again on the real environment. What is stored stays until that has finished.")


def after_failure(choice: EngineChoice, failure: AuditFailure) -> EngineChoice:
    """The choice of the real engine, with the failed audit as its reason."""
    audit = AuditResult(episodes=failure.audit.episodes if failure.audit else 0, agrees=False)
    return choice.model_copy(update={"reason": str(failure), "failed_audit": audit})


@contextmanager
def on_real_engine[Options: SearchOptions](setup: Setup[Options], failure: AuditFailure) -> Iterator[Setup[Options]]:
    """Close a guess or evolve run's compiled engine, and open the real one in its place."""
    say_starting_again(setup.task.spec.name, failure)
    setup.engine.close()
    with open_engine(setup.task, "auto", setup.options.workers, setup.options.ray, real=True) as engine:
        announce(setup.task, engine, setup.seed)
        yield settle(setup.options, setup.task, setup.architecture, engine, after_failure(setup.choice, failure))


def restart[Options: SearchOptions](store: Store, setup: Setup[Options], budget: Mapping[str, int]) -> None:
    """Begin a guess or evolve run again, and store its new engine and budget in the same commit."""
    options = store.record.options | {"engine": setup.engine.name, "workers": setup.engine.workers, **budget}
    results = store.names - {reference_name(0)}
    store.begin_again(results, str(setup.choice.reason), options=options, engine_choice=setup.choice, progress={})
