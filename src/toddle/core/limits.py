"""Sizes past which input is refused. Each is far above real use; docs/limits.md lists them."""

MAX_LAYERS = 32
MAX_PARAMETERS = 1_000_000
MAX_SAMPLES = 1_000_000_000
MAX_EPISODES = 10_000_000
MAX_STEPS = 2_000_000_000
MAX_WORKERS = 1024
MAX_SEED = 2**64 - 1
MAX_FILE_BYTES = 64 * 2**20
