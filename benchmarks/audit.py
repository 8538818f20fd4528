"""False alarms of the audit, on environments that compile rightly.

python -m benchmarks.audit [--audits 150] [--tasks Maze FrozenLake-v1 ...]
"""

import argparse

import numpy as np

from benchmarks.ordinary import GYMNASIUMS, MOST_STEPS, OWN
from benchmarks.table import header, row
from toddle.core.console import silenced
from toddle.core.randomness import derive
from toddle.engines.audited.distributions import DistributionAuditor
from toddle.engines.audited.replays import Disagreement, network_actor
from toddle.engines.audited.returns import ReturnsAuditor
from toddle.engines.base import AuditFailure, Batch
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.resolve import resolve_task

EPISODES, OWN_STEPS = 40, 100


def raises_alarm(engine, seed):
    """One audit of a new random network, with the whole chance of a false alarm that a run's first one has."""
    task, copy = engine.task, engine._copy
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size)
    batch = Batch(network, Guesses(network, "normal", 1.0, seed, range(1)), derive(seed, [0]), EPISODES, real=True)
    engine._returns = ReturnsAuditor(copy.steps.tolerance.returns, np.zeros(1), task.spec.threshold)
    copy.distributions = DistributionAuditor(copy.replays, copy.steps.tolerance)
    copy.distributions.steps_left = OWN_STEPS
    try:
        engine.play(batch)
        if copy.replays.draws_in_steps:
            copy.with_room(lambda: copy.distributions.audit_steps(network_actor(task, batch, seed), seed))
        if copy.replays.draws_in_reset and seed % 5 == 0:
            copy.with_room(lambda: copy.distributions.audit_resets(seed))
    except (AuditFailure, Disagreement) as failure:
        print(failure)
        return True
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=150)
    parser.add_argument("--tasks", nargs="+", default=[*OWN, *GYMNASIUMS])
    arguments = parser.parse_args()
    header("False alarms", "Task", "Audits", "Alarms")
    for name in arguments.tasks:
        task = resolve_task(OWN[name]) if name in OWN else resolve_task(GYMNASIUMS[name], max_steps=MOST_STEPS)
        with silenced(), open_engine(task, "native", None) as engine:
            row(name, arguments.audits, sum(raises_alarm(engine, seed) for seed in range(1, arguments.audits + 1)))


if __name__ == "__main__":
    main()
