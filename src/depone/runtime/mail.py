"""Mail, as team code uses it."""

from depone.runtime.node import Node


class Mail:
    def __init__(self, node: Node) -> None:
        self._node = node
