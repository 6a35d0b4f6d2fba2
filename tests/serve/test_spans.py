import asyncio
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from depone import Agent, Context, ToolError, runs, team, tool
from depone.models import ModelError
from depone.serve import Spans
from depone.serve.spans import spans_from_environment
from depone.testing import ScriptedModel, call
from tests.serve.desk import desk


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def provider(exporter):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


def tree(exporter, parent=None):
    spans = sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)
    children = [span for span in spans if (span.parent and span.parent.span_id) == parent]
    return [{span.name: below} if (below := tree(exporter, span.context.span_id)) else span.name for span in children]


async def test_spans_nest_as_the_run_does_under_the_callers_own(exporter, provider):
    helper = Agent("helper", "Help.", model=ScriptedModel(["helped"], name="anthropic:small"))

    @tool(effect="idempotent")
    async def consult(context: Context) -> str:
        return (await context.run.ask(helper, "help")).unwrap()

    lead = Agent("lead", "Lead.", tools=[consult], model=ScriptedModel([call("consult"), "done"]))

    async def inner(run, task):
        return await run.scope("share").ask(lead, task)

    @team(agents=[lead, helper])
    async def outer(run, task):
        return await run.team(inner, task)

    with provider.get_tracer("app").start_as_current_span("request"):
        outcome = await outer.run("go", on_event=Spans(provider))
    steps = ["chat scripted", {"execute_tool consult": [{"invoke_agent helper": ["chat small"]}]}, "chat scripted"]
    assert tree(exporter) == [
        {"request": [{"invoke_workflow outer": [{"invoke_workflow inner": [{"invoke_agent lead": steps}]}]}]}
    ]
    attributes = {span.name: span.attributes for span in exporter.get_finished_spans()}
    assert attributes["chat small"]["gen_ai.provider.name"] == "anthropic"
    assert attributes["invoke_workflow outer"]["gen_ai.conversation.id"] == outcome.run_id
    counts = [span.attributes.get("gen_ai.usage.input_tokens", 0) for span in exporter.get_finished_spans()]
    assert sum(counts) == outcome.usage.input_tokens


@pytest.mark.parametrize("content", [False, True])
async def test_content_is_left_out_unless_asked_for_even_from_errors(exporter, provider, content):
    def look(word: str) -> str:
        raise ToolError("secret-error")

    model = ScriptedModel([call("look", word="secret-argument"), ModelError("server", "secret-500"), "secret-answer"])
    await Agent("a", "", tools=[look]).run("secret-task", model=model, on_event=Spans(provider, content=content))
    sent = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert {f"secret-{word}" in sent for word in ("task", "argument", "error", "500", "answer")} == {content}
    errors = [span.attributes["error.type"] for span in exporter.get_finished_spans() if not span.status.is_ok]
    assert errors == ["refused", "server"]


async def test_a_parked_run_ends_its_spans_and_its_resume_shows_only_new_work(exporter, provider, tmp_path):
    listener = Spans(provider)
    parked = await desk.run(f"pay {tmp_path}/ledger", on_event=listener)
    assert exporter.get_finished_spans()[-1].attributes["depone.status"] == "waiting"
    await runs.approve(parked.run_id, team=desk, on_event=listener)
    assert tree(exporter) == [
        {"invoke_workflow desk": [{"invoke_agent clerk": ["chat scripted", "execute_tool handbook"]}]},
        {"invoke_workflow desk": [{"invoke_agent clerk": ["execute_tool pay", "chat scripted"]}]},
    ]
    assert all(span.status.is_ok for span in exporter.get_finished_spans())


@pytest.mark.parametrize(
    "variables",
    [
        {"OTEL_SERVICE_NAME": "mine"},
        {"OTEL_TRACES_EXPORTER": "console", "OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
    ],
)
def test_tracing_is_off_unless_the_variables_ask_for_what_can_be_sent(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with spans_from_environment() as listener:
        assert listener is None


async def test_the_command_line_sends_spans_to_the_endpoint_in_the_environment(monkeypatch):
    received = []

    async def collect(request):
        received.extend(ExportTraceServiceRequest.FromString(await request.read()).resource_spans)
        return web.Response()

    app = web.Application()
    app.router.add_post("/v1/traces", collect)
    async with TestServer(app, host="127.0.0.1") as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str(collector.make_url("")))
        command = ["-m", "depone", "run", f"{Path(__file__).with_name('desk.py')}:desk", "How long?", "--quiet"]
        assert await (await asyncio.create_subprocess_exec(sys.executable, *command)).wait() == 0
    assert {item.key: item.value.string_value for item in received[0].resource.attributes}["service.name"] == "depone"
    assert received[-1].scope_spans[0].spans[-1].name == "invoke_workflow desk"
