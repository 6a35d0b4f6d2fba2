"""Patterns as in .gitignore."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_ESCAPED = re.compile(r"\\(.)")
_TRAILING_SPACES = re.compile(r"(?<![\\ ]) +$|(?<=\\ ) +$")


@dataclass(frozen=True, slots=True)
class _Glob:
    steps: tuple[re.Pattern[str] | None, ...]
    """One for each name in a path. None is `**`, any number of folders."""
    folders_only: bool
    negated: bool

    def depths(self, names: Sequence[str]) -> set[int]:
        """How many of a path's leading names it can match. Following every way at once, it never backtracks."""
        reached = {0}
        for step in self.steps:
            if step is None:
                reached = set(range(min(reached), len(names) + 1))
            elif not (reached := {at + 1 for at in reached if at < len(names) and step.match(names[at])}):
                break
        return reached


class Globs:
    def __init__(self, lines: Iterable[str]) -> None:
        self._globs = [glob for line in lines if (glob := _parse(line))][::-1]  # the last to match decides
        self._any_name = re.compile("|".join(last.pattern for glob in self._globs if (last := glob.steps[-1])))

    def __bool__(self) -> bool:
        return bool(self._globs)

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """What git says of this very entry, whatever it says of its parents. None if no pattern matches."""
        names = path.split("/")
        if self._any_name.match(names[-1]):
            for glob in self._globs:
                if (is_folder or not glob.folders_only) and len(names) in glob.depths(names):
                    return not glob.negated
        return None

    def cover(self, *paths: str) -> bool:
        """Whether a file is matched, by any of its paths, itself or through a folder that it is in."""
        split = [path.split("/") for path in set(paths)]
        for glob in self._globs:
            if any(depth < len(names) or not glob.folders_only for names in split for depth in glob.depths(names)):
                return not glob.negated
        return False


def filters(patterns: Iterable[str]) -> Globs:
    """A user's or a model's patterns, to be matched against paths in lower case."""
    return Globs(re.sub(r"^(!?)\./", r"\1/", pattern.lower()) for pattern in patterns)


def _parse(line: str) -> _Glob | None:
    line = _TRAILING_SPACES.sub("", line)
    body = line.removeprefix("!").removesuffix("/")
    if line.startswith("#") or not body.strip("/"):
        return None
    names = body.removeprefix("/").split("/") if "/" in body else ["**", body]
    if names[-1] == "**":
        names.append("*")  # what is inside, and not the folder itself
    return _Glob(tuple(map(_step, names)), line.endswith("/"), line.startswith("!"))


def _step(name: str) -> re.Pattern[str] | None:
    if name == "**":
        return None
    name = _ESCAPED.sub(lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], name.replace("[^", "[!"))
    return re.compile(fnmatch.translate(name))
