"""A support service. docs/service.md walks through it. It has no sign-in, so put your own in front of it.

pip install fastapi python-multipart uvicorn
DEPONE_MODEL=anthropic:claude-sonnet-4-5 uvicorn app:app --app-dir examples/support_service
"""

import logging
from collections.abc import AsyncIterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, File, Form, HTTPException, Request, Response
from fastapi.sse import EventSourceResponse
from pydantic import PositiveFloat

from depone import (
    Agent,
    AlreadyDecidedError,
    Attachment,
    ConfigError,
    Context,
    Event,
    RunBusyError,
    StoreError,
    runs,
    tool,
)


@tool(approval=lambda dollars: dollars > 100, approval_timeout=timedelta(days=3))
def refund(order: str, dollars: PositiveFloat, context: Context) -> str:
    """Refund an order."""
    with Path("refunds.log").open("a", encoding="utf-8") as payments:  # in place of your payment provider
        print(context.tags["customer"], repr(order), f"{dollars:.2f}", file=payments)
    return f"Refunded ${dollars:.2f}."


@tool(effect="idempotent")
async def remember(topic: str, fact: str, context: Context) -> None:
    """Remember something about this customer, for their later conversations."""
    await context.memory(context.tags["customer"]).set(topic, fact)


@tool(effect="read")
async def recall(context: Context) -> dict[str, str]:
    """Return what you have remembered about this customer."""
    return await context.memory(context.tags["customer"]).all()


support = Agent(
    "support",
    "You are the support agent of a lamp shop. Start by recalling the customer. Be brief.",
    tools=[refund, remember, recall],
)
app = FastAPI(lifespan=lambda app: runs.supervise(support))


@app.exception_handler(ConfigError)
def refuse(request: Request, error: ConfigError) -> Response:
    logging.warning("%s: %s", request.url.path, error)  # its text may name the store, so clients do not get it
    is_conflict = isinstance(error, AlreadyDecidedError | RunBusyError)
    return Response(status_code=409 if is_conflict else 503 if isinstance(error, StoreError) else 400)


def message(text: Annotated[str, Form(pattern=r"\S")], screenshot: Annotated[bytes | None, File()] = None) -> Any:
    return [text, Attachment(screenshot)] if screenshot else text


async def own_run(customer: str, run_id: str) -> str:
    if (await runs.get(run_id)).tags.get("customer") != customer:
        raise HTTPException(404)
    return run_id


async def for_customer(events: AsyncIterator[Event]) -> AsyncIterator[dict[str, str]]:
    """Customers see the run's id, its text and its status. Prompts and tool results stay on the server."""
    async for event in events:
        if event.outcome:
            yield {"status": event.outcome.status}
        elif event.kind in ("session", "text"):
            yield {"run_id": event.run_id, "text": event.text}


@app.post("/customers/{customer}/chats/{chat}", response_class=EventSourceResponse)
async def send(customer: str, chat: str, task: Annotated[Any, Depends(message)]) -> AsyncIterator[dict[str, str]]:
    events = support.stream(task, conversation=f"{customer}/{chat}", tags={"customer": customer}, detach=True)
    async for update in for_customer(events):
        yield update


@app.get("/customers/{customer}/runs/{run_id}", response_class=EventSourceResponse)
async def reconnect(run: Annotated[str, Depends(own_run)]) -> AsyncIterator[dict[str, str]]:
    async for update in for_customer(runs.follow(run)):
        yield update


@app.delete("/customers/{customer}")
async def forget(customer: str) -> None:
    await runs.delete(tags={"customer": customer})


@app.get("/staff/inbox")
async def inbox() -> list[dict[str, Any]]:
    return [run.to_json() for run in await runs.list(status="waiting", team=support)]


@app.post("/staff/runs/{run_id}/{pending}/approve")
async def approve(run_id: str, pending: str, by: str, changes: Annotated[dict[str, Any] | None, Body()] = None) -> Any:
    return (await runs.approve(run_id, pending=pending, by=by, arguments=changes, team=support)).to_json()


@app.post("/staff/runs/{run_id}/{pending}/reject")
async def reject(run_id: str, pending: str, by: str, why: str = "") -> Any:
    return (await runs.reject(run_id, why, pending=pending, by=by, team=support)).to_json()
