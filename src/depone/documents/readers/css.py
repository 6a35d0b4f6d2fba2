"""The little of CSS that changes what text means: whether it is hidden, struck, raised or lowered."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from depone.documents.readers.flow import Shift

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_CLASS_SELECTOR = re.compile(r"\w*\.[\w-]+")
_POSITIVE = re.compile(r"\+?0*\.?0*[1-9].*")
_SMALL = re.compile(r"smaller|x*-?small|0?\.[0-8]\d*r?em|[1-8]\d(?:\.\d+)?%|[1-7](?:\.\d+)?pt")


class Look(NamedTuple):
    hidden: bool = False
    struck: bool = False
    shift: Shift = ""
    bold: bool | None = None
    block: bool = False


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


class Stylesheet:
    """The rules that select by one class, which is how word processors and e-books write their styles."""

    def __init__(self) -> None:
        self._rules: dict[str, str] = {}

    def add(self, css: str) -> None:
        depth = 0
        for rule in _COMMENT.sub("", css).split("}"):
            selectors, _, declarations = rule.partition("{")
            if depth == 0 and "{" not in declarations:  # Rules inside @media apply only sometimes.
                for selector in map(str.strip, selectors.rpartition(";")[2].split(",")):
                    if _CLASS_SELECTOR.fullmatch(selector):
                        self._rules[selector] = f"{self._rules.get(selector, '')[-2_000:]};{declarations}"
            depth = max(depth + rule.count("{") - 1, 0)

    def look(self, tag: str, classes: Iterable[str], style: str) -> Look:
        """A class that hides text is not obeyed, since scripts show such text again in tabs and menus."""
        rules = [self._rules.get(selector, "") for name in classes for selector in (f".{name}", f"{tag}.{name}")]
        own = look_of(style)
        return look_of(";".join([*rules, style]))._replace(hidden=own.hidden) if any(rules) else own
