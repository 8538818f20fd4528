"""From a study's file to its cells, with every refusal made before any work."""
