"""Defaults, apart from the code that uses them so that `--help` can show them without importing it."""

RUNS = 3
ROUNDS = 5
TRIGGER_STEPS = 4
TASK_STEPS = 30
JOBS = 8
MAX_TOKENS = 5_000_000
TIMEOUT = 600.0
