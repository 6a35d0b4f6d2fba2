"""How the parts of a team communicate. Every operation is a recorded effect."""
