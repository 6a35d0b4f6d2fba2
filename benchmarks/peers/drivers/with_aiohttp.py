"""The floor: a hand-written loop with no checks. With a store, it commits each message to SQLite."""

import json
import sqlite3

import aiohttp
from workload import MODEL, STORED, SYSTEM, URL, job_of, measure, note

FIELDS = {"job": {"type": "string"}, "n": {"type": "integer"}}
PARAMETERS = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
TOOLS = [{"type": "function", "function": {"name": "note", "description": note.__doc__, "parameters": PARAMETERS}}]


async def build():
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1000))
    database = sqlite3.connect("store.db", isolation_level=None) if STORED else None
    if database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
            "CREATE TABLE log (job, position, message, PRIMARY KEY (job, position)) WITHOUT ROWID"
        )

    async def run(task):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
        while True:
            last = messages[-1]
            if last["role"] != "assistant":
                body = {"model": MODEL, "messages": messages, "tools": TOOLS}
                async with session.post(f"{URL}/chat/completions", json=body) as response:
                    message = (await response.json())["choices"][0]["message"]
            elif last.get("tool_calls"):
                (call,) = last["tool_calls"]
                result = await note(**json.loads(call["function"]["arguments"]))
                message = {"role": "tool", "tool_call_id": call["id"], "content": result}
            else:
                return last["content"]
            messages.append(message)
            if database:
                database.execute("INSERT INTO log VALUES (?,?,?)", (job_of(task), len(messages), json.dumps(message)))

    return run


measure(build)
