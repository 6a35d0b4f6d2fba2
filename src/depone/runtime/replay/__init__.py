"""How a resume or a fork gets recorded results back, in their recorded order."""
