"""toddle: a fast, honest neuroevolution lab for small control policies."""

import lazy_loader

from toddle.biped.ids import register_with_gymnasium
from toddle.biped.kind import BipedKind
from toddle.core.kinds import KINDS
from toddle.robots.kind import RobotFileKind

# The names in __init__.pyi load on first use, so that `toddle --help` and a Raspberry Pi start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

KINDS.extend([RobotFileKind(), BipedKind()])
register_with_gymnasium()
