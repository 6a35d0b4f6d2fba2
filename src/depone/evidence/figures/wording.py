"""What the words around a figure say: how exact it is, whether it is a loss, and whether something rose or fell.

Each pattern is narrow on purpose. Wording that none of them fits says nothing, and so cannot get a claim refused.
"""

import re

from depone.evidence.figures.model import Figure

NEGATION = re.compile(
    r"(?i)\b(?:not|no|non|never|neither|nor|none|cannot|without|unless|nicht|kein\w*|nie|ohne|pas|jamais|aucune?|sans)\b"
    r"|n['’]t\b|[不没未无非]"
)
_UP = (
    r"r[io]se|risen|rises|rising|gr[eo]w|grown|grows|growing|growth|increas\w+|climb\w*|jump\w*|surg(?:e|ed|es|ing)"
    r"|(?<!ma[dk]e )(?<!makes )(?<!making )(?<!took )(?<!set )up"
    r"|soar\w*|expand\w*|rais(?:e|ed|es|ing)|uplift|higher|stieg\w*|gestiegen|steig\w+|anstieg|wuchs\w*|gewachsen"
    r"|wachstum|zunahme|zuwachs|erhöh\w+|höher|augment\w+|hausse|progress(?:é|ion)|croissance"
)
_DOWN = (
    r"f[ae]ll|fallen|falls|falling|decreas\w+|declin\w+|down|drop|drops|dropp\w+|shr[aiu]nk\w*|reduc\w+|slid|slipp\w+"
    r"|dipp\w+|plung\w+|contracted|contraction|cut|lower|lowered|s[ai]nk\w{0,2}|gesunken|fiel\w*|gefallen|rückgang"
    r"|verringer\w+|niedriger|baiss\w+|diminu\w+|recul\w*|chut\w+"
)
_DIRECTION = re.compile(
    rf"(?i)(?P<up>(?<![\w-])(?:{_UP})\b|增长|增加|上升|上涨|提高)|(?<![\w-])(?:{_DOWN})\b|下降|减少|下跌|降低|下滑"
)
# In "sales of 5 less costs", "less" subtracts.
_DIRECTION_AFTER = re.compile(
    r"(?i)\s*(?:\([^()]{1,12}\)\s*)?(?:(?:year[- ]o(?:n|ver)[- ]year|annual|net|yoy)\s+)?"
    r"(?:(?P<up>increase|rise|growth|jump|higher|more|greater|above|mehr|höher|de plus)"
    r"|decrease|decline|drop|fall|reduction|lower|less|fewer|below|weniger|niedriger|de moins)\b(?![-/])"
    r"(?!(?<=less) (?!than|in\b|on\b|for\b|a year|year|this|last|per\b|at\b|to\b|and\b|but\b)\S)"
)
_BOUNDS = {
    "about": r"about|around|approx\w*\.?|roughly|some|circa|ca?\.|close to|near|an estimated|[~≈]|etwa|rund|ungefähr"
    r"|environ|autour de|大?约",
    "nearly": r"nearly|almost|(?:just|slightly|a little) (?:under|below|short of|less than)|fast|knapp|nahezu|beinahe"
    r"|près de|presque|将?近",
    "over": r"(?:just |slightly |well |a little )?(?:(?:more|greater|higher|larger) than|over|above)|at least"
    r"|in excess of|exceed\w*|(?:topp\w+|(?:sur)?pass\w+|cross\w+)(?: the)?|upwards of|[>≥]"
    r"|mehr als|über|mindestens|gut|plus de|au moins"
    r"|超过|至少",
    "under": r"(?:well )?(?:(?:less|fewer|lower|smaller) than|under|below)|at most|(?<!went )(?<!gone )(?<!ed )up to"
    r"|[<≤]|weniger als|unter"
    r"|bis zu|höchstens|moins de|jusqu['’]à|不到|低于|最多",
}
_BOUND = re.compile(
    "(?i)(?<![a-zà-ÿ])(?:" + "|".join(f"(?P<{name}>{words})" for name, words in _BOUNDS.items()) + r")\s*$"
)
_PREPOSITION = re.compile(
    r"(?i)(?:(?:\b(?P<to>to|auf|à|reach(?:ed|ing)?)|(?P<zh>[至到]))|\b(?P<from>from|von)|\b(?P<by>by|um|of|de|was))\s*$"
)
_FILLER = re.compile(r"(?i)\s*(?:(?:a further|another|only|just|sharply|slightly|an?|了)\s*)*")
_OTHER_SUBJECT = re.compile(
    r"(?i)[;:]|\.\s|\b(?:offset\w*|driven|due|because|result\w*|reflect\w*|includ\w+|attribut\w+|caused|relat\w+|led"
    r"|helped|impacted|affected|while|whereas|but|which|that|compared|versus|with|despite|after|partly|primarily|mainly|and|as|so)\b"
    r"|,\s+[^\W\d]"
)
_DESCRIBES = re.compile(r"(?i)higher|lower|\w+ing")
_VERB = re.compile(r"(?i)\b(?:\w{2,}ed(?! \w+ \d)|went|came|took|brought|left|drove)\b")
_LOSS = r"loss(?:es)?|deficit|outflows?|shortfall|\w*verlust|fehlbetrag|perte|déficit"
_PROFIT = r"profit|income|earnings|gains?|surplus|inflows?|\w*gewinn|\w*überschuss|bénéfice"
_POLARITY = re.compile(rf"(?i)\b(?:(?P<loss>{_LOSS})|{_PROFIT})\b(?!\s+(?:tax|carr|and credit|reserve))")
_POLARITY_BEFORE = re.compile(
    rf"(?i)(?:\b(?:(?P<loss>{_LOSS})|{_PROFIT})(?:\s+(?:per (?:\w+ )?share|(?:for|in) (?:the year|\d{{4}})))?"
    r"\s+(?:of|was|were|is|total+ed|totall?ing|came to|von|de|betrug)|\b(?P<lost>lost)|(?P<zh>亏损)|\bearned)\s*$"
)
_POLARITY_AFTER = re.compile(rf"(?i)\s*(?:(?:net|operating|pre-?tax)\s+)?(?:(?P<loss>{_LOSS})|profit|gain|surplus)\b")
_NEGATIVE = re.compile(
    rf"(?i)\b(?:{_LOSS}|lost|los[ei]\w+|negati\w+|minus|moins|below|used|use of|consumed|burn\w*"
    r"|expenses?|charges?|costs?|dividends?(?! income)|distributions|redemptions?|withdrawals?"
    r"|pa(?:id|y\w*)|spen[dt]\w*|repa\w+|(?:re)?purchas\w+|bought|buybacks?|returned|invested|deduct\w+|less|drag"
    r"|unfavou?rabl\w+|adverse\w*|headwind|offset\w*|writ\w+|impair\w+|subtract\w+|owe[ds]?|overdra\w+|liabilit\w+|red"
    r"|depreciation|amorti\w+|short|missing|fewer|unter|aufwand)\b|亏|负|零下|支出|流出"
)
_ASIDE = re.compile(r"/?\s?\([^()\d]*\)/?")


def describe(figure: Figure, before: str, after: str, previous: Figure | None) -> None:
    """Fill in a figure's bound, polarity, direction and role. `before` is the text since the previous quantity."""
    before = before[-200:]
    if match := _BOUND.search(before):
        before = before[: match.start()]
        is_negated = match.lastgroup in ("over", "under") and NEGATION.search(before[-40:])
        figure.bound = "either" if is_negated else match.lastgroup  # type: ignore[assignment]
    elif re.match(r"(?i)\+(?!\d)|-plus|\s+or more\b|多|余|以上", after):
        figure.bound = "over"
    before = _ASIDE.sub(" ", before)
    if match := _POLARITY_AFTER.match(after):
        figure.polarity = -1 if match["loss"] else 1
    elif match := _POLARITY_BEFORE.search(before):
        figure.polarity = -1 if match["loss"] or match["lost"] or match["zh"] else 1
    _describe_change(figure, before, after, previous)
    if figure.role == "by" and figure.direction:
        figure.polarity = 0


def _describe_change(figure: Figure, before: str, after: str, previous: Figure | None) -> None:
    preposition = _PREPOSITION.search(before)
    role = (preposition.lastgroup or "").replace("zh", "to") if preposition else ""
    lead = before[: preposition.start()] if preposition else before
    if role not in ("to", "from") and (match := _DIRECTION_AFTER.match(after)):
        figure.direction, figure.role = 1 if match["up"] else -1, "by"
        return
    if role in ("to", "from"):
        figure.role = role  # type: ignore[assignment]
    if words := list(_DIRECTION.finditer(lead)):
        word, gap = words[-1], lead[words[-1].end() :]
        is_near = bool(role) and len(gap.split()) <= 10 and not _OTHER_SUBJECT.search(gap)
        if role != "by" and not _FILLER.fullmatch(gap) and (_DESCRIBES.fullmatch(word[0]) or _VERB.search(gap)):
            is_near = False  # Nothing rises in "higher costs took profit to 5" or "growth slowed to 5%".
        if preposition and preposition[0].strip().lower() in ("of", "de", "was"):
            # These follow a noun, as in "an increase in sales of 5", and after a verb they belong to something else.
            is_near = is_near and (not gap.strip() or re.match(r"\s+in\s[^,]*$", gap) is not None)
        is_either = re.search(r"(?i)(?:/|\bor)\s*$", lead[: word.start()])
        is_negated = NEGATION.search(" ".join(re.sub(r"\S*-\S*", "", lead[: word.start()]).split()[-3:]))
        if (is_near or _FILLER.fullmatch(gap)) and not is_either and not is_negated:
            figure.direction, figure.role = 1 if word["up"] else -1, role or "by"  # type: ignore[assignment]
    elif previous and previous.direction:
        if re.fullmatch(r"(?i)\s*(?:,?\s*(?:or|oder|soit)|\()\s*", before):  # "rose $5 million, or 8%"
            figure.direction, figure.role = previous.direction, previous.role
        elif figure.role not in ("", previous.role) and len(lead.split()) <= 7 and not _OTHER_SUBJECT.search(lead):
            figure.direction = previous.direction  # "rose 8% to 394 from 365"


def directions_in(text: str) -> set[int]:
    """Return 1 if the text speaks of a rise, and -1 if of a fall. What a label gives in brackets is left out."""
    return {1 if match["up"] else -1 for match in _DIRECTION.finditer(_ASIDE.sub(" ", text))}


def direction_of_cell(cell: str) -> int:
    """Return 1 or -1 if a table's cell holds nothing but a word such as "up" or "down", and otherwise 0."""
    match = _DIRECTION.fullmatch(cell.strip())
    return 0 if not match else 1 if match["up"] else -1


def polarity_of_label(label: str) -> int:
    """Return what a positive figure means under a label: 1 for "Net income (loss)", and -1 for "Net loss"."""
    if re.search(r"(?i)allowance|provision", label):
        return 0
    found = {-1 if match["loss"] else 1 for match in _POLARITY.finditer(_ASIDE.sub(" ", label))}
    return found.pop() if len(found) == 1 else 0


def sounds_negative(text: str) -> bool:
    """Whether a text has words that can stand for a minus sign, as "paid", "a loss" and "down" can."""
    return _NEGATIVE.search(_ASIDE.sub(" ", text)) is not None or -1 in directions_in(text)


def uses_bracketed_word(text: str, label: str) -> bool:
    """Whether a text calls a figure by its label's word for a negative one, such as "benefit" in "Tax (benefit)"."""
    words = {word[:5] for aside in _ASIDE.findall(label.lower()) for word in re.findall(r"[a-z]{4,}", aside)}
    return any(word in _ASIDE.sub(" ", text.lower()) for word in words)
