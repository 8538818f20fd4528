"""The page of an evolve run."""
