"""Setting up a run, guessing, evolving, training and resuming; scoring a policy, and checking a task.

Only `evolve` knows of searchers, and only `train` of gradients. `generations` has all that the two share.
"""
