"""The page of a guess run."""
