"""Shepherd's four-servo biped: its rules, and the bodies that follow them."""

from pathlib import Path
from typing import Any

WALKER = Path(__file__).with_name("walker.json")
"""An evolved policy, for `Policy.load`. docs/biped.md gives the command that made it."""


def or_walker(policy: Any) -> Any:
    """The word "walker" means WALKER, unless a file or folder has that name."""
    return WALKER if isinstance(policy, str) and policy == "walker" and not Path(policy).exists() else policy
