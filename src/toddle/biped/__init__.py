"""Shepherd's four-servo biped: its rules, and the bodies that follow them."""

from pathlib import Path

WALKER = Path(__file__).with_name("walker.json")
"""An evolved policy, for `Policy.load`. docs/biped.md gives the command that made it."""
