"""Setting up a run, guessing, evolving and resuming; scoring a policy, and checking a task.

Only `evolve` knows of searchers. Its limits, target, champion and fallback lie here, for any way of learning to use.
"""
