"""The views of `depone show`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from depone import control
from depone.cli.printing import print_outcome, save
from depone.cli.terminal import STATUS_STYLES, console, one_line, print_json, styled, tell
from depone.core.attachments import labelled_text
from depone.core.claims import Evidence
from depone.core.encoding import Json, as_text, compact, plain
from depone.core.envelope import Envelope, causal_chain
from depone.core.errors import ConfigError
from depone.core.messages import Message
from depone.core.outcome import Outcome
from depone.core.records import Kind
from depone.core.status import Reason, Status
from depone.store.store import INTERRUPTED, RUNNING, Store
from depone.store.trace import Span, Trace

if TYPE_CHECKING:
    from rich.text import Text


async def show_run(store: Store, run_id: str, as_json: bool, location: str | None) -> None:
    info, trace = await store.get(run_id), await Trace.load(store, run_id)
    state, pending = await store.state(info), await control.open_pending(store, run_id, trace)
    if as_json:
        so_far = Outcome(run_id=run_id, usage=trace.root.usage).to_json()
        summary = info.summary if info.summary and info.status != RUNNING else so_far
        extras = {"status": state, "team": info.team, "task": info.task, "pending": plain(pending)}
        print_json({**summary, **extras, "tree": _tree(trace.root)})
        return
    out = console()
    if task := one_line(labelled_text(info.task), 300):
        out.print(styled(f"Task: {task}\n"))
    for line in _lines(trace.root, "", "", len(str(len(trace.spans))), state):
        out.print(line, no_wrap=True, overflow="ellipsis")
    out.print()
    if info.summary and info.status != RUNNING:
        print_outcome(dataclasses.replace(Outcome.from_json(info.summary), pending=pending), "text", location)
    elif pending:
        waiting = Outcome.ended(pending[0].kind, "", pending=pending, run_id=run_id, usage=trace.root.usage)
        print_outcome(waiting, "text", location)
    elif state == INTERRUPTED:
        ended = Outcome.ended(Reason.CANCELLED, "Its process is gone.", run_id=run_id, usage=trace.root.usage)
        print_outcome(ended, "text", location)


async def write_answer(store: Store, run_id: str, path: Path) -> None:
    info = await store.get(run_id)
    if not info.summary or info.status == RUNNING or info.summary["output"] is None:
        raise ConfigError(f'Run "{run_id}" has no answer to save.')
    save(Outcome.from_json(info.summary), path, info.task, info)


async def show_step(store: Store, run_id: str, name: str, as_json: bool) -> None:
    trace = await Trace.load(store, run_id)
    span = trace.find(name)
    details = await _details(store, trace, span)
    if as_json:
        records = [{"kind": record.kind, "at": record.at, "body": record.body} for record in span.records]
        print_json({**_fields(span), **plain(details), "records": records})
        return
    out = console()
    out.print(_label(span, await store.state(await store.get(run_id))))
    for title, value in details.items():
        for heading, text in _sections(title, value):
            out.print(styled(f"\n{heading}", "bold"))
            out.print(styled(text), soft_wrap=True)


async def show_board(store: Store, run_id: str, as_json: bool) -> None:
    entries = await control.board_writes(store, await Trace.load(store, run_id))
    if as_json:
        print_json(entries)
        return
    if not entries:
        tell("This run wrote nothing on its blackboard.")
    out = console()
    for entry in entries:
        title = f"{entry['key']}, version {entry['version']}, by {entry['author']}{_shared(entry, 'board')}"
        out.print(styled(title, "bold"))
        out.print(styled(as_text(entry["value"]) + "\n"), soft_wrap=True)


async def show_messages(store: Store, run_id: str, message_id: str | None, as_json: bool) -> None:
    """Show all messages in order, or the chain of causes that led to one."""
    envelopes = await control.envelopes(store, await Trace.load(store, run_id))
    if message_id:
        by_id = {each["id"]: each for each in envelopes}
        chain = causal_chain(map(Envelope.from_json, envelopes), message_id)
        envelopes = [by_id[each.id] for each in chain]
    if as_json:
        print_json(envelopes)
        return
    if not envelopes:
        tell("This run sent no messages and published no events.")
    out = console()
    for each in envelopes:
        cause = f", caused by {each['causation_id']}" if each["causation_id"] else ""
        origin = _shared(each, "log") + (", from another run" if each.get("from_other_run") else "")
        route = styled(f"{each['sender']} -> {each['recipient']}", "bold")
        out.print(route + styled(f"  {each['id']}{cause}{origin}", "dim"))
        out.print(styled(as_text(each["body"]) + "\n"), soft_wrap=True)


def _shared(item: Json, kind: str) -> str:
    return f", on the shared {kind} {item['shared']}".rstrip() if "shared" in item else ""


async def show_diagnosis(store: Store, run_id: str, as_json: bool) -> None:
    from depone.evals.diagnosis import diagnose_stored

    trace = await Trace.load(store, run_id)
    findings = [{**plain(each), "step": trace.spans[each.path].number} for each in await diagnose_stored(store, trace)]
    if as_json:
        print_json({"run_id": run_id, "findings": findings})
        return
    out = console()
    for finding in findings:
        out.print(styled(f"{finding['kind']}, step {finding['step']}: ", "yellow") + styled(finding["detail"]))
    if not findings:
        out.print("The diagnosis found nothing wrong.")


async def write_page(store: Store, run_id: str, file: Path) -> None:
    from depone.viewer import page

    try:
        file.write_text(await page(store, run_id), encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"{file} cannot be written: {error.strerror}.") from error
    tell(f"Wrote {file}.")


async def _details(store: Store, trace: Trace, span: Span) -> dict[str, Any]:
    """Return exactly what the step was given, and what it returned."""
    if span.kind == "tool":
        result = span.body(Kind.RESULT) or {}
        passages = [Evidence(**passage) for passage in result.get("evidence", ())]
        return compact(
            arguments=span.arguments,
            edited_arguments=result.get("edited"),
            result=as_text(result.get("value", "")),
            error=result.get("error"),
            hidden_error=result.get("detail"),
            evidence=[f"{p.source}, {len(p.text):,} characters, hash {p.hash}" for p in passages],
        )
    if span.kind == "model" or span.body(Kind.AGENT):
        definition, messages = await trace.given(store, span)
        reply = span.body(Kind.REPLY)
        return compact(
            model=definition["model"],
            system=definition["system"],
            tools=[tool["name"] for tool in definition["tools"]],
            messages=messages,
            reply=reply and [Message.from_plain(reply["message"])],
            errors=[record.body["detail"] for record in span.records if record.kind == Kind.ERROR],
            outcome=span.body(Kind.OUTCOME),
        )
    return {record.kind: record.body for record in span.records}


def _sections(title: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and all(isinstance(item, Message) for item in value):
        for message in value:
            calls = [f"-> {call.name} {call.arguments}" for call in message.calls]
            yield "reply" if title == "reply" else message.role, "\n".join(filter(None, [message.content, *calls]))
    else:
        yield title, "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _fields(span: Span) -> Json:
    names = ("number", "path", "kind", "name", "status", "reason", "detail", "started", "ended", "usage", "arguments")
    return {name: plain(getattr(span, name)) for name in names}


def _tree(span: Span) -> Json:
    return {**_fields(span), "children": [_tree(child) for child in span.children]}


def _lines(span: Span, branch: str, indent: str, width: int, state: str) -> Iterator["Text"]:
    yield styled(f"{span.number:>{width}} {branch}", "dim") + _label(span, state)
    children = list(_visible_children(span))
    for child in children:
        last = child is children[-1]
        yield from _lines(child, indent + ("└ " if last else "├ "), indent + ("  " if last else "│ "), width, state)


def _visible_children(span: Span) -> Iterator[Span]:
    """Leave out a wrapped tool's inner call, and the check for guided mode, which would read as if it were in use."""
    for child in span.children:
        if child.kind == span.kind == "tool" and (child.name, child.arguments) == (span.name, span.arguments):
            yield from child.children
        elif (child.kind, child.name) != ("effect", "guided"):
            yield child


def _label(span: Span, state: str) -> "Text":
    """`state` is the run's, which says what has become of a span with no end."""
    label = styled(span.title, "bold" if span.kind in ("run", "team", "agent") else "")
    if span.kind == "tool":
        arguments = (span.body(Kind.RESULT) or {}).get("edited", span.arguments)
        label += styled(f" {one_line(as_text(arguments), 60)}")
    if span.status != "completed":
        unended = state if state in (RUNNING, Status.WAITING) else "unfinished"
        status = unended if span.status == RUNNING else span.status
        label += styled(f"  {': '.join(filter(None, [status, span.reason]))}", STATUS_STYLES.get(status, ""))
    facts = [
        f"{span.usage.tokens:,} tokens" if span.usage.tokens else "",
        "retried" if span.retries else "",
        span.origin,
        f"{span.ended - span.started:.1f} s" if span.ended and span.ended - span.started >= 0.05 else "",
    ]
    return label + styled(f"  {', '.join(filter(None, facts))}".rstrip(), "dim")
