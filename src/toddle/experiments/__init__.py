"""The experiments: guess, evolve and study."""
