"""Guided mode, for models that cannot drive tools.

Code proposes the search and ranks what it finds, and the model fills one constrained slot. Whatever is proposed here
goes through the same loop and the same checks as a model's own reply.
"""

from depone.runtime.guided.step import propose

__all__ = ["propose"]
