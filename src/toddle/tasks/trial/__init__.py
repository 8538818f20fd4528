"""Playing a task briefly before a run, to check that it behaves."""
