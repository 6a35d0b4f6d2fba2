"""Finding the rows of a table that total other rows, and so would be counted twice in a sum."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from depone.documents.readers import Row
from depone.tools.tables.cells import amount_in

_WORD = (
    r"(?:(?:grand|sub|sous)[ -]?)?(?:total[es]?|totaal|totaux|(?:gesamt|zwischen)?summe|(?:ins)?gesamt)|[合总小總]计"
)
_BARE = re.compile(rf"(?:{_WORD}|sum):?", re.IGNORECASE)
_LABEL = re.compile(rf"^(?:{_WORD}|sum)\b|\b(?:{_WORD}):?$", re.IGNORECASE)
_ROUNDING = 2e-3
"""How far a printed total may be from the sum of its rounded parts, as a share of it."""
_EARLIER_TOTALS = 20


def without_totals(rows: Sequence[Row], width: int, notes: list[str]) -> list[Row]:
    """Return the records alone, and add to `notes` what was left out or looks like a total."""
    rows = _without_foot(list(rows), width, notes)
    labels = {at: label for at, row in enumerate(rows) if (label := _total_label(row))}
    # A name such as "Total Energies" recurs, while the total of a group has a label of its own.
    uses = Counter(labels.values())
    labels = {at: label for at, label in labels.items() if uses[label] == 1 or _BARE.fullmatch(label)}
    if len(rows) > 2 and all(amount_in(cell) is not None for cell in filter(None, rows[-1].cells)):
        labels |= {len(rows) - 1: ""} if rows[-2].cells[0] and not rows[-1].cells[0] else {}
    totals = _adding_up(rows, labels)
    if totals:
        named = _named([(rows[at].number, labels[at]) for at in totals])
        notes.append(f"Left out, as totals of the rows above them: {named}.")
    if doubtful := [(rows[at].number, label) for at, label in labels.items() if label and at not in totals]:
        notes.append(f"Kept as rows, but perhaps totals that a sum should leave out: {_named(doubtful)}.")
    return [row for at, row in enumerate(rows) if at not in totals]


def _total_label(row: Row) -> str:
    return next((cell for cell in row.cells[:3] if cell[:1].isalpha() and _LABEL.search(cell)), "")


def _without_foot(rows: list[Row], width: int, notes: list[str]) -> list[Row]:
    """Drop remarks, and a plain "Total", from the foot. That is a total even if it is out of date."""
    while len(rows) > 1:
        filled = [cell for cell in rows[-1].cells if cell]
        is_remark = len(filled) == 1 and width > 2 and " " in filled[0] and _stands_apart(rows)
        if not (is_remark or _BARE.fullmatch(filled[0])):
            break
        notes.append(f'Line {rows.pop().number} ("{filled[0][:60]}") is left out, as a total or a remark.')
    return rows


def _stands_apart(rows: list[Row]) -> bool:
    last, before = rows[-1], rows[-2]
    return len(last.cells) == 1 or last.number > before.number + 1 or sum(map(bool, before.cells)) == 1


def _adding_up(rows: Sequence[Row], labels: dict[int, str]) -> dict[int, None]:
    """Return the labelled rows whose amounts are the sums of the rows since the top, or since an earlier total."""
    columns = {column for at in labels for column, cell in enumerate(rows[at].cells) if amount_in(cell)}
    running = dict.fromkeys(columns, 0.0)
    starts = [dict(running)]
    totals: dict[int, None] = {}
    for at, row in enumerate(rows[: max(labels, default=-1) + 1]):
        cells = row.cells
        amounts = {column: amount for column in columns if column < len(cells) and (amount := amount_in(cells[column]))}
        if at in labels and amounts:
            tolerance = _ROUNDING if labels[at] else 1e-9
            matches = (
                sum(math.isclose(running[key] - start[key], value, rel_tol=tolerance) for key, value in amounts.items())
                for start in [starts[0], *starts[-_EARLIER_TOTALS:]]
            )
            if max(matches) * 2 >= len(amounts):  # Some of its columns may be averages or shares.
                totals[at] = None
                starts.append(dict(running))
                continue
        for column, amount in amounts.items():
            running[column] += amount
        if at in labels:
            starts.append(dict(running))
    return totals


def _named(rows: Sequence[tuple[int, str]]) -> str:
    named = ", ".join(f'line {number} ("{label[:60]}")' if label else f"line {number}" for number, label in rows[:5])
    return named + f" and {len(rows) - 5:,} more" * (len(rows) > 5)
