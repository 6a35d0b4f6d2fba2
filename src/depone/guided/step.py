"""One step of a guided agent, chosen by the shape of its tools and output."""

import asyncio
import contextlib
import dataclasses
import functools
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from depone.core.claims import Citation, Claim
from depone.core.document import CitedDocument
from depone.core.encoding import Json, dumps, plain
from depone.core.errors import ConfigError, Ending
from depone.core.messages import Message, ToolCall
from depone.core.status import Reason
from depone.evidence.cells import printed_header
from depone.evidence.check import check_claims_async
from depone.guided import phrases, ranking, shapes
from depone.guided.words import Question, split_questions
from depone.models import background
from depone.models.base import Request
from depone.models.encoders.reranker import Reranker
from depone.models.encoders.spotter import Spotter
from depone.runtime.agent.proposals import Step
from depone.runtime.definitions.tool import Tool

T = TypeVar("T")

_NOT_FOUND = "No answer was found in the passages that were read."
_UNSURE = "No passage clearly answers this. These came closest, and may be about something else:"
_QUESTION_CHARS = _SHOWN_CHARS = 400
_PASSAGES = 8
_QUERY_NAMES = ("query", "question", "q", "keywords")


class GuidedStep:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._task = _main_question(step.opening.task.strip())
        self._is_document = step.agent.output is CitedDocument
        self._results = [message for message in step.turn if message.role == "tool"]
        self._was_refused = any(message.role == "assistant" and not message.calls for message in step.turn)

    async def propose(self) -> Message | Request:
        step = self._step
        schema, tools = step.role.schema, step.role.tools.values()
        searches = self._searches(tools)
        if not step.agent.cites and (schema or not (searches or step.opening.evidence)):
            if tools:
                raise self._too_weak("has to turn what its tools find into a typed output")
            # Nothing is to be cited, so the model writes the reply itself, held to the schema if there is one.
            return dataclasses.replace(step.request, schema=shapes.bounded(schema, insist=self._was_refused))
        # A document's writer may also reply with a list of claims, which is read as one paragraph.
        places = [shapes.Place((), "claims")] if self._is_document else shapes.places(schema) if schema else []
        if other := next((place for place in places if place.holds == "other"), None):
            raise self._too_weak(f'has to write "{".".join(other.keys)}" in its own words')

        questions = [_question(self._task, place, places) for place in places] or [self._task]
        if searches and not self._results:
            return Message("assistant", calls=self._calls(searches, questions))
        if self._results and all(result.is_error for result in self._results):
            raise Ending(Reason.TOOL_ERROR, f"The search failed. {self._results[0].content}")
        text = dumps(await self._output(places, questions)) if step.agent.cites else await self._text()
        return Message("assistant", text)

    def _searches(self, tools: Iterable[Tool]) -> list[Tool]:
        """Other tools that only read can be left alone. To ignore one that acts would pass undone work off as done."""
        searches = [tool for tool in tools if _is_search(tool)]
        for tool in tools:
            is_spare = tool.name == "calculator" and self._step.agent.cites and self._step.opening.evidence
            if not (searches or is_spare) or tool.effect != "read" or tool.final:
                raise self._too_weak(f'has to use the tool "{tool.name}"')
        return searches

    def _calls(self, searches: list[Tool], questions: list[str]) -> tuple[ToolCall, ...]:
        calls: list[ToolCall] = []
        for tool in searches:
            limit = {"limit": _PASSAGES} if "limit" in tool.parameters["properties"] else {}
            for query in dict.fromkeys(part for question in questions for part in split_questions(question)):
                arguments = dumps({tool.parameters["required"][0]: query, **limit})
                calls.append(ToolCall("", tool.name, arguments))
        return tuple(calls)

    async def _text(self) -> str:
        claims = await self._claims(self._task, shorten=True, is_needed=True)
        if not claims:
            raise Ending(Reason.MISSING_EVIDENCE, _NOT_FOUND)
        return "\n".join(f"{claim.text} ({claim.citations[0].place})" for claim in claims)

    async def _output(self, places: list[shapes.Place], questions: list[str]) -> Any:
        output: Json = {}
        for place, question in zip(places, questions, strict=True):
            # A list from an agent that searched is findings, for another to answer from. Those stay whole.
            shorten = place.holds == "claim" or not self._results
            claims = await self._claims(question, shorten=shorten, is_needed=place.required and len(places) == 1)
            if place.holds == "claim" and not claims:
                if place.required:
                    raise Ending(Reason.MISSING_EVIDENCE, _NOT_FOUND)
                continue
            *parents, key = "output", *place.keys
            holder = functools.reduce(lambda parent, name: parent.setdefault(name, {}), parents, output)
            holder[key] = plain(claims if place.holds == "claims" else claims[0])
        return output.get("output", {})

    async def _claims(self, question: str, *, shorten: bool, is_needed: bool) -> list[Claim]:
        parts = [Question.parse(part) for part in split_questions(question)]
        opening = self._step.opening
        # Someone has already chosen and ordered the findings for this question.
        given = list(_claims_in([value for label, value in opening.given if label == "findings"]))
        findings = (await check_claims_async(given, opening.evidence)).passed
        if findings and not self._results and question == self._task:
            claims = ranking.within_limit(findings)
        else:
            claims = await self._select(parts, is_needed=is_needed)
        if len(claims) > 1:  # They are read one after another, and a cell or a log's line has no full stop.
            claims = [c if c.text[-1] in ".!?。" else c.model_copy(update={"text": f"{c.text}."}) for c in claims]
        # If the user's checks refused a short answer, the whole sentence is the only other thing to say.
        shorten = shorten and len(parts) == 1 and not self._was_refused
        if shorten and claims and phrases.may_shorten(parts[0], claims[0]):
            spotter = await self._load(Spotter, f"{Spotter.name} marks the short answer")
            return await asyncio.to_thread(phrases.shorten, spotter, parts[0], claims)
        return claims

    async def _select(self, parts: list[Question], *, is_needed: bool) -> list[Claim]:
        """Answer each part of a question. If a needed answer is in doubt, end with the closest passages instead."""
        evidence = dict.fromkeys(each for message in [self._step.opening, *self._results] for each in message.evidence)
        passages = [each for each in evidence if each.kind == "passage"]
        if not passages:
            return []
        reranker = await self._load(Reranker, f"code searches and reads tables, and {Reranker.name} ranks sentences")
        found = [await asyncio.to_thread(ranking.select, reranker, part, passages) for part in parts]
        claims = [claim for each in found for claim in each.claims[:1]]
        claims += [claim for each in found for claim in each.claims[1:]]
        if not claims and any(each.needs_every_row for each in found):
            raise self._too_weak("has to compare or add up the rows of a table")
        if not claims and is_needed and (closest := [citation for each in found for citation in each.closest]):
            raise Ending(Reason.MISSING_EVIDENCE, "\n\n".join([_UNSURE, *map(_shown, closest)]))
        return ranking.within_limit(claims)

    async def _load(self, kind: Callable[[Callable[[str], None]], T], work: str) -> T:
        """Load an encoder, and say once in the process what it does, so that the chat model gets no false credit."""

        def load() -> T:
            self._step.notify(f"Guided mode: {work}.")
            return background.start(kind.__name__, lambda: kind(self._step.notify)).result()  # Search may have it.

        try:
            return await background.once(work, load)
        except ConfigError as error:
            raise Ending(Reason.MODEL_ERROR, str(error)) from error

    def _too_weak(self, work: str) -> Ending:
        name = self._step.agent.name
        return Ending(
            Reason.WEAK_MODEL,
            f'"{name}" {work}, which {self._step.role.model.name} cannot do. '
            f"Use a model that can drive tools, such as --model ollama:qwen3.",
        )


def _shown(citation: Citation) -> str:
    """Show a passage under its place. A row comes after its table's header."""
    lines = [textwrap.shorten(line, _SHOWN_CHARS) for line in [*printed_header(citation), citation.quote]]
    return "\n    ".join([citation.place, *lines])


def _is_search(tool: Tool) -> bool:
    """A source that takes a question in plain words, and needs nothing else."""
    required = tool.parameters.get("required", ())
    if not tool.source or len(required) != 1 or tool.parameters["properties"][required[0]].get("type") != "string":
        return False
    return "search" in tool.name or (
        required[0] in _QUERY_NAMES and "sql" not in f"{tool.name} {tool.description}".lower()
    )


def _main_question(task: str) -> str:
    """Return the task or, if it is long, its last paragraph that asks something."""
    if len(task) > _QUESTION_CHARS:
        paragraphs = re.split(r"\n\s*\n", task)
        task = next((paragraph for paragraph in reversed(paragraphs) if "?" in paragraph), paragraphs[-1])
        task = task[: task.rfind("?") + 1 or None][-_QUESTION_CHARS:]
    return " ".join(task.split())


def _claims_in(value: Any) -> Iterator[Claim]:
    if isinstance(value, dict) and value.keys() >= {"text", "citations"}:
        with contextlib.suppress(ValueError):
            yield Claim.model_validate(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _claims_in(item)


def _question(task: str, place: shapes.Place, places: list[shapes.Place]) -> str:
    """Where several fields hold the same kind of thing, each asks its own question."""
    if sum(other.holds == place.holds for other in places) == 1:
        return task
    return place.about if place.about.endswith("?") else f"{task} {place.about or place.keys[-1].replace('_', ' ')}"
