"""Finding where geoms touch."""
