"""Command lines as people type them, on any system."""

import os
import re
import shlex

_WINDOWS_PATH = re.compile(r"""(?:^|[\s"'=])(?:[A-Za-z]:|\.\.?|\\)\\[^\s"'\\]|\w\\[\w.-]+\.(?:exe|cmd|bat|py|js)\b""")


def split_command(line: str) -> list[str]:
    """Split a line into words as a shell would, except that a backslash in a Windows path is not an escape."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt" or _WINDOWS_PATH.search(line):
        lexer.escape = ""
    return list(lexer)
