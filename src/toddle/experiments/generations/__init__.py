"""What `evolve` and `train` share: a search that goes on a generation at a time, and ends by choosing a champion."""
