"""Shepherd's four-servo biped: its rules, and the bodies that follow them."""

from pathlib import Path

SHIPPED = {name: Path(__file__).with_name(f"{name}.json") for name in ("walker", "chaser", "ranger")}
WALKER, CHASER, RANGER = SHIPPED.values()
"""Evolved policies, for `Policy.load`. docs/methods.md gives the commands that made them."""
