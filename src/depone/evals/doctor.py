"""Find out, in a few small calls, whether a model is set up to work, and what to do where it is not."""

import dataclasses
import importlib.metadata
import re
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from depone import Agent, Budget, ConfigError, Message, Outcome, Reason, Usage, tool
from depone.models.base import Model, ModelError, Request, prepare_model

CHECKS = ("address", "key", "tool calls", "typed output", "window", "price")
OUTPUT_CAP = 2048
"""Enough for a reasoning model to answer a trivial question, and little enough to stop one that rambles."""
_PROBE_WORDS = 4500
"""Just past 4,096 tokens, which is the window that local servers most often default to."""
_SMALL_WINDOW = 8192
_STRONGER = "Choose a stronger model, such as ollama:qwen3."
_SERVER_FLAGS = "vLLM needs --enable-auto-tool-choice and --tool-call-parser, and llama.cpp needs --jinja."
_WIDEN = "Start the server with a larger window, or give its size with --context-window."


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    advice: str = ""


class _Sum(BaseModel):
    total: int


async def examine(model: Model, notify: Callable[[str], None]) -> AsyncIterator[Finding]:
    """Yield a finding for each of CHECKS, in order. Nothing is added to the user's store."""
    address, key = await _connect(model, notify)
    yield address
    yield key
    if address.status == key.status == "ok":
        with tempfile.TemporaryDirectory(prefix="depone-doctor-") as folder:

            async def run(agent: Agent[Any], task: str) -> Outcome[Any]:
                return await agent.run(task, model=model, store=Path(folder, "runs.db"), budget=Budget(tokens=50_000))

            yield await _tool_calls(model, run)
            yield await _typed_output(run)
            yield await _window(model, run)
    else:
        for check in CHECKS[2:-1]:
            yield Finding(check, "skipped", "It needs a working address and key.")
    yield _price(model)


def installed_extras() -> dict[str, bool]:
    """Return each of Depone's extras, and whether all of its packages are installed."""
    extras: dict[str, bool] = {}
    for requirement in importlib.metadata.requires("depone") or ():
        if (found := re.match(r"""([\w.-]+).*extra == ["'](\w+)""", requirement)) and found[2] not in ("all", "dev"):
            is_installed = any(importlib.metadata.distributions(name=found[1]))
            extras[found[2]] = extras.get(found[2], True) and is_installed
    return extras


async def _connect(model: Model, notify: Callable[[str], None]) -> tuple[Finding, Finding]:
    """Send one tiny request, and return the findings on the address and on the key."""
    reached = Finding("address", "ok", f"{model.name} answers.")
    request = Request("", [Message("user", "Say OK.")], max_tokens=16)
    try:
        await prepare_model(model, notify)
        for attempts_left in (3, 2, 1, 0):
            try:
                await model.complete(request)
                break
            except ModelError as error:
                if error.kind != "unsupported" or not attempts_left:
                    raise
    except ConfigError as error:
        if re.search("key|credentials", str(error).replace(model.name, "")):
            return Finding("address", "skipped", "Nothing was sent."), Finding("key", "failed", str(error))
        return Finding("address", "failed", str(error)), Finding("key", "skipped", "Nothing was sent.")
    except ModelError as error:
        if error.status in (401, 402, 403, 429) or (
            error.status == 400 and re.search("(?i)api.key|credit", str(error))
        ):
            return dataclasses.replace(reached, detail="The server answers."), Finding("key", "failed", str(error))
        return Finding("address", "failed", str(error)), Finding("key", "skipped", "It needs a working address.")
    return reached, Finding("key", "ok", "The request was accepted.")


async def _tool_calls(model: Model, run: Callable[..., Any]) -> Finding:
    if model.guided:
        return Finding("tool calls", "warning", "It cannot call tools, so it runs in guided mode.", _STRONGER)
    asked: list[str] = []

    @tool(effect="read")
    def door_code(door: Literal["front", "back"]) -> str:
        """Look up the code of a door."""
        asked.append(door)
        return "7351"

    agent = Agent("doctor", "Use your tool to answer.", tools=[door_code], max_steps=3)
    outcome = await run(agent, "What is the code of the back door?")
    if outcome.reason in (Reason.MODEL_ERROR, Reason.CONTEXT_LIMIT):
        return Finding("tool calls", "failed", outcome.detail)
    if not asked:
        advice = _STRONGER + (f" {_SERVER_FLAGS}" if model.name.startswith("chat:") else "")
        return Finding("tool calls", "failed", "It made no valid call to the tool that it was given.", advice)
    if "7351" not in (outcome.output or ""):
        return Finding("tool calls", "warning", "It called the tool, but did not use the result.", _STRONGER)
    return Finding("tool calls", "ok", "It called a tool and used the result.")


async def _typed_output(run: Callable[..., Any]) -> Finding:
    outcome = await run(Agent("doctor", "Add the numbers.", output=_Sum, max_steps=2), "2 and 3")
    if outcome.output is not None:
        return Finding("typed output", "ok", "Its reply fitted the schema.")
    advice = "" if outcome.reason == Reason.MODEL_ERROR else _STRONGER
    return Finding("typed output", "failed", f"It gave no reply that fitted the schema. {outcome.detail}", advice)


async def _window(model: Model, run: Callable[..., Any]) -> Finding:
    if window := model.context_window:
        if window < _SMALL_WINDOW:
            advice = f"Research needs {_SMALL_WINDOW:,} or more. Raise --context-window, or choose another model."
            return Finding("window", "warning", f"It holds only {window:,} tokens.", advice)
        return Finding("window", "ok", f"It holds {window:,} tokens.")
    agent = Agent("doctor", "Reply with only the password.", max_steps=1)
    outcome = await run(agent, f"The password is marigold.\n{'word ' * _PROBE_WORDS}\nWhat is the password?")
    if outcome.reason in (Reason.MODEL_ERROR, Reason.CONTEXT_LIMIT):
        advice = _WIDEN if outcome.reason == Reason.CONTEXT_LIMIT else ""
        return Finding("window", "failed", f"A prompt of {_PROBE_WORDS:,} words failed. {outcome.detail}", advice)
    was_counted = not outcome.usage.estimated_calls
    if "marigold" in (outcome.output or "").lower() or (was_counted and outcome.usage.input_tokens >= _PROBE_WORDS):
        return Finding("window", "ok", f"It read the whole of a prompt of {_PROBE_WORDS:,} words.")
    if was_counted:
        detail = f"It read only {outcome.usage.input_tokens:,} tokens of a prompt of {_PROBE_WORDS:,} words."
        return Finding("window", "failed", detail, _WIDEN)
    return Finding("window", "warning", "It reports no usage, and did not recall the start of a long prompt.", _WIDEN)


def _price(model: Model) -> Finding:
    try:
        rates = [model.price(usage) for usage in (Usage(input_tokens=1000), Usage(output_tokens=1000))]
    except ConfigError as error:
        return Finding("price", "failed", str(error))
    if rates[0] is None or rates[1] is None:
        advice = f'Set DEPONE_PRICES="{model.name}=INPUT/OUTPUT", in dollars for a million tokens.'
        return Finding("price", "warning", "It is unknown, so --max-cost cannot be used.", advice)
    return Finding("price", "ok", f"A million tokens cost ${rates[0] * 1000:g} in and ${rates[1] * 1000:g} out.")
