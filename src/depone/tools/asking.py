"""A tool that puts a question to a person."""

from depone.runtime.definitions.tool import tool
from depone.runtime.run.context import Context


@tool(effect="read", timeout=None)
async def ask_user(question: str, context: Context) -> str:
    """Ask the user one question, and wait for the answer.

    Use it only when the task is ambiguous in a way that your other tools cannot settle. The answer is not a source.
    """
    return await context.run.clarify(question)
