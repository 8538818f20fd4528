"""Guess runs made from given returns, for testing what reads them."""

import numpy as np

from toddle.core.files import plain
from toddle.core.task_spec import TaskSpec
from toddle.experiments.options import GuessOptions
from toddle.runs.store import Record, Store


def guess_store(returns, threshold=None, chunk=None, folder=None, task="Toy-v0", champion=None, baselines=None):
    """An unfinished run. `champion` is its fresh returns; `baselines` those of random and constant actions."""
    returns = np.asarray(returns)
    samples, episodes = returns.shape
    options = GuessOptions(task=task, seed=0, samples=samples, episodes=episodes, threshold=threshold)
    stored = plain(options.model_dump(exclude={"out", "report", "quiet"}))
    record = Record(command="guess", options=stored, task=TaskSpec(name=task, threshold=threshold))
    with Store.create(record, folder) as store:
        for start in range(0, samples, chunk or samples):
            part = returns[start : start + (chunk or samples)]
            store.append("returns", returns=part, steps=np.ones(len(part), int))
        if champion is not None:
            store.put("champion", returns=np.asarray(champion, float))
        if baselines is not None:
            random, constant = np.asarray(baselines, float)
            store.put("baselines", random=random, constant=constant, constant_action=1)
        store.commit()
    return store
