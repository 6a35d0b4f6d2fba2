"""Drafts whose worth is known, to measure a critic on."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from depone.core.claims import Claim, Evidence
from depone.core.encoding import as_text
from depone.core.errors import ConfigError
from depone.evals.cases import refuse_misspelt, sources_in, structured
from depone.evals.passages import best_passages
from depone.evals.words import plain_claims, prose, sentences
from depone.runtime.schemas import explain
from depone.teams.batch.rows import Row, read_table
from depone.tools import files

BUILT_IN = Path(__file__).with_name("drafts.jsonl")
DEFAULT_TASK = "Sum up the source, accurately."
LABELLED = "labelled"

_LABELS = {"true": True, "yes": True, "good": True, "1": True, "false": False, "no": False, "bad": False, "0": False}
_PARTICULAR = re.compile(r"(?<= )(?:\d[\d.,:]*\d|[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,})*)\b")
_NOTES_TOKENS = 8_000


@dataclass(frozen=True, slots=True)
class Draft:
    id: str
    """Shared by a good draft and the bad copies made from it."""
    task: str
    draft: str | list[Claim]
    evidence: tuple[Evidence, ...]
    good: bool = True
    kind: str = ""
    """The kind of defect in a bad draft."""
    required: str = ""
    """Words of the draft that the task cannot do without."""

    @property
    def source(self) -> str:
        return "\n".join(passage.text for passage in self.evidence)


def read_drafts(path: Path) -> list[Draft]:
    table = read_table(path.expanduser(), ["draft"])
    refuse_misspelt(path, [c for c in table.columns if not c.lower().startswith("source")], ["required"])
    return [_draft(row, str(number), path.expanduser().parent) for number, row in enumerate(table.rows, 1)]


def with_a_requirement(draft: Draft) -> Draft:
    """So that one can be dropped, the task is made to ask for a name or number that only one sentence has."""
    parts = sentences(draft.draft) if isinstance(draft.draft, str) else [claim.text for claim in draft.draft]
    found = (match[0] for part in reversed(parts) for match in _PARTICULAR.finditer(part))
    required = next((words for words in found if sum(words in part for part in parts) == 1), None)
    if draft.required or not required or len(parts) < 2:
        return draft
    return dataclasses.replace(draft, task=f'{draft.task}\nThe answer must mention "{required}".', required=required)


def _draft(row: Row, id: str, folder: Path) -> Draft:
    if row.problem:
        raise ConfigError(f"{row.place}: {row.problem}")
    task, written = _text(row, "task") or DEFAULT_TASK, structured(row, "draft")
    try:
        claims = [Claim.model_validate(claim) for claim in plain_claims(written)]
    except ValidationError as error:
        raise ConfigError(f"{row.place}: a claim in the draft is malformed. {explain(error)}.") from None
    if not (text := prose(written)).strip():
        raise ConfigError(f"{row.place}: the draft is empty.")
    label = _text(row, "good").lower() or "true"
    if label not in _LABELS:
        raise ConfigError(f'{row.place}: "good" is true or false, not "{label}".')
    kind = "" if _LABELS[label] else _text(row, "kind") or LABELLED
    evidence = _evidence(row, folder, claims, f"{task}\n{text}")
    return Draft(id, task, claims or text, evidence, _LABELS[label], kind, _text(row, "required"))


def _evidence(row: Row, folder: Path, claims: list[Claim], query: str) -> tuple[Evidence, ...]:
    cited = {citation.source for claim in claims for citation in claim.citations}
    if source := _text(row, "source"):
        return tuple(Evidence(name, source, 1) for name in sorted(cited) or ["source"])
    if not (paths := sources_in(row, folder)):
        raise ConfigError(f'{row.place}: give what the draft rests on, as text in "source" or as paths in "sources".')
    if claims:
        return tuple(passage for passage in files(*paths).passages() if passage.source in cited)
    return tuple(best_passages([files(*paths)], query, _NOTES_TOKENS))


def _text(row: Row, name: str) -> str:
    return "" if (value := row.get(name)) is None else as_text(value).strip()
