"""Evolution: in each generation a searcher proposes genomes, and is told their scores."""
