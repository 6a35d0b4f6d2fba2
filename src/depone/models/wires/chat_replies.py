"""Chat Completions replies, whole or streamed, in all the forms that compatible servers give them."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from depone.core.encoding import Json, compact
from depone.core.messages import Message, ToolCall
from depone.core.usage import Usage
from depone.models.base import Reply, StopReason
from depone.models.wires.failures import ServerError
from depone.models.wires.reading import arguments_in, count_in, text_in
from depone.models.wires.think_tags import AnswerStream, answer_in

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_STOPS: dict[str, StopReason] = {"length": "length", "model_length": "length", "content_filter": "refusal"}


def read_reply(document: Json, prompt: str, usage: Usage | None, *, keeps_reasoning: bool) -> Reply:
    choice = _first_choice(document)
    message = choice.get("message") or {}
    listed = message.get("tool_calls") or []
    calls = tuple(
        ToolCall(str(call.get("id") or ""), text_in(function.get("name")), arguments_in(function.get("arguments")))
        for call in listed
        for function in [call.get("function") or {}]
    )
    extras = [call.get("extra_content") for call in listed]
    # Most servers want reasoning back only within a run of tool calls.
    reasoning = {name: message[name] for name in _REASONING_FIELDS if (calls or keeps_reasoning) and message.get(name)}
    private = compact(
        reasoning=reasoning, extra_content=message.get("extra_content"), call_extras=extras if any(extras) else None
    )
    refusal = text_in(message.get("refusal"))
    text = answer_in(content_of(document)) or refusal
    finish = text_in(choice.get("finish_reason")).partition(":")[0]  # Gemini adds the filter's name
    return Reply(
        Message("assistant", text, calls, private={**private, "setting": prompt} if private else None),
        usage,
        "refusal" if refusal else _STOPS.get(finish, "end"),
    )


def content_of(document: Json) -> str:
    return _text((_first_choice(document).get("message") or {}).get("content"))


def _first_choice(document: Json) -> Json:
    choice: Json = (document.get("choices") or [{}])[0]
    if choice.get("error") or choice.get("finish_reason") == "error":
        raise ServerError.within(choice.get("error") or "the provider failed part of the way through")
    return choice


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(text_in(part.get("text")) for part in content if part.get("type", "text") == "text")
    return text_in(content)


def read_usage(usage: Any, *, takes_cost: bool) -> Usage | None:
    if not (input_tokens := count_in(usage, "prompt_tokens")):  # servers that do not count send zeros
        return None
    return Usage(
        input_tokens=input_tokens,
        # Gemini bills reasoning as output, but counts it only in the total.
        output_tokens=max(count_in(usage, "completion_tokens"), count_in(usage, "total_tokens") - input_tokens),
        cost=_openrouter_cost(usage) if takes_cost else None,
        cached_tokens=count_in(usage, "prompt_tokens_details", "cached_tokens"),
        cache_write_tokens=count_in(usage, "prompt_tokens_details", "cache_write_tokens"),
        reasoning_tokens=count_in(usage, "completion_tokens_details", "reasoning_tokens"),
    )


def _openrouter_cost(usage: Json) -> float | None:
    """With the user's own provider key, `cost` is only OpenRouter's fee, and the provider bills the rest."""
    details = usage.get("cost_details")
    fee = _amount(usage.get("cost"))
    upstream = _amount(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    if usage.get("is_byok") or (upstream and upstream > (fee or 0) and "is_byok" not in usage):
        return (fee or 0) + upstream if upstream else None
    return fee or upstream or fee


def _amount(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else None


@dataclass(slots=True)
class _Call:
    id: Any
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: Any = None


class ChatAssembler:
    def __init__(self, answer: AnswerStream) -> None:
        self._answer = answer
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._by_index: dict[Any, _Call] = {}
        self._by_id: dict[Any, _Call] = {}
        self._last: Json = {}

    def add(self, event: Json) -> None:
        choice = _first_choice(event)
        delta = choice.get("delta") or {}
        self._last |= compact(
            usage=event.get("usage"), finish=choice.get("finish_reason"), extra_content=delta.get("extra_content")
        )
        for name in ("content", "refusal", "reasoning", "reasoning_content"):
            if text := _text(delta.get(name)):
                self._texts[name].append(text)
                if name == "content":
                    self._answer.feed(text)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for part in delta.get("tool_calls") or ():
            self._add_call(part)

    def document(self, *, saw_done: bool) -> Json | None:
        if not saw_done and "finish" not in self._last:
            return None
        message: Json = {name: "".join(texts) for name, texts in self._texts.items()}
        self._answer.finish(message.get("content", ""))
        message |= {"reasoning_details": self._details, "extra_content": self._last.get("extra_content")}
        message["tool_calls"] = [
            {
                "id": call.id,
                "function": {"name": call.name, "arguments": "".join(call.arguments)},
                "extra_content": call.extra_content,
            }
            for call in self._calls
        ]
        choice = {"message": message, "finish_reason": self._last.get("finish")}
        return {"choices": [choice], "usage": self._last.get("usage")}

    def _add_call(self, part: Json) -> None:
        """Some servers give every call the index 0, some give no ids, and some repeat the name in each part."""
        id, index, function = part.get("id"), part.get("index"), part.get("function") or {}
        name, arguments = text_in(function.get("name")), arguments_in(function.get("arguments"))
        call = self._by_index.get(index)
        if call and id and call.id and id != call.id:
            call = self._by_id.get((index, id), None if name else call)
        elif call and name and call.name and (name != call.name or (arguments[:1] in ("{", "") and not id)):
            call = None if _is_whole(call.arguments) else call
        if call is None:
            self._calls.append(call := _Call(id))
        call.id = call.id or id
        self._by_index[index] = self._by_id[index, call.id] = call
        call.name = name if name.startswith(call.name) else call.name + name
        call.arguments.append(arguments)
        call.extra_content = part.get("extra_content") or call.extra_content

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and its signature covers the whole."""
        last = self._details[-1] if self._details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if name and all(last.get(key) == detail.get(key) for key in ("type", "index")) and not last.get("signature"):
            last |= {**compact(**detail), name: text_in(last.get(name)) + text_in(detail.get(name))}
        else:
            self._details.append(dict(detail))


def _is_whole(arguments: list[str]) -> bool:
    try:
        json.loads("".join(arguments))
    except ValueError:
        return False
    return True
