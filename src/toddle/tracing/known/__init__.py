"""Functions that the interpreter knows without the user's source: builtins, NumPy's sums and ufuncs, and generators."""
