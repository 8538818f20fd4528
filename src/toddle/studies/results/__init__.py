"""The second layer: the stored repeats of a study, and their statistics."""
