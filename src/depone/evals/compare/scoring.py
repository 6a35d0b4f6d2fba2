"""Score an output's correctness from 0 to 1. A scorer takes the output and the expected answer, as JSON values."""

import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from statistics import fmean
from typing import Any, TypeAlias

from depone import ConfigError
from depone.core.errors import suggest
from depone.evals.words import prose, words
from depone.runtime.definitions.loading import load_module

Scorer: TypeAlias = Callable[[Any, Any], float]

_ARTICLES = frozenset({"a", "an", "the"})
_FOOTNOTE = re.compile(r"\[\^?\d+(?:, ?\d+)*\]")
_NUMBER = re.compile(r"(?:\d{1,3}(?:,\d{3})+|0|[1-9]\d*)(?:\.\d+)?")
_MINUS = re.compile(r"(?<![\w.-])[-−](?=\d)")


def exact(output: Any, expected: Any) -> float:
    """Score 1 for the same words in the same order, ignoring case, punctuation and articles."""
    return max(float(_tokens(output) == _tokens(answer)) for answer in _accepted(output, expected))


def contains(output: Any, expected: Any) -> float:
    said = f" {' '.join(_tokens(output))} "
    return max(float(f" {' '.join(_tokens(answer))} " in said) for answer in _accepted(output, expected))


def f1(output: Any, expected: Any) -> float:
    """Score the harmonic mean of word precision and recall."""
    said = Counter(_tokens(output))
    wanted = [Counter(_tokens(answer)) for answer in _accepted(output, expected)]
    return max(2 * (said & own).total() / (said.total() + own.total()) if said or own else 1.0 for own in wanted)


def auto(output: Any, expected: Any, scorer: Scorer | None = None) -> float:
    """Score an expected object field by field, ignoring extra fields, and anything else as a whole."""
    if not isinstance(expected, dict) or not expected:
        return (scorer or f1)(output, expected)
    return fmean((scorer or exact)(found, wanted) for found, wanted in _leaves(output, expected))


SCORERS: dict[str, Scorer] = {"exact": exact, "contains": contains, "f1": f1, "fields": exact}


def scorer_for(choice: str | Scorer | None) -> Scorer:
    """Return a built-in scorer by name, or the user's own, given as a function or as `file.py:function`."""
    if choice is None:
        return auto
    if not isinstance(choice, str):
        return _checked(choice)
    if choice in SCORERS:
        return functools.partial(auto, scorer=SCORERS[choice])
    where, _, name = choice.rpartition(":")
    if not where:
        known = ", ".join(SCORERS)
        raise ConfigError(f'There is no scorer "{choice}".{suggest(choice, SCORERS)} Use {known} or FILE.py:NAME.')
    function = getattr(load_module(where), name, None)
    if not callable(function):
        raise ConfigError(f'{where} has no function "{name}".')
    return _checked(function)


def _checked(function: Scorer) -> Scorer:
    def score(output: Any, expected: Any) -> float:
        name, advice = getattr(function, "__name__", "given"), "The runs are stored, so scoring them again is free."
        try:
            value = float(function(output, expected))
        except Exception as error:
            raise ConfigError(f'The scorer "{name}" failed. {type(error).__name__}: {error}. {advice}') from error
        if not 0 <= value <= 1:
            raise ConfigError(f'The scorer "{name}" gave {value}, and must give a number from 0 to 1. {advice}')
        return value

    return score


def _accepted(output: Any, expected: Any) -> list[Any]:
    """Return the accepted answers. An expected list holds alternatives, unless the output is itself a list."""
    is_list = isinstance(output, list) and not any(isinstance(item, dict) and "citations" in item for item in output)
    return expected if isinstance(expected, list) and expected and not is_list else [expected]


def _leaves(output: Any, expected: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    if isinstance(output, str):
        try:
            output = json.loads(output)
        except (ValueError, RecursionError):
            output = None
    for name, wanted in expected.items():
        found = output.get(name) if isinstance(output, dict) else None
        yield from _leaves(found, wanted) if isinstance(wanted, dict) and wanted else [(found, wanted)]


def _tokens(value: Any) -> list[str]:
    text = prose(value)
    every = words(_MINUS.sub("minus ", _FOOTNOTE.sub(" ", text).strip() or text))
    kept = [word for word in every if word not in _ARTICLES] or every
    return [f"{Decimal(word.replace(',', '')).normalize():f}" if _NUMBER.fullmatch(word) else word for word in kept]
