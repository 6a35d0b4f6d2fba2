"""How progress names agents and their calls."""

import re
from typing import Any

from depone.cli.terminal import one_line
from depone.core.encoding import as_text


def family(name: str) -> str:
    """What `worker`, `worker-2` and `worker_17` have in common."""
    return re.sub(r"[-_. #]*\d+$", "", name) or name


def call_line(tool: str, arguments: Any) -> str:
    return one_line(f"{tool} {as_text(arguments)}" if arguments else tool, 100)
