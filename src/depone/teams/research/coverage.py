"""What an answer rests on, worked out from the agents' recorded tool calls and not from anything that they say."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from depone import Evidence, Message, Run, ToolError, tool
from depone.core.document import Coverage
from depone.core.encoding import Json
from depone.teams.research.library import Library
from depone.teams.research.reading import Pass

_QUERY_ARGUMENTS = {"search": "query", "grep": "pattern"}


def successful_calls(messages: Sequence[Message]) -> Iterator[tuple[str, Json]]:
    """Yield the name and the arguments of each tool call that ran without an error."""
    asked = {}
    for message in messages:
        asked.update({call.id: call for call in message.calls})
        if message.role == "tool" and not message.is_error and (call := asked.get(message.call_id)):
            with contextlib.suppress(ValueError):
                yield call.name, json.loads(call.arguments or "{}")


async def coverage_of(
    run: Run, library: Library, first_query: str, messages: Sequence[Message], passes: Sequence[Pass] = ()
) -> Coverage:
    """`messages` are this run's own, without those of earlier turns."""
    calls = list(successful_calls(messages))
    searches = [(first_query, "")] if first_query else []
    searches += [
        (given.get(_QUERY_ARGUMENTS[name], ""), given.get("path") or "")
        for name, given in calls
        if name in _QUERY_ARGUMENTS
    ]
    seen: defaultdict[str, list[Evidence]] = defaultdict(list)
    for message in messages:
        for passage in message.evidence:
            seen[passage.source].append(passage)

    def measure_coverage() -> Coverage:
        corpus = library.corpus
        files, searched = corpus.readable(), set()
        for path in {path for _, path in searches}:
            with contextlib.suppress(ToolError):
                searched.update(corpus.select(path) if path else files)
        unreadable = library.unreadable()
        read = {source for each in passes for source in each.read}
        # A search that showed a file whole does not put it in a pass's table or counts.
        missed = {source for each in passes for source in each.unread} - read
        read.update(source for source in seen.keys() - read - missed if library.is_all_in(source, seen[source]))
        return Coverage(
            files=len(files),
            searched=len(searched),
            searches=list(dict.fromkeys(query for query, _ in searches)),
            sql_queries=sum(name == "sql" for name, _ in calls),
            read_in_full=sorted(read - unreadable.keys()),
            not_reached=sorted(missed),
            unreadable=unreadable,
        )

    # A resume that reaches more files must not be given the earlier count, so the step is known by what was read.
    step = tool(lambda extent: measure_coverage(), name="measure_coverage", effect="read", timeout=None)
    return Coverage.model_validate(await run.call(step, extent=[len(messages), *(len(p.reports) for p in passes)]))
