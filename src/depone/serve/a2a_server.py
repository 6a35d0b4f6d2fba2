"""A team as an A2A agent, through the official SDK. A task is a run, so there is no second store to keep in step."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any, NoReturn

from a2a import types
from a2a.helpers import get_data_parts, get_text_parts, new_data_part
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler, validate_request_params
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes
from a2a.types import TaskState
from a2a.utils import constants, errors
from a2a.utils.task import validate_page_size
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

import depone
from depone.core.encoding import Json, digest
from depone.core.errors import ConfigError, DeponeError
from depone.core.status import Reason, Status
from depone.serve.service import BusyError, Service
from depone.serve.wording import as_data, report
from depone.store.store import RUNNING, RunInfo

CARD_PATH = constants.AGENT_CARD_WELL_KNOWN_PATH
_MODES = ["text/plain", "application/json"]
_STATES = {
    RUNNING: TaskState.TASK_STATE_WORKING,
    Status.COMPLETED: TaskState.TASK_STATE_COMPLETED,
    Status.WAITING: TaskState.TASK_STATE_INPUT_REQUIRED,
}


def agent_app(service: Service, url: str | None, *, needs_token: bool) -> Starlette:
    async def card(request: Request) -> JSONResponse:
        return JSONResponse(agent_card_to_dict(_card(service, url or str(request.base_url), needs_token)))

    routes = [Route(CARD_PATH, card), *create_jsonrpc_routes(_Handler(service), constants.DEFAULT_RPC_URL)]
    return Starlette(routes=routes, lifespan=lambda app: service.open(durable=True))


def _card(service: Service, url: str, needs_token: bool) -> types.AgentCard:
    name, description = service.team.name, service.description
    card = types.AgentCard(
        name=name,
        description=description,
        version=depone.__version__,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=constants.PROTOCOL_VERSION_1_0)
        ],
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=_MODES,
        default_output_modes=_MODES,
        skills=[types.AgentSkill(id=name, name=name, description=description, tags=["team"])],
    )
    if needs_token:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["bearer"].SetInParent()
    return card


class _Handler(RequestHandler):
    def __init__(self, service: Service) -> None:
        self._service = service

    @validate_request_params
    async def on_message_send(self, params: types.SendMessageRequest, context: ServerCallContext) -> types.Task:
        run_id = await self._receive(params)
        if not params.configuration.return_immediately:
            async for _ in self._service.follow(run_id):
                pass
        return await self._task(await self._info(run_id))

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        info = await self._info(await self._receive(params))
        # However quick the run was, its stream has one shape: the task, progress, then the ending.
        async for event in self._events(dataclasses.replace(info, status=RUNNING)):
            yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        async for event in self._events(await self._unfinished(params.id, errors.UnsupportedOperationError)):
            yield event

    @validate_request_params
    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        return await self._task(await self._info(params.id))

    @validate_request_params
    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        await self._unfinished(params.id, errors.TaskNotCancelableError)
        with _as_protocol_errors(errors.TaskNotCancelableError):
            await self._service.cancel(params.id)
        return await self._task(await self._info(params.id))

    @validate_request_params
    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        size = params.page_size if params.HasField("page_size") else constants.DEFAULT_LIST_TASKS_PAGE_SIZE
        validate_page_size(size)
        found = [
            info
            for info in sorted(await self._service.listed(), key=_position, reverse=True)
            if params.context_id in ("", _context_id(info))
            and params.status in (TaskState.TASK_STATE_UNSPECIFIED, _state(info))
            and info.updated * 1e6 >= params.status_timestamp_after.ToMicroseconds()
        ]
        rest = [info for info in found if not params.page_token or _position(info) < params.page_token]
        return types.ListTasksResponse(
            tasks=[await self._task(info) for info in rest[:size]],
            next_page_token=_position(rest[size - 1]) if len(rest) > size else "",
            page_size=size,
            total_size=len(found),
        )

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError

    async def _no_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _no_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _no_push

    async def _receive(self, params: types.SendMessageRequest) -> str:
        message, service = params.message, self._service
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        text, data = "\n".join(get_text_parts(message.parts)), get_data_parts(message.parts)
        if any(part.HasField("raw") or part.HasField("url") for part in message.parts):
            raise errors.ContentTypeNotSupportedError("This agent takes text and data, but no files.")
        if len(data) > 1:
            raise errors.InvalidParamsError("Send one data part at most.")
        with _as_protocol_errors(errors.InvalidParamsError):
            if not message.task_id:
                task = {"text": text, "data": data[0]} if text and data else data[0] if data else text
                return await service.start(task, key=message.message_id, context_id=message.context_id)
            info = await self._unfinished(message.task_id, errors.UnsupportedOperationError)
            if message.context_id not in ("", _context_id(info)):
                raise ConfigError("That task belongs to another context.")
            # Words alone only ever answer a question. A decision has to be spelt out, as data.
            given: Json = data[0] if data and isinstance(data[0], dict) else {}
            decision, pending = str(given.get("decision", "answer")), given.get("pending")
            await service.decide(info.run_id, decision, text, None if pending is None else str(pending))
            return info.run_id

    async def _events(self, info: RunInfo) -> AsyncIterator[Event]:
        """The run continues if the caller hangs up."""
        yield await self._task(info)
        ids: Json = {"task_id": info.run_id, "context_id": _context_id(info)}
        if info.status != RUNNING:
            return
        count = 0
        async for line in self._service.follow(info.run_id):
            status = types.TaskStatus(
                state=TaskState.TASK_STATE_WORKING, message=_message(info, line, count := count + 1)
            )
            status.timestamp.GetCurrentTime()
            yield types.TaskStatusUpdateEvent(**ids, status=status)
        task = await self._task(await self._info(info.run_id))
        for artifact in task.artifacts:
            yield types.TaskArtifactUpdateEvent(**ids, artifact=artifact, last_chunk=True)
        yield types.TaskStatusUpdateEvent(**ids, status=task.status)

    async def _info(self, run_id: str) -> RunInfo:
        if (info := await self._service.find(run_id)) is None:
            raise errors.TaskNotFoundError
        return info

    async def _unfinished(self, run_id: str, refusal: type[errors.A2AError]) -> RunInfo:
        if _state(info := await self._info(run_id)) in constants.TERMINAL_TASK_STATES:
            raise refusal(f"The task has already ended, as {info.status}.")
        return info

    async def _task(self, info: RunInfo) -> types.Task:
        task = types.Task(id=info.run_id, context_id=_context_id(info), status=types.TaskStatus(state=_state(info)))
        task.status.timestamp.FromMicroseconds(int(info.updated * 1e6))
        if outcome := await self._service.outcome(info):
            text, data = report(outcome, self._service.allow_approvals), new_data_part(as_data(outcome))
            if outcome.status is Status.COMPLETED:
                task.artifacts.add(artifact_id="outcome", name="outcome", parts=[types.Part(text=text), data])
            else:
                task.status.message.CopyFrom(_message(info, text))
                task.status.message.parts.append(data)
        return task


@contextlib.contextmanager
def _as_protocol_errors(refusal: type[errors.A2AError]) -> Iterator[None]:
    try:
        yield
    except BusyError as error:
        raise errors.UnsupportedOperationError(str(error)) from error
    except ConfigError as error:
        raise refusal(str(error)) from error
    except DeponeError as error:
        raise errors.InternalError(str(error)) from error


def _state(info: RunInfo) -> TaskState:
    if info.status != RUNNING and info.reason == Reason.CANCELLED:
        return TaskState.TASK_STATE_CANCELED
    return _STATES.get(info.status, TaskState.TASK_STATE_FAILED)


def _context_id(info: RunInfo) -> str:
    return str(info.setup.get("launch", {}).get("context_id", info.run_id))


def _position(info: RunInfo) -> str:
    """Return a key that sorts by time of last change, and serves as a page token."""
    return f"{info.updated:018.6f}-{info.run_id}"


def _message(info: RunInfo, text: str, count: int = 0) -> types.Message:
    return types.Message(
        role=types.Role.ROLE_AGENT,
        message_id=digest([info.run_id, info.last_seq, count, text]),
        task_id=info.run_id,
        context_id=_context_id(info),
        parts=[types.Part(text=text)],
    )
