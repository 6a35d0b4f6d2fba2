"""The little of CSS that changes what text means: whether it is hidden, struck, raised, lowered or numbered."""

import functools
import itertools
import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from depone.documents.readers.flow import Shift

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_COMPOUND = re.compile(r"[.#]?[\w-]+(?:[.#][\w-]+)*")
_SIMPLE = re.compile(r"[.#]?[\w-]+|>")
_CHILD = frozenset(">")
_RELEVANT = re.compile(
    r"(?<![\w-])(?:display|text-decoration|vertical-align|position|top|bottom|font-size|font-weight|list-style)[^;]*",
    re.IGNORECASE,
)
_MAX_RULES_FOR_NAME = 100
_NUMERALS = {"decimal": "1", "lower-alpha": "a", "lower-latin": "a", "lower-roman": "i"}
_NUMERALS |= {"upper-alpha": "A", "upper-latin": "A", "upper-roman": "I"}
_POSITIVE = re.compile(r"\+?0*\.?0*[1-9].*")
_SMALL = re.compile(r"smaller|x*-?small|0?\.[0-8]\d*r?em|[1-8]\d(?:\.\d+)?%|[1-7](?:\.\d+)?pt")


class Look(NamedTuple):
    hidden: bool = False
    struck: bool = False
    shift: Shift = ""
    bold: bool | None = None
    block: bool = False
    numbering: str = ""


@functools.lru_cache(maxsize=4096)  # A filing repeats a few hundred styles many thousands of times.
def look_of(declarations: str) -> Look:
    pairs = (part.partition(":") for part in declarations.lower().replace("!important", "").split(";"))
    style = {name.strip(): value.strip() for name, _, value in pairs}
    weight = style.get("font-weight")
    return Look(
        hidden=style.get("display") == "none" or style.get("visibility") == "hidden",
        struck="line-through" in style.get("text-decoration", "") + style.get("text-decoration-line", ""),
        shift=_shift(style),
        bold=weight in ("bold", "bolder", "600", "700", "800", "900") if weight else None,
        block=style.get("display") in ("block", "inline-block"),
        numbering=_NUMERALS.get(style.get("list-style-type", style.get("list-style", "")), ""),
    )


def _shift(style: dict[str, str]) -> Shift:
    align, top = style.get("vertical-align", ""), style.get("top", "")
    is_small = bool(_SMALL.fullmatch(style.get("font-size", "")))
    is_moved = style.get("position") == "relative"
    if align == "super" or (is_small and (align in ("top", "text-top") or _POSITIVE.fullmatch(align))):
        return "raised"
    if is_moved and (_POSITIVE.fullmatch(style.get("bottom", "")) or (top[:1] == "-" and _POSITIVE.fullmatch(top[1:]))):
        return "raised"
    return "lowered" if align == "sub" or (is_moved and _POSITIVE.fullmatch(top)) else ""


class Tag(NamedTuple):
    """An element's start tag, as far as a style sheet can see it."""

    names: frozenset[str] = frozenset()
    """The simple selectors that match it, such as `span`, `.old` and `#price`."""
    style: str = ""

    @classmethod
    def of(cls, name: str, attributes: Mapping[str, str]) -> "Tag":
        names = [name, *(f".{each}" for each in attributes.get("class", "").split())]
        if "id" in attributes:
            names.append(f"#{attributes['id']}")
        is_small = name == "small" or (name == "font" and attributes.get("size") in ("1", "-1", "-2"))
        return cls(frozenset(names), "font-size:smaller;" * is_small + attributes.get("style", ""))


class _Rule(NamedTuple):
    priority: tuple[int, ...]
    steps: list[frozenset[str]]
    """The compound selectors and child combinators, from the element itself outwards."""
    declarations: str

    def matches(self, tag: Tag, ancestors: Sequence[Tag]) -> bool:
        if not self.steps[0] <= tag.names:
            return False
        outwards = reversed(ancestors)
        for before, step in itertools.pairwise(self.steps):
            candidates = itertools.islice(outwards, 1 if before == _CHILD else None)
            if step != _CHILD and not any(step <= each.names for each in candidates):
                return False
        return True


class Stylesheet:
    """The rules that select by tag, class, id and ancestor. Those that depend on state or attributes are skipped."""

    def __init__(self) -> None:
        self._rules: defaultdict[str, deque[_Rule]] = defaultdict(lambda: deque(maxlen=_MAX_RULES_FOR_NAME))
        self._order = itertools.count()

    def add(self, css: str) -> None:
        depth = 0
        for rule in _COMMENT.sub("", css).split("}"):
            selectors, _, declarations = rule.partition("{")
            # Rules inside @media apply only sometimes.
            if depth == 0 and "{" not in declarations and (kept := ";".join(_RELEVANT.findall(declarations))):
                for selector in selectors.rpartition(";")[2].split(","):
                    self._add_rule(selector.replace(">", " > ").split(), kept[-2_000:])
            depth = max(depth + rule.count("{") - 1, 0)

    def _add_rule(self, parts: list[str], declarations: str) -> None:
        if not parts or not all(part == ">" or _COMPOUND.fullmatch(part) for part in parts):
            return
        names = [[name if name[0] in ".#" else name.lower() for name in _SIMPLE.findall(part)] for part in parts]
        marks = [name[0] for step in names for name in step if name != ">"]
        priority = (marks.count("#"), marks.count("."), len(marks), next(self._order))
        self._rules[names[-1][-1]].append(_Rule(priority, [frozenset(step) for step in names[::-1]], declarations))

    def look(self, tag: Tag, ancestors: Sequence[Tag]) -> Look:
        """A rule that hides text is not obeyed, since scripts show such text again in tabs and menus."""
        own = look_of(tag.style)
        rules = [rule for name in tag.names for rule in self._rules.get(name, ()) if rule.matches(tag, ancestors)]
        if not rules:
            return own
        return look_of(";".join([*(rule.declarations for rule in sorted(rules)), tag.style]))._replace(
            hidden=own.hidden
        )
