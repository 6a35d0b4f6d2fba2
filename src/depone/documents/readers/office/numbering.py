"""The numbers of Word's automatic lists, which are not stored as text but counted when the page is shown."""

import re
from xml.etree.ElementTree import Element

from depone.documents.readers.flow import BULLET, numeral
from depone.documents.readers.office.package import integer, is_on, value

_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}


def word_numeral(number: int, style: str) -> str:
    if style == "decimalZero":
        return f"{number:02}"
    return "" if style == "none" else numeral(number, _NUMERALS.get(style, "1"))


class Numbering:
    """Lists that share a definition share its counters, unless one of them sets a new start."""

    def __init__(self, root: Element) -> None:
        definitions = {each.get("abstractNumId"): each for each in root.findall("abstractNum")}
        by_style = {value(each, "styleLink"): each for each in definitions.values() if value(each, "styleLink")}
        self._levels: dict[str, dict[int, Element]] = {}
        self._counters: dict[str, dict[int, int]] = {}
        self._new_starts: dict[tuple[str, int], int] = {}
        shared: dict[Element, dict[int, int]] = {}
        for instance in root.findall("num"):
            if (definition := definitions.get(value(instance, "abstractNumId"))) is None:
                continue
            name, definition = instance.get("numId", ""), by_style.get(value(definition, "numStyleLink"), definition)
            levels = [*definition.findall("lvl"), *instance.findall("lvlOverride/lvl")]
            self._levels[name] = {integer(level.get("ilvl")): level for level in levels}
            self._counters[name] = shared.setdefault(definition, {})
            for override in instance.findall("lvlOverride[startOverride]"):
                self._new_starts[name, integer(override.get("ilvl"))] = integer(value(override, "startOverride"))

    def level_of_style(self, name: str, style: str) -> int:
        levels = self._levels.get(name, {})
        return next((depth for depth, level in levels.items() if style and value(level, "pStyle") == style), 0)

    def next_label(self, name: str, depth: int) -> str:
        """Count one more item of a list, and return its label, such as "2.1" or "(a)"."""
        levels = self._levels.get(name, {})
        if (level := levels.get(depth)) is None:
            return ""
        counters = self._counters[name]
        for above in range(min(depth, 9)):
            counters.setdefault(above, _start(levels.get(above)))
        counters[depth] = self._new_starts.pop((name, depth), counters.get(depth, _start(level) - 1) + 1)
        for below in [below for below in counters if below > depth]:
            if depth < integer(value(levels.get(below), "lvlRestart"), below):
                del counters[below]
        if value(level, "numFmt") == "bullet":
            return BULLET

        def number(mark: re.Match[str]) -> str:
            at = int(mark[1]) - 1
            style = value(levels.get(at), ".//numFmt")
            is_legal = is_on(level.find("isLgl")) and style != "decimalZero"
            return word_numeral(counters.get(at, 1), "decimal" if is_legal else style)

        return re.sub(r"%([1-9])", number, value(level, "lvlText"))


def _start(level: Element | None) -> int:
    return integer(value(level, "start"))
