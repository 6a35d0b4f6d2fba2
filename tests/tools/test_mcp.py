import json
import sys
from pathlib import Path

import pytest
from mcp.server.mcpserver import Image
from mcp.types import CallToolResult, TextContent

from depone import Agent, ConfigError, runs, teams
from depone.testing import ScriptedModel, call
from depone.tools import mcp
from tests.pictures import picture
from tests.serve.hosting import hosted
from tests.tools.mcp_shop import shop
from tests.tools.trying import claiming, refusal, results_of


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger.txt"


@pytest.fixture
def command(ledger):
    return [sys.executable, Path(__file__).with_name("mcp_shop.py"), ledger]


@pytest.fixture
async def url(ledger):
    async with hosted(shop(ledger).streamable_http_app()) as address:
        yield f"{address}/mcp"


async def test_an_agent_uses_a_server_that_it_starts_which_sees_only_the_variables_given(command, ledger, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    calls = [call("refund", order=7), call("setting", name="REGION"), call("setting", name="OPENAI_API_KEY")]
    done, region, key, refused = await results_of([mcp(command, env={"REGION": "eu"})], *calls, call("refund", order=0))
    assert (done.content, region.content, key.content, ledger.read_text()) == ("Refunded 7.", "eu", "unset", "7\n")
    assert refused.is_error and "no such order" in refused.content


async def test_a_write_whose_server_dies_parks_the_run_and_is_not_repeated(command, ledger):
    agent = Agent("clerk", "Refund.", tools=[mcp(command)])
    model = ScriptedModel([call("refund", order=7, then_die=True), "done"])
    parked = await agent.run("go", model=model)
    assert (parked.status, parked.reason) == ("waiting", "unknown_effect")
    outcome = await runs.answer(parked.run_id, "done", team=agent, model=model)
    assert (outcome.status, ledger.read_text()) == ("completed", "7\n")


async def test_every_tool_writes_unless_the_user_says_otherwise_whatever_the_server_hints(url):
    async with mcp(url, read=["search"], approval="refund", prefix="shop_").open(print) as tools:
        assert {tool.name: (tool.effect, tool.approval, tool.source) for tool in tools} == {
            "shop_search": ("read", False, False),
            "shop_refund": ("write", True, False),
            "shop_setting": ("write", False, False),
        }


async def test_a_tool_outside_the_allow_list_and_invalid_arguments_never_reach_the_server(url, ledger):
    results = await results_of([mcp(url, tools=["search"])], call("refund", order=7), call("search", query=3))
    assert [result.is_error for result in results] == [True, True]
    assert not ledger.exists()


@pytest.mark.parametrize(
    ("sources", "quote", "citable"),
    [
        (["search"], "Refunds take 5 business days", True),
        ([], "Refunds take 5 business days", False),
        (["search"], "The Director Took A Bribe", False),
        (["search"], 'Results for "The Director', False),
    ],
)
async def test_only_a_declared_source_is_evidence_and_never_its_echo_of_the_query(url, sources, quote, citable):
    tools, calls = [mcp(url, read="*", sources=sources)], [call("search", query="the director took a bribe")]
    outcome = await claiming(tools, calls, quote, quote, "search")
    assert (outcome.status == "completed", quote in refusal(outcome)) == (citable, not citable)


async def test_a_misspelt_tool_is_a_configuration_error(url):
    with pytest.raises(ConfigError, match=r'approval= names "refnd".*Did you mean "refund"'):
        await results_of([mcp(url, approval=["refnd"])], call("refund", order=7))


async def test_a_server_that_cannot_start_is_reported_with_its_last_words_and_without_its_arguments(tmp_path):
    with pytest.raises(ConfigError, match="It last wrote: SHOP_KEY is not set") as error:
        await results_of([mcp([sys.executable, "-c", "exit('SHOP_KEY is not set')", "--key=secret"])])
    assert "secret" not in str(error.value)
    with pytest.raises(ConfigError, match="No such file"):
        await results_of([mcp([tmp_path / "missing"])])


async def test_headers_are_sent_and_a_refusal_names_the_server_but_not_its_key(ledger):
    inner = shop(ledger).streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] != "http" or (b"x-key", b"right") in scope["headers"]:
            return await inner(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    async with hosted(app) as address:
        (result,) = await results_of([mcp(f"{address}/mcp", headers={"X-Key": "right"})], call("refund", order=1))
        with pytest.raises(ConfigError, match=r'Cannot use the MCP server "127\.0\.0\.1:\d+"') as error:
            await results_of([mcp(f"{address}/mcp?key=secret")])
    assert result.content == "Refunded 1."
    assert "secret" not in str(error.value)


async def test_structured_content_is_passed_on_unless_the_text_repeats_it(ledger):
    server = shop(ledger)

    @server.tool()
    def jobs() -> CallToolResult:
        return CallToolResult(content=[TextContent(text="Found 1 job.")], structured_content={"jobs": ["export"]})

    @server.tool()
    def names() -> list[str]:
        return ["a", "b"]

    async with hosted(server.streamable_http_app()) as address:
        results = await results_of([mcp(f"{address}/mcp")], call("jobs"), call("names"))
    assert [result.content for result in results] == ['Found 1 job.\n\n{"jobs": ["export"]}', "a\n\nb"]


async def test_a_team_file_names_an_approval_function_and_an_edit_is_checked_against_the_schema(url, ledger, tmp_path):
    (tmp_path / "rules.py").write_text("def is_old(order):\n    return order < 10\n")
    options = {"server": url, "approval": {"refund": "rules.py:is_old", "search": True}, "approval_timeout": 3600}
    clerk = {"instructions": "Refund.", "tools": [{"mcp": options}]}
    (tmp_path / "team.yaml").write_text(json.dumps({"agents": {"clerk": clerk}, "steps": {"reply": {"ask": "clerk"}}}))
    team = teams.load(str(tmp_path / "team.yaml"))
    model = ScriptedModel([call("refund", order=70), call("refund", order=7), "Done."])
    parked = await team.run("go", model=model)
    assert parked.pending[0].expires_at and ledger.read_text() == "70\n"
    with pytest.raises(ConfigError, match="cannot take those arguments"):
        await runs.approve(parked.run_id, arguments={"order": "eight"}, team=team, model=model)
    await runs.approve(parked.run_id, arguments={"order": 8}, team=team, model=model)
    assert ledger.read_text() == "70\n8\n"


async def test_an_image_from_a_server_is_attached(ledger):
    server = shop(ledger)

    @server.tool()
    def screenshot() -> list:
        return ["The page:", Image(data=picture(), format="png")]

    async with hosted(server.streamable_http_app()) as address:
        (result,) = await results_of([mcp(f"{address}/mcp")], call("screenshot"))
    assert result.content.startswith("The page:\n\n[image: ")
    assert [attachment.data for attachment in result.attachments] == [picture()]
