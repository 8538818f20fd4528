"""Errors, spaces, random numbers and validation: what every other layer builds on."""
