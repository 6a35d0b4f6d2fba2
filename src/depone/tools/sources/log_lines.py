"""The time, the level and the shape of a line in a log."""

import datetime
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

from depone.core.errors import ToolError

Level: TypeAlias = Literal["debug", "info", "warning", "error", "critical"]
LEVELS: tuple[Level, ...] = get_args(Level)

_NAMES = ("trace debug", "info notice", "warn warning", "error err severe", "critical crit fatal panic alert emerg")
_RANKS = {name: rank for rank, names in enumerate(_NAMES) for name in names.split()}
_RANKS |= {"10": 0, "20": 0, "30": 1, "40": 2, "50": 3, "60": 4}  # pino and bunyan
_WORDS = "|".join(name for name in _RANKS if name.isalpha())
_NAMED_LEVEL = re.compile(r'\b(?:level|levelname|severity|lvl)"?\s*[=:]\s*"?(\w+)', re.IGNORECASE)
# In lower case it is a level only where it is set off, as in `[error]` or `error:`, and not in "no error found".
_LEVEL = re.compile(rf"(?=[A-Za-z])\b(?:({_WORDS.upper()})\b|(?i:({_WORDS})(?= ?[\]>|\t]|:)))")
_STATUS = r'(?:(?<=" )|(?<=status[=: ])|(?<=status":)|(?<=status": )|(?<=code[=: ])|(?<=HTTP ))[1-5]\d\d\b'
_REQUEST = re.compile(r'HTTP/[\d.]+" ([1-5])\d\d\b')
_VARIABLE = re.compile(rf"(?=[\da-fA-F])(?:({_STATUS})|(?<![^\W_])[a-fA-F]*\d[\w.:-]*|\d+)")

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = "|".join(_MONTHS).title()
_STAMP = re.compile(
    r"(?<!\d)(?:(?P<year>\d{4})[-/.](?P<month>\d\d)[-/.](?P<day>\d\d)[T _]+"
    rf"|(?P<day2>\d\d?)[/ -](?P<name2>{_MONTH})[/ -](?P<year2>\d{{4}})[: ]"
    rf"|(?P<name3>{_MONTH}) +(?P<day3>\d\d?),? (?:(?P<year3>\d{{4}}) )?)?"
    r"(?<!\d)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)?(?!\d)"
    r"(?: ?(?P<half>[AP]M)\b)?(?: ?(?P<zone>Z\b|UTC\b|[+-](?:0\d|1[0-4]):?[0-5]\d\b))?"
)
_TIME_FIELD = re.compile(r'"@?(?:ts|time|timestamp|asctime)":\s*"?')
_EPOCH = re.compile(r"(1\d{9})(?:\d{3}){0,3}\b")
_STAMP_CHARS = 100


class Moment(NamedTuple):
    """As much of a time as was written. What was not is 0, or None for the zone."""

    year: int
    month: int
    day: int
    seconds: int
    zone: int | None = None


def moment_of(line: str) -> Moment | None:
    start = field.end() if line.startswith("{") and (field := _TIME_FIELD.search(line)) else 0
    if epoch := _EPOCH.match(line, start):
        at = datetime.datetime.fromtimestamp(int(epoch[1]), datetime.UTC)
        return Moment(at.year, at.month, at.day, int(epoch[1]) % 86_400, 0)
    for found in _STAMP.finditer(line, start, start + _STAMP_CHARS):
        moment = _moment(found)
        # Further on, `12:30` alone may be a file's line and column.
        if moment.day or found["second"] or found.start() < 2:
            return moment
    return None


def _moment(found: re.Match[str]) -> Moment:
    year, month, day, day2, name2, year2, name3, day3, year3, hour, minute, second, half, zone = found.groups()
    name = name2 or name3
    hours = int(hour) % 12 + 12 * (half == "PM") if half else int(hour)
    return Moment(
        int(year or year2 or year3 or 0),
        _MONTHS.index(name.lower()) + 1 if name else int(month or 0),
        int(day or day2 or day3 or 0),
        hours * 3600 + int(minute) * 60 + int(second or 0),
        None
        if not zone
        else 0
        if zone[0] in "ZU"
        else int(f"{zone[0]}1") * (int(zone[1:3]) * 60 + int(zone[-2:])) * 60,
    )


@dataclass(frozen=True, slots=True)
class Window:
    since: Moment | None
    until: Moment | None

    @classmethod
    def parse(cls, since: str | None, until: str | None) -> "Window":
        return cls(_bound(since, end=False) if since else None, _bound(until, end=True) if until else None)

    def holds(self, moment: Moment) -> bool:
        started = self.since is None or _after(moment, self.since) >= 0
        going = self.until is None or _after(moment, self.until) <= 0
        if self.since and self.until and not (self.since.day or self.until.day) and _after(self.since, self.until) > 0:
            return started or going  # over midnight
        return started and going


def _bound(text: str, *, end: bool) -> Moment:
    """Parse one end of a window. The later end includes all of the day or minute that it names."""
    text = text.strip()
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        text += " 23:59:59" if end else " 00:00:00"
    if (found := _STAMP.fullmatch(text)) is None:
        raise ToolError(f'"{text}" is not a time. Write 14:05, 14:05:30, 2025-03-01 or 2025-03-01T14:05:00Z.')
    moment = _moment(found)
    return moment._replace(seconds=moment.seconds + 59) if end and not found["second"] else moment


def _after(moment: Moment, bound: Moment) -> int:
    """Return the seconds from the bound to the moment, using only the parts that both of them state."""
    seconds = moment.seconds - bound.seconds
    if moment.zone is not None and bound.zone is not None:
        seconds -= moment.zone - bound.zone
    if not (moment.day and bound.day):
        return (seconds + bound.seconds) % 86_400 - bound.seconds
    year = moment.year or bound.year or 2000
    return seconds + 86_400 * (_day(year, moment) - _day(bound.year or year, bound))


def _day(year: int, moment: Moment) -> int:
    # From the first of the month, so that an impossible date in a log is merely late.
    return datetime.date(year, min(max(moment.month, 1), 12), 1).toordinal() + moment.day


def level_of(line: str) -> int | None:
    """Return the index of a line's level in LEVELS. A web server's line takes it from the status code."""
    lower = line.lower()
    named = ("level" in lower or "lvl" in lower or "severity" in lower) and _NAMED_LEVEL.search(line)
    plain = _LEVEL.search(line, 0, 2 * _STAMP_CHARS)
    if named and named[1].lower() in _RANKS and (line.startswith("{") or not plain or named.start() < plain.start()):
        return _RANKS[named[1].lower()]
    if request := _REQUEST.search(line):
        return max(int(request[1]) - 2, 1)
    return _RANKS[plain[plain.lastindex or 0].lower()] if plain else None


def shape_of(line: str) -> str:
    """Return the line with its numbers and ids masked. A status code is kept: a 500 is not a kind of 200."""
    return _VARIABLE.sub(lambda found: found[1] or "#", line)
