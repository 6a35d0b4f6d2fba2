"""An outcome as terminal text, Markdown or JSON."""

import re
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from depone.cli.terminal import STATUS_STYLES, console, print_json, printable, styled, table, tell
from depone.control.advice import decide_command, needs_edit, resume_command, run_arguments
from depone.core.encoding import as_text
from depone.core.outcome import Outcome, Pending
from depone.core.status import RESUMABLE, Reason
from depone.core.usage import Usage
from depone.viewer.layout import Bullets, Document, Grid, Heading, Paragraph

Format: TypeAlias = Literal["text", "markdown", "json"]

_MARKUP = re.compile(r"[\\`*<>|]|(?<!\w)_|_(?!\w)|&(?=#?\w+;)|\[(?!\d+\](?![(:]))|^[#~=]", re.MULTILINE)


def print_outcome(outcome: Outcome[Any], format: Format = "text", store: str | None = None) -> None:
    """The result goes to stdout. Why it did not complete, and what to do next, go to stderr."""
    if format == "json":
        print_json(outcome.to_json())
    elif format == "markdown":
        print(printable("\n\n".join(_markdown(outcome))))
    else:
        _print_text(outcome)
    if outcome.reason and (not outcome.pending or outcome.reason is Reason.DIVERGED):
        tell(f"{outcome.status}: {outcome.reason}. {outcome.detail}")
    for line in next_steps(outcome, store):
        tell(line)


def next_steps(outcome: Outcome[Any], store: str | None) -> Iterator[str]:
    run = run_arguments(outcome.run_id, store)
    if outcome.reason in (Reason.APPROVAL, Reason.CLARIFICATION, Reason.UNKNOWN_EFFECT):
        for item in outcome.pending:
            yield f"{describe(item)}\n  {decide_command(run, item)}"
    elif outcome.reason is Reason.DIVERGED and outcome.pending:
        yield f"Once the code fits: {decide_command(run, outcome.pending[0])}"
    elif outcome.reason in RESUMABLE:
        command = resume_command(run, outcome.reason, outcome.detail)
        yield f"{'Then resume' if needs_edit(outcome.reason, outcome.detail) else 'To resume'}: {command}"


def describe(item: Pending) -> str:
    call = f"\n  {item.tool} {as_text(item.arguments)}" if item.tool else ""
    return f"{item.kind.replace('_', ' ').capitalize()}, from {item.agent}: {item.question}{call}"


def review_line(outcome: Outcome[Any]) -> str | None:
    checked = sum(bool(claim.checks) for claim in outcome.claims)
    quotes = "Every quote was found in its source." if checked and checked == len(outcome.claims) else ""
    if outcome.approved is None:
        return f"{quotes} No critic reviewed this, so it is not approved." if quotes else None
    return f"{quotes} {'Approved' if outcome.approved else 'Not approved'} by the critic.".strip()


def usage_rows(usage: Usage) -> tuple[list[str], list[list[str]]]:
    shows_cost = any(spent.cost for spent in (usage, *usage.by_agent.values()))
    named = [*usage.by_agent.items(), *([("total", usage)] if len(usage.by_agent) != 1 else [])]
    rows = [
        [name, f"{u.calls:,}", f"{u.input_tokens:,}", f"{u.output_tokens:,}", *([dollars(u.cost)] * shows_cost)]
        for name, u in named
    ]
    return ["agent", "calls", "tokens in", "tokens out", *(["cost"] * shows_cost)], rows


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.4f}"


def _usage_notes(usage: Usage) -> Iterator[str]:
    if usage.estimated_calls:
        yield f"{usage.estimated_calls:,} of the calls reported no usage or were lost, and are charged at an estimate."
    if usage.overshoot_tokens:
        yield f"Calls used {usage.overshoot_tokens:,} tokens more than they had reserved."


def _print_text(outcome: Outcome[Any]) -> None:
    out, document = console(), Document(outcome)
    for block in document.blocks:
        match block:
            case Heading(level, text):
                out.print(styled(text, "bold" if level == 1 else "italic"))
                continue
            case Paragraph(text):
                out.print(styled(text))
            case Bullets(items):
                out.print(styled("\n".join(f"- {item}" for item in items)))
            case Grid(columns, rows):
                out.print(_table(columns, rows))
        out.print()
    for citation, number in document.citations.items():
        out.print(styled(f"[{number}] {citation.place}", "cyan"))
        out.print(styled(f'    "{" ".join(citation.quote.split())}"'))
    for calculation in outcome.calculations:
        out.print(styled(f"Calculated: {calculation}"))
    if document.citations:
        out.print()
    if line := review_line(outcome):
        out.print(styled(line + "\n", {True: "green", False: "yellow", None: ""}[outcome.approved]))
    if outcome.usage.by_agent:
        columns, rows = usage_rows(outcome.usage)
        out.print(_table(columns, rows, right=tuple(columns[1:])))
    for note in _usage_notes(outcome.usage):
        out.print(note)
    out.print(styled(f"run {outcome.run_id}: ", "dim") + styled(state_of(outcome), STATUS_STYLES[outcome.status]))


def state_of(outcome: Outcome[Any]) -> str:
    return f"{outcome.status} ({outcome.reason})" if outcome.reason else outcome.status


def _table(columns: list[str], rows: list[list[str]], right: tuple[str, ...] = ()) -> Any:
    grid = table(*columns, right=right)
    for row in rows:
        grid.add_row(*map(styled, row))
    return grid


def _markdown(outcome: Outcome[Any]) -> Iterator[str]:
    document = Document(outcome)
    if outcome.reason:
        yield f"**{outcome.status}: {outcome.reason}.** {_escape(outcome.detail)}"
    for block in document.blocks:
        match block:
            case Heading(level, text):
                yield f"{'#' * (level + 1)} {_cell(text)}"
            case Paragraph(text):
                yield _escape(text)
            case Bullets(items):
                yield "\n".join(f"- {_cell(item)}" for item in items)
            case Grid(columns, rows):
                yield _markdown_table(columns, rows)
    if document.citations:
        yield "## Sources"
        yield "\n".join(f'{n}. {_cell(c.place)}: "{_cell(c.quote)}"' for c, n in document.citations.items())
    yield from (f"Calculated: {_cell(calculation)}" for calculation in outcome.calculations)
    if line := review_line(outcome):
        yield line
    if outcome.usage.by_agent:
        yield _markdown_table(*usage_rows(outcome.usage))
    yield from _usage_notes(outcome.usage)
    yield f"Run {_cell(outcome.run_id)}: {state_of(outcome)}"


def _markdown_table(columns: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in [columns, ["---"] * len(columns), *rows])


def _escape(text: str) -> str:
    """So that a model's or a file's text cannot become a link, an image or HTML."""
    return _MARKUP.sub(r"\\\g<0>", text)


def _cell(text: str) -> str:
    return _escape(" ".join(text.split()))
