"""Office equations as one line of text, such as `(a+b)/2` or `x^{2}`."""

import re
from xml.etree.ElementTree import Element

from depone.documents.readers.office.package import is_on, value

_SIMPLE = re.compile(r"[\d.]+|[^\W\d]")


def equation_text(element: Element | None) -> str:
    if element is None or element.tag.endswith("Pr") or element.tag in ("del", "moveFrom"):
        return ""

    def part(tag: str) -> str:
        return equation_text(element.find(tag))

    def script(mark: str, tag: str) -> str:
        return f"{mark}{{{text}}}" if (text := part(tag)) else ""

    match element.tag:
        case "r" if any(is_on(element.find(f"rPr/{tag}")) for tag in ("strike", "dstrike", "vanish")):
            return ""
        case "t":
            return element.text or ""
        case "f":  # The spaces keep the two halves of a mixed number such as 1 1/2 apart.
            return f" {_grouped(part('num'))}/{_grouped(part('den'))} "
        case "sSup" | "sSub" | "sSubSup":
            return part("e") + script("_", "sub") + script("^", "sup")
        case "sPre":
            return " " + script("_", "sub") + script("^", "sup") + part("e")
        case "limLow" | "limUpp":
            return part("e") + script("_" if element.tag == "limLow" else "^", "lim")
        case "rad":
            return f"{script(' ^', 'deg')}√({part('e')})"
        case "nary":
            return f"{value(element, 'naryPr/chr', '∫')}{script('_', 'sub')}{script('^', 'sup')} {part('e')}"
        case "func":
            return f"{part('fName')} {part('e')}"
        case "acc" | "bar":
            return part("e") + value(element, "accPr/chr", "\u0302" if element.tag == "acc" else "\u0305")
        case "d":
            inner = value(element, "dPr/sepChr", "|").join(map(equation_text, element.findall("e")))
            return value(element, "dPr/begChr", "(") + inner + value(element, "dPr/endChr", ")")
    separator = {"mr": ", ", "m": "; ", "eqArr": "; ", "oMathPara": "; "}.get(element.tag, "")
    return separator.join(filter(None, map(equation_text, element)))


def _grouped(text: str) -> str:
    return text if _SIMPLE.fullmatch(text) else f"({text.strip()})"
