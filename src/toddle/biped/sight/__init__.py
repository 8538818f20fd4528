"""The eyes: the vision step on pixels, the simulated robot's own view, and a model that needs no pixels."""
