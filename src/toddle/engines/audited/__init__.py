"""A compiled copy of a real environment, held to the real one before, during and after a search."""
