"""Real engines on a cluster of their own, with faults. `scripts/example` runs them."""
