"""One agent at work. Start at loop.py."""
