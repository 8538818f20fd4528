"""Engines play genomes on a task. They know nothing of search."""
