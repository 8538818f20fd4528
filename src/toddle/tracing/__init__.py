"""Compiling an ordinary Gymnasium environment, by interpreting its own Python on lane values.

The interpreter reads the real objects and never changes them: its writes go to a store of its own. At a branch that
depends on the state it runs both arms and merges what they wrote. It calls only the functions in its tables, so any
other call, such as one that reaches a file or a clock, is a reason to play the real environment instead.

`environment.py` is the way in. Each folder builds on those before it: paths, known, objects, language, episodes.
"""

POOL_SIZE = 8192
"""The real resets that take the place of a `reset` that cannot be traced. It is here to be read without the tracer."""
