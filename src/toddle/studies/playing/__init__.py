"""The top layer: preparing a study, sizing its repeats, and playing them."""
