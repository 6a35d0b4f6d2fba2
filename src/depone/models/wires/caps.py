"""Output caps that a server refuses, and the room that its refusal says there is.

Many servers count the cap against a limit before they write anything: a context window, the tokens allowed in a
minute, or the account's balance. Such a request succeeds with a smaller cap.
"""

import re
from typing import NamedTuple

SMALLEST_USEFUL_CAP = 128
_USUAL_CAP = 4096
_MARGIN = 0.9
"""A balance falls with each call, so the next one needs some slack."""


def _pattern(*forms: str) -> re.Pattern[str]:
    return re.compile("|".join(forms), re.IGNORECASE | re.DOTALL)


_RATE = _pattern(r"limit:? (\d+), requested:? ~?(\d+)")
_USED_UP = _pattern(r"limit:? \d+, used")
"""A limit that will have room again soon, so the request should wait rather than shrink."""
_BALANCE = _pattern(r"can only afford (\d+)")
_WINDOW = _pattern(
    r"context (?:length|window) (?:is|of) (?:only )?(\d+)",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"max_model_len=(?:max_total_tokens=)?(\d+)",
    r"`max_new_tokens` must be <= (\d+)\. given: \d+ `inputs`",
)
_PROMPT = _pattern(
    r"(\d+) in the messages", r"(?:has|passed|contains) (\d+) input tokens", r"limit: (\d+) \+", r"(\d+) `inputs`"
)
_TOTAL = _pattern(r"requested (?:about |a total of )?(\d+) tokens")
_CAP_FIELD = _pattern(r"max_?(?:completion_?|output_?|new_?)?tokens")
_TOO_LARGE = _pattern(r"too (large|big|high|long)|exceed|greater|less than|maximum|range|limit|<=")
_LARGEST_CAP = _pattern(
    r"(?:at most|less than or equal to) `?(\d+)", r"(?:is|be) \[1, ?(\d+)\]", r"tokens: \d+ > (\d+)"
)


class Room(NamedTuple):
    cap: int
    """The largest cap that this request can have. It is negative if the prompt alone is too long."""
    total: int | None = None
    """The limit on prompt and cap together. None means that the limit is on the cap alone."""


def room_in(refusal: str, cap: int, prompt_estimate: int) -> Room | None:
    """Return the room that a refusal leaves for output, or None if the refusal is not about the size of a request."""
    text = re.sub(r"(?<=\d),(?=\d{3})", "", refusal)
    if _USED_UP.search(text):
        return None
    if rate := _RATE.search(text):
        limit, requested = int(rate[1]), int(rate[2])
        return Room(cap - (requested - limit), None if requested == cap else limit) if requested > limit else None
    if (affordable := _number(_BALANCE, text)) is not None:
        return Room(int(affordable * _MARGIN))
    # Some versions of vLLM leave out the space after the number.
    names_cap = re.search(rf"\b{cap}(?!\d)", text) is not None
    if window := _number(_WINDOW, text):
        if prompt := _number(_PROMPT, text):
            return Room(window - prompt, window)
        if not names_cap:
            return None
        if total := _number(_TOTAL, text):
            return Room(cap - (total - window), window)
        # Recent versions of vLLM stop counting at the limit, and say only that the prompt has "at least" so many.
        return Room(min(cap // 2, max(window - prompt_estimate, min(cap, window) // 8)), window)
    if _CAP_FIELD.search(text) and (largest := _number(_LARGEST_CAP, text)):
        return Room(largest)
    is_about_cap = names_cap and (cap > _USUAL_CAP or _CAP_FIELD.search(text)) and _TOO_LARGE.search(text)
    return Room(min(cap // 2, _USUAL_CAP)) if is_about_cap else None


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(next(filter(None, found.groups()))) if found else None
