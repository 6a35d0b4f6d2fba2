"""`depone compare`: run a team against its baselines, score the runs, and report a verdict."""
