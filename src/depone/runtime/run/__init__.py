"""The Run that team code calls, and the process that executes it. Start at runner.py and run.py."""
