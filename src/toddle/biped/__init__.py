"""Shepherd's four-servo biped: its rules, and the bodies that follow them."""

from pathlib import Path
from typing import Any

SHIPPED = {name: Path(__file__).with_name(f"{name}.json") for name in ("walker", "chaser", "ranger")}
WALKER, CHASER, RANGER = SHIPPED.values()
"""Evolved policies, for `Policy.load`. docs/biped.md and docs/vision.md give the commands that made them."""


def or_walker(policy: Any) -> Any:
    """A name in SHIPPED means that policy's file, unless a file or folder has that name."""
    return SHIPPED[policy] if isinstance(policy, str) and policy in SHIPPED and not Path(policy).exists() else policy
