"""Sizing a study's repeats, and playing them."""
