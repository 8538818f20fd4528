"""Evolution: a searcher proposes genomes, an engine plays them, and the best is scored on fresh episodes."""
