import subprocess

import aiohttp
import pytest

from depone import ConfigError
from depone.serve import a2a_app, mcp_app
from tests.serve.desk import desk
from tests.serve.hosting import hosted, serve_command

TOKEN = "a-secret-for-this-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
APPS = pytest.mark.parametrize(("make", "path"), [(mcp_app, "/mcp"), (a2a_app, "/")])
PING = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}},
}


async def statuses(app, path, *requests):
    async with hosted(app) as url, aiohttp.ClientSession(url) as session:
        found = []
        for request in requests:
            async with session.post(path, **request) as response:
                found.append(response.status)
        return found


@APPS
async def test_a_token_is_required_once_one_is_set(make, path):
    given = [{}, {"Authorization": "Bearer wröng"}, {"Authorization": TOKEN}, BEARER]
    found = await statuses(make(desk, token=TOKEN), path, *({"json": PING, "headers": headers} for headers in given))
    assert found == [401, 401, 401, 200]


@APPS
async def test_another_sites_host_or_origin_is_refused(make, path):
    given = [{"Host": "other.example"}, {"Origin": "https://other.example"}, {"Origin": "null"}, {"Host": "localhost"}]
    found = await statuses(make(desk), path, *({"json": PING, "headers": headers} for headers in given))
    assert found == [421, 403, 403, 200]


@APPS
async def test_a_large_request_is_refused(make, path):
    assert await statuses(make(desk), path, {"json": {**PING, "padding": "x" * 1_000_000}}) == [413]


async def test_the_card_needs_no_token_and_gives_the_public_url_and_the_need_for_one():
    app = a2a_app(desk, token=TOKEN, url="https://agents.example/desk")
    async with hosted(app) as url, aiohttp.ClientSession(url, headers={"Host": "agents.example"}) as session:
        card = await (await session.get("/.well-known/agent-card.json")).json()
    assert card["supportedInterfaces"][0]["url"] == "https://agents.example/desk"
    assert card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"]["scheme"] == "Bearer"


async def test_an_app_without_a_token_answers_only_on_loopback_wherever_it_is_hosted():
    inner = a2a_app(desk)

    async def as_if_public(scope, receive, send):
        await inner({**scope, "server": ("192.0.2.1", 80)}, receive, send)

    assert await statuses(as_if_public, "/", {"json": PING}) == [403]


def test_the_command_will_not_listen_beyond_loopback_without_a_token():
    done = subprocess.run(serve_command("--a2a", "--host", "0.0.0.0"), capture_output=True, text=True)
    assert (done.returncode, "DEPONE_SERVE_TOKEN" in done.stderr) == (2, True)


@pytest.mark.parametrize("options", [{"token": "short"}, {"url": "https://agents.example"}, {"run_id": "one"}])
def test_an_unsafe_set_up_is_refused(options):
    with pytest.raises(ConfigError):
        a2a_app(desk, **options)
