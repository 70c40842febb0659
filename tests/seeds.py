"""How many seeds a random test tries. Set RAINBAND_SEEDS=1000 for a longer search."""

import os

SEED_COUNT = int(os.environ.get("RAINBAND_SEEDS", 20))
