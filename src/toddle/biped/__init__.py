"""Shepherd's four-servo biped: its rules, and the bodies that follow them."""

from pathlib import Path

SHIPPED = {name: Path(__file__).with_name(f"{name}.json") for name in ("walker", "chaser", "ranger")}
WALKER, CHASER, RANGER = SHIPPED.values()
"""Evolved policies, for `Policy.load`. docs/biped.md and docs/vision.md give the commands that made them."""
