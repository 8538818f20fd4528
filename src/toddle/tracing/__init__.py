"""Compiling an ordinary Gymnasium environment, by interpreting its own Python on lane values.

The interpreter reads the real objects and never changes them: its writes go to a store of its own. At a branch that
depends on the state it runs both arms and merges what they wrote. It calls only the functions in its tables, so any
other call, such as one that reaches a file or a clock, is a reason to play the real environment instead.

Where to look, by job:

- The whole, from an environment to its `Dynamics`: environment, transitions, assembly, dependencies, events, biped.
- The state that passes from step to step: state, copies, pool, seeding, real.
- Python's syntax: interpreter, statements, expressions, frames, source.
- Paths and what they hold: trace, heap, merging, values, budget, errors.
- Python's objects: attributes, constructors, containers, lists, iteration, operators, comparisons, scalars, copying.
- Known functions: calls (the tables), stand_ins, library, methods, numbers, generators, plain.
- NumPy, pandas and MuJoCo: arrays, indexing, numpy_calls, maths, sums, tables, simulations.
"""
