"""Studies: a grid of cells, each a guess or evolve run repeated with independent seeds, and then compared."""
