"""True claims about a table, in many wordings, and their false twins. Nothing here uses the checks' own code."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_UP, Decimal

from benchmarks.claims.tables import AMOUNT, MONTHS, NUMBER, POWERS, YEAR, Cell, number_of

CURRENCIES = {"$": ("USD", "dollars"), "€": ("EUR", "euros"), "£": ("GBP", "pounds")}
SHORT = {"thousand": ["k", "K"], "million": ["m", "M", " mn"], "billion": ["bn", "B"]}
FOREIGN = {
    "German": ({3: "Tsd.", 6: "Mio.", 9: "Milliarden"}, "{label} betrug im Jahr {year} {amount}.", ".", "Prozent"),
    "French": (
        {3: "milliers", 6: "millions", 9: "milliards"},
        "En {year}, le poste {label} est de {amount}.",
        " ",
        "%",
    ),
}
ONE_YEAR = (
    "{label} was {amount} in {year}.",
    "In {year}, {label} came to {amount}.",
    "For fiscal {year} the company reported {amount} under {label}.",
    "The {year} figure for {label} is {amount}.",
    "{label} ({year}): {amount}",
    "FY{year} {label} stood at {amount}.",
    "According to the table, {label} amounted to {amount} for FY{short}.",
    "{amount} was recorded as {label} during {year}.",
)
TWO_YEARS = (
    "{label} was {new} in {late} and {old} in {early}.",
    "{label} was {new} and {old} in {late} and {early}, respectively.",
    "In {early} and {late}, {label} was {old} and {new} respectively.",
    "{label} was {new} in {late}, compared with {old} in {early}.",
    "{label}: {new} ({late}) vs. {old} ({early}).",
    "In {early} {label} was {old}; in {late} it was {new}.",
)
MOVES = (
    "{label} {moved} from {old} in {early} to {new} in {late}.",
    "{label} {moved} to {new} in {late} from {old} in {early}.",
    "In {late}, {label} {moved} to {new}.",
    "{label} was {new} in {late}, {way} from {old} in {early}.",
    "Between {early} and {late}, {label} {moved} from {old} to {new}.",
)
CHANGES = (
    "{label} {moved} by {amount} from {early} to {late}.",
    "{label} {moved} {amount} in {late}.",
    "{label} was {way} {amount} on {early}.",
    "There was {noun} of {amount} in {label} between {early} and {late}.",
    "In {late}, {label} was {amount} {more} than in {early}.",
    "{label} saw a {amount} {bare} in {late}.",
)
UP = {"moved": ["rose", "increased", "grew", "climbed", "went up"], "way": ["up"], "noun": ["an increase", "a rise"],
      "more": ["higher", "more"], "bare": ["increase", "rise"]}  # fmt: skip
DOWN = {"moved": ["fell", "decreased", "declined", "dropped", "shrank"], "way": ["down"],
        "noun": ["a decrease", "a decline"], "more": ["lower", "less"], "bare": ["decrease", "drop"]}  # fmt: skip


@dataclass(frozen=True)
class Case:
    kind: str
    text: str
    cited: tuple[tuple[str, ...], ...]
    """For each citation, pieces of text that its line holds."""
    twins: tuple[tuple[str, str], ...] = ()
    """The kind and the text of each false twin."""
    expression: str = ""
    question: str = ""


def rounded(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


def written(cell: Cell, style: str, seed: float) -> str:
    """Write a cell's amount. The same seed gives the same choices, so that a twin differs in one thing only."""
    dice = random.Random(seed)
    sign = dice.choice(["-", "−", "negative ", "minus "]) if cell.is_negative else ""
    number, scale = cell.number, cell.scale
    if cell.is_percent:
        number = rounded(number, 0) if style == "rounded" and number > 10 else number
        return f"{sign}{number}{dice.choice(['%', '%', ' percent', ' per cent'])}"
    hedge = ""
    if style == "in full":
        number, scale = rounded(number.scaleb(POWERS[scale]), 0), ""
    elif style in ("rescaled", "rounded"):
        if number >= 1000 and scale != "billion":
            number, scale = number / 1000, {"thousand": "million", "million": "billion"}[scale]
        if style == "rounded" and number >= 1:
            number = min(
                number, rounded(number, dice.choice([1, 2] if number < 10 else [0, 1])), key=lambda n: len(str(n))
            )
            hedge = dice.choice(["", "", "about ", "roughly ", "approximately "])
    amount = f"{number:,f}{dice.choice([f' {scale}'] * 4 + SHORT[scale]) if scale else ''}"
    if not cell.currency:
        return f"{hedge}{sign}{number:,f} {scale}".strip()
    code, name = CURRENCIES[cell.currency]
    forms = [f"{cell.currency}{amount}"] * 3 + [f"{code} {amount}", f"{number:,f} {scale} {name}".replace("  ", " ")]
    return hedge + sign + dice.choice(forms)


def spoiled(cell: Cell, dice: random.Random) -> Iterator[tuple[str, Cell]]:
    """Yield the cell with one thing about it made false."""
    yield "value", replace(cell, number=rounded(cell.number * Decimal(dice.choice(["0.7", "1.4"])), 2))
    yield "sign", replace(cell, is_negative=not cell.is_negative)
    if cell.is_percent:
        yield "unit", replace(cell, is_percent=False, scale="million", currency="$")
        return
    yield "scale", replace(cell, scale=dice.choice([scale for scale in POWERS if scale != cell.scale]))
    yield "unit", replace(cell, is_percent=True)
    if cell.currency:
        yield "currency", replace(cell, currency=dice.choice([each for each in CURRENCIES if each != cell.currency]))


def about_series(cells: list[Cell], row: list[str], dice: random.Random) -> Iterator[Case]:
    cited = (tuple(row),)
    for style in ("as printed", "rounded") if cells[0].is_percent else ("as printed", "rounded", "rescaled", "in full"):
        cell, seed, form = dice.choice(cells), dice.random(), dice.choice(ONE_YEAR)

        def say(cell: Cell, style: str = style, seed: float = seed, form: str = form) -> str:
            return form.format(
                label=cell.label, year=cell.year, short=cell.year % 100, amount=written(cell, style, seed)
            )

        twins = [(kind, say(twin)) for kind, twin in spoiled(cell, dice)]
        others = [other for other in cells if abs(other.number - cell.number) > cell.number / 10]
        twins += [("column", say(replace(dice.choice(others), year=cell.year)))] if others else []
        yield Case("negative" if cell.is_negative else style, say(cell), cited, tuple(twins))
    yield from _foreign(dice.choice(cells), cited, dice)
    old, new = cells[-2:]
    if abs(old.number - new.number) > new.number / 50:
        yield from _two_years(old, new, cited, dice)


def _foreign(cell: Cell, cited: tuple, dice: random.Random) -> Iterator[Case]:
    language = dice.choice([*FOREIGN, "Chinese"])

    def say(cell: Cell) -> str:
        sign, code = "-" * cell.is_negative, CURRENCIES[cell.currency][0] if cell.currency else ""
        if language == "Chinese":
            name = {"USD": "美元", "EUR": "欧元", "GBP": "英镑", "": ""}[code]
            value = cell.number.scaleb(POWERS.get(cell.scale, 0))
            size = f"{value.scaleb(-8).normalize():f}亿" if value >= 10**8 else f"{value.scaleb(-4).normalize():f}万"
            return f"{cell.year}年的{cell.label}为{sign}{f'{cell.number}%' if cell.is_percent else size + name}。"
        scales, form, group, percent = FOREIGN[language]
        digits = f"{cell.number:,f}".translate({ord(","): group, ord("."): ","})
        amount = f"{sign}{digits} {percent if cell.is_percent else f'{scales[POWERS[cell.scale]]} {code}'}"
        return form.format(label=cell.label, year=cell.year, amount=amount.strip())

    twins = tuple((kind, say(twin)) for kind, twin in spoiled(cell, dice))
    yield Case("other language", say(cell), cited, twins)


def _two_years(old: Cell, new: Cell, cited: tuple, dice: random.Random) -> Iterator[Case]:
    seed = dice.random()

    def say(form: str, first: Cell, second: Cell, words: dict, amount: str = "") -> str:
        chosen = {name: random.Random(seed).choice(choices) for name, choices in words.items()}
        amounts = {"old": written(first, "rescaled", seed), "new": written(second, "rescaled", seed), "amount": amount}
        return form.format(label=new.label, early=old.year, late=new.year, **amounts, **chosen)

    form = dice.choice(TWO_YEARS)
    yield Case("two years", say(form, old, new, {}), cited, (("column", say(form, new, old, {})),))
    if old.is_negative or new.is_negative:
        return
    right, wrong = (UP, DOWN) if new.number > old.number else (DOWN, UP)
    form = dice.choice(MOVES)
    yield Case("rise or fall", say(form, old, new, right), cited, (("direction", say(form, old, new, wrong)),))
    high, low = max(old.number, new.number), min(old.number, new.number)
    difference = dice.choice([f"{new.number} - {old.number}", f"{high} - {low}"])
    size = written(replace(new, number=high - low), "rescaled", seed)
    ratio = [f"({difference}) / {old.number}{times}" for times in ("", " * 100")] + [f"{new.number} / {old.number} - 1"]
    changes = [(difference, f"{high - low} percentage points" if new.is_percent else size)]
    changes += [(dice.choice(ratio), f"{rounded((high - low) / old.number * 100, 1)}%")] * (not new.is_percent)
    for expression, amount in changes:
        form = dice.choice(CHANGES)
        twins = (("direction", say(form, old, new, wrong, amount)),)
        yield Case("calculated change", say(form, old, new, right, amount), cited, twins, expression)


def about_dates(record: dict, dice: random.Random) -> Iterator[Case]:
    """Restate the dates in the paragraphs around the table."""
    for paragraph in record["paragraphs"]:
        pattern = rf"(?:({'|'.join(MONTHS)}) (\d\d?),|(\d\d?) ({'|'.join(MONTHS)})) (\d{{4}})"
        for match in list(re.finditer(pattern, paragraph["text"]))[:2]:
            month, day, year = MONTHS.index(match[1] or match[4]) + 1, int(match[2] or match[3]), match[5]
            form = dice.choice(
                ["{d} {name} {y}", "{name} {d}, {y}", "{y}-{m:02}-{d:02}", "{d}.{m}.{y}", "{y}年{m}月{d}日"]
            )

            def say(month: int, day: int, form: str = form, year: str = year) -> str:
                return f"The date in question is {form.format(d=day, m=month, y=year, name=MONTHS[month - 1])}."

            twins = (("day and month", say(day, month)),) if month != day <= 12 else ()
            yield Case("date", say(month, day), ((match[0],),), twins)


def about_questions(record: dict, dice: random.Random) -> Iterator[Case]:
    """State the data set's own answers, in the words of its questions, with the working that people gave."""
    table = record["table"]["table"]
    for question in record["questions"]:
        answer, scale, asked = question["answer"], question["scale"], question["question"].strip()
        subject = re.match(r"(?i)what (?:is|was|were|are) (.+?)\??$", asked)
        is_calculated = question["answer_type"] == "arithmetic"
        spans = [] if is_calculated or not isinstance(answer, list) else answer
        if not subject or not (is_calculated or (len(spans) == 1 and NUMBER.search(spans[0]) and len(spans[0]) < 25)):
            continue
        working = question["derivation"] if is_calculated else spans[0]
        lines = [_line_with(number, table, record["paragraphs"], asked) for number in NUMBER.findall(working)]
        missing = {number for number, line in zip(NUMBER.findall(working), lines, strict=True) if not line}
        if missing - {"1", "2", "3", "4", "5", "100"} or not any(lines):
            continue  # The working uses a number that the record does not have.
        expression = re.sub(r"[$€£,%]|million|thousand|billion", "", working).translate(str.maketrans("[]", "()"))
        amount = f"{answer:,}" if is_calculated else spans[0]
        if scale == "percent":
            amount = amount if "%" in amount else f"{amount}%"
        elif scale and (is_calculated or AMOUNT.fullmatch(amount)):
            amount = f"{amount} {scale}"
        text = f"{subject[1][0].upper()}{subject[1][1:]} was {amount}."
        other = dice.choice([each for each in POWERS if each != scale])
        twins = (
            (("scale", text.replace(amount, amount.replace(scale, other))),)
            if scale in POWERS and scale in amount
            else ()
        )
        kind = "labelled calculation" if is_calculated else "labelled answer"
        yield Case(kind, text, tuple(dict.fromkeys(filter(None, lines))), twins, expression * is_calculated, asked)


def _line_with(number: str, table: list[list[str]], paragraphs: list[dict], question: str) -> tuple[str, ...]:
    """Find the row, or else the sentence, that has a number. Of several, take the one most like the question."""
    value, words = number_of(number.rstrip(",")), set(re.findall(r"\w+", question.lower()))
    rows = [tuple(row) for row in table if any(value == number_of(n) for cell in row for n in NUMBER.findall(cell))]
    sentences = [(text,) for each in paragraphs for text in re.split(r"(?<=[a-z]\.) ", each["text"])]
    sentences = [line for line in sentences if value in map(number_of, NUMBER.findall(line[0]))]
    if value in (1, 2, 3, 100) and not YEAR.search(number) and "." not in number:
        rows = [
            row for row in rows if any(AMOUNT.fullmatch(cell) and NUMBER.findall(cell) == [number] for cell in row[1:])
        ]
        sentences = []
    return max(rows or sentences, key=lambda line: len(words & set(re.findall(r"\w+", line[0].lower()))), default=())
