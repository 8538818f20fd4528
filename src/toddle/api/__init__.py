"""The public functions: run an experiment, then report it."""
