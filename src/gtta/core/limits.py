"""Sizes past which a job is refused before any work is done. See docs/limits.md."""

PASSES = 4096
COLUMNS = 100_000
PIXELS = 2**27
BATCH_SIZE = 2**24
PLAN_BYTES = 2**30
LEAST_GROUP = 10  # a plan keeps no fact that rests on fewer inputs
