"""The HTML report, its figures and films."""
