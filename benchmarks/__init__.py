"""Speed and memory, each beside its fastest peer in one run. `make bench` runs them all."""

import os

# A benchmark that times compiling would otherwise time the cache that an earlier one filled.
os.environ.setdefault("TODDLE_CACHE", "off")
