"""Getting a request's attachments ready for the model that is about to be asked."""

import asyncio
import dataclasses
import tempfile
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path

from depone.core.attachments import Attachment
from depone.core.errors import ConfigError
from depone.core.messages import Message
from depone.models.base import Model, ModelError, Request
from depone.store.journal import Journal

NOT_SHOWN = "({attachment} is not shown, because {reason}.)"
_MAX_SIDE = 8_000
"""Anthropic refuses a longer side, and other providers scale far below it."""


class _CannotShowError(Exception):
    pass


def cannot_see(model: Model, attachments: Sequence[Attachment]) -> str:
    return (
        f'{model.name} cannot see images or PDFs, and it was given the attachment "{attachments[0].name}". '
        "Choose a model with vision, or read the file's text with files()."
    )


async def with_attachments(request: Request, model: Model, journal: Journal, notify: Callable[[str], None]) -> Request:
    """Return the request with each attachment loaded, and in a form that this model takes.

    Raise ModelError if one in the task cannot be shown. One in a tool's result or in an earlier turn becomes a note,
    because otherwise it would stop every later turn of its conversation.
    """
    if not any(map(attrgetter("attachments"), request.messages)):
        return request
    messages = list(request.messages)
    if not model.vision and messages[-1].role == "user" and messages[-1].attachments:
        raise ModelError("rejected", cannot_see(model, messages[-1].attachments))
    key = f"attachments {model.vision} {model.reads_pdfs} {model.max_image_bytes}"
    for n, message in enumerate(messages):
        if message.attachments and key not in message.encoded:
            is_task = n == len(messages) - 1 and message.role == "user"
            message.encoded[key] = await _ready(message, model, journal, notify, is_task=is_task)
        messages[n] = message.encoded.get(key, message)
    return dataclasses.replace(request, messages=tuple(messages))


async def _ready(
    message: Message, model: Model, journal: Journal, notify: Callable[[str], None], *, is_task: bool
) -> Message:
    shown: list[Attachment] = []
    notes: list[str] = []
    for attachment in message.attachments:
        try:
            shown += await _converted(attachment, model, journal)
        except _CannotShowError as error:
            problem = f'"{attachment.name}" cannot be shown to {model.name}, because {error}.'
            if is_task:
                raise ModelError("rejected", problem) from None
            notify(problem)
            notes.append(NOT_SHOWN.format(attachment=attachment, reason=error))
    return dataclasses.replace(message, content="\n".join([message.content, *notes]), attachments=tuple(shown))


async def _converted(attachment: Attachment, model: Model, journal: Journal) -> list[Attachment]:
    if not model.vision:
        raise _CannotShowError("this model cannot see images")
    await journal.load_attachments(attachment)
    if not attachment.is_loaded:
        raise _CannotShowError("the store does not have it for this run")
    is_too_large = attachment.longest_side > _MAX_SIDE or 0 < model.max_image_bytes < attachment.size
    if model.reads_pdfs if attachment.is_pdf else not is_too_large:
        return [attachment]
    return await asyncio.to_thread(_as_images, attachment)


def _as_images(attachment: Attachment) -> list[Attachment]:
    from depone.documents.limits import UnreadableError
    from depone.documents.pictures import page_images

    with tempfile.TemporaryDirectory(prefix="depone-") as folder:
        (path := Path(folder, "file.pdf" if attachment.is_pdf else "file.png")).write_bytes(attachment.data)
        try:
            images = page_images(path, None)
        except (UnreadableError, ConfigError) as error:
            cause = str(getattr(error, "cause", error)).rstrip(".")
            raise _CannotShowError(f"it has to be converted to images first, and {cause}") from None
    name = attachment.name
    return [Attachment(image, f"{name}, page {n}" if attachment.is_pdf else name) for n, image in enumerate(images, 1)]
