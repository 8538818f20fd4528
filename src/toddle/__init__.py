"""toddle: a fast, honest neuroevolution lab for small control policies."""

import lazy_loader

from toddle.biped.ids import register_with_gymnasium

# The names in __init__.pyi load on first use, so that `toddle --help` and a Raspberry Pi start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_with_gymnasium()
