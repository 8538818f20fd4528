"""Speed and memory, each beside its fastest peer in one run. `make bench` runs them all."""
