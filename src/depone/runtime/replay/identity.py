"""How a request from team code finds its place in the journal.

An effect is known by its parent, its name, and its inputs as data, or by a `key` given in their place. Wording, such as
instructions and schemas, is recorded beside it and is never part of its path.
"""

import dataclasses
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from depone.core.encoding import digest, plain
from depone.core.envelope import Envelope
from depone.core.outcome import Outcome
from depone.core.records import SEGMENT, Kind, Record, is_within, join, lineage, parent_of

RULE = 2
"""The rule that makes paths today. Each session records it. Sessions that name none used rule 1."""

_LATER_HASHES = re.compile(r"(?<=-[0-9a-f]{8})(_[0-9a-f]{8})+(?=(\.\d+)?$)")
_UNSAFE = re.compile(r"[^\w.-]+")


class OldRule(NamedTuple):
    """How to recognize a request among the paths that rule 1 made."""

    inputs: Any
    """What rule 1 hashed."""
    likeness: Callable[[str], int] = lambda path: 0
    """For when that hash has changed: how well the effect at a path fits the request. 0 means that it does not."""


class Paths:
    """Gives each request its path: the recorded one if the journal has the request, and otherwise a new one."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._has_old_rule = False
        """Whether any record may have been made under rule 1."""
        self._counts: Counter[str] = Counter()
        self._unclaimed: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """By parent, the recorded paths that no request has been given yet."""
        self._by_hash: dict[str, str] = {}
        self._old: defaultdict[str, list[str]] = defaultdict(list)
        self._inherited: dict[str, str] = {}
        """A fork's parent's paths, by their first hash."""
        self._entered = {""}
        is_old = True
        for record in records:
            is_old = is_old and not (record.kind == Kind.SESSION and "rule" in record.body)
            self._has_old_rule |= is_old and bool(record.path)
            if record.kind == Kind.INHERITED:
                self._inherited.update((_LATER_HASHES.sub("", path), path) for path in lineage(record.path))
            elif record.kind != Kind.PATCH:
                self._index(record.path, is_old)

    def assign(self, parent: str, name: str, inputs: Any, old: Callable[[], OldRule] | None = None) -> str:
        """Return the request's path: its name, a hash of its inputs, and a count among identical siblings.

        Where the inputs have fields at their defaults, further hashes leave those out. Any of them identifies the
        request, so a type can gain an optional field, or change a default, while a run is parked.
        """
        stem = _stem(parent, name)
        full, essential = plain(inputs), without_defaults(inputs)
        forms = [full] if essential == full else [full, without_defaults(inputs, keep_generated=True), essential]
        hashes = list(dict.fromkeys(digest([name, form], 8) for form in forms))
        count = self._count(stem + hashes[0])
        path = stem + "_".join(hashes) + count
        if not self._by_hash and not self._inherited:
            return path
        known = [path, *(self._by_hash.get(stem + hash + count) for hash in hashes)]
        inherited = self._inherited.get(stem + hashes[0] + count)
        if rule := old() if old and self._has_old_rule else None:
            old_path = stem + digest([name, plain(rule.inputs)], 8)
            known.append(old_path := old_path + self._count(f"{old_path} under rule 1"))
            inherited = inherited or self._inherited.get(old_path)
        found = next((each for each in known if each and self._is_unclaimed(each)), None)
        if not found and not inherited and rule:
            # Team code asks in the same order on every resume, so the first of equally good candidates is right.
            best = max(filter(self._is_unclaimed, self._old.get(stem, ())), key=rule.likeness, default=None)
            found = best if best and rule.likeness(best) else None
        if found:
            del self._unclaimed[parent][found]
        return found or inherited or path

    def enter(self, path: str) -> None:
        """Note that team code runs at this path, so that it is expected to ask for what is recorded under it."""
        self._entered.add(path)

    def has_unclaimed(self, under: str) -> bool:
        """Whether the journal holds an effect at or below this team that its code has not reached yet."""
        return any(paths and p in self._entered and is_within(p, under) for p, paths in self._unclaimed.items())

    def has_children(self, path: str) -> bool:
        return path in self._unclaimed

    def _count(self, path: str) -> str:
        count = self._counts[path]
        self._counts[path] += 1
        return f".{count}" if count else ""

    def _index(self, path: str, is_old: bool) -> None:
        for each in lineage(path):
            parent = parent_of(each)
            if each in self._unclaimed.get(parent, ()):
                return
            if found := SEGMENT.fullmatch(each.rpartition("/")[2]):
                self._unclaimed[parent][each] = None
                stem = join(parent, f"{found['name']}-")
                for hash in found["hashes"].split("_"):
                    self._by_hash.setdefault(stem + hash + (found["count"] or ""), each)
                if is_old:
                    self._old[stem].append(each)

    def _is_unclaimed(self, path: str) -> bool:
        return path in self._unclaimed.get(parent_of(path), ())


def _stem(parent: str, name: str) -> str:
    return join(parent, f"{_UNSAFE.sub('_', name)[:40]}-")


def without_defaults(value: Any, *, keep_generated: bool = False) -> Any:
    """Return the value as JSON types, leaving out each field of a model or dataclass that has its default value.

    A generated default, such as a new id, looks as if it had been set once its model has been stored and read back.
    `keep_generated` gives the form that is the same before and after that.
    """
    if value is None or type(value) in (str, int, float, bool):
        return value
    strip = functools.partial(without_defaults, keep_generated=keep_generated)
    if isinstance(value, list | tuple):
        return [strip(item) for item in value]
    if isinstance(value, Outcome):
        return plain(dataclasses.replace(value, output=strip(value.output)))
    if isinstance(value, Envelope):
        return plain(dataclasses.replace(value, body=strip(value.body)))
    if hasattr(type(value), "__plain__"):
        return plain(value)
    if isinstance(value, Mapping):
        return {str(plain(key)): strip(item) for key, item in value.items()}
    if isinstance(value, BaseModel):
        dump = functools.partial(value.model_dump, by_alias=True, round_trip=True, exclude_defaults=True)
        return plain(dump()) if keep_generated else _without_generated(plain(dump()), plain(dump(exclude_unset=True)))
    if dataclasses.is_dataclass(value):
        fields = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: strip(item) for field, item in fields if not _is_default(field, item)}
    return plain(value)


def _without_generated(value: Any, explicit: Any) -> Any:
    """Leave out the fields that `explicit` lacks. Lists and objects stay, as they can be filled without being set."""
    if isinstance(value, dict) and isinstance(explicit, dict):
        kept = (name for name, item in value.items() if name in explicit or isinstance(item, list | dict))
        return {name: _without_generated(value[name], explicit.get(name)) for name in kept}
    if isinstance(value, list) and isinstance(explicit, list):
        return list(map(_without_generated, value, explicit))
    return value


def _is_default(field: dataclasses.Field[Any], value: Any) -> bool:
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    return type(value) is type(default) and plain(value) == plain(default)


def extends(value: Any, recorded: Any) -> bool:
    """Whether a plain value is the recorded one, apart from fields that its types have gained since."""
    if isinstance(value, dict) and isinstance(recorded, dict):
        return all(name in value and extends(value[name], item) for name, item in recorded.items())
    if isinstance(value, list) and isinstance(recorded, list):
        return len(value) == len(recorded) and all(map(extends, value, recorded))
    return digest(value) == digest(recorded)
