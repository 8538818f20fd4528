"""The interpreter of Python's statements, expressions and calls."""
