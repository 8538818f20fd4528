"""The statistics of a study's stored repeats."""
