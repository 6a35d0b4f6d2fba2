import shutil
import sys

from aiohttp import web
from aiohttp.test_utils import TestServer

from depone import runs
from depone.testing import ScriptedModel, call, claim
from tests.tools import mcp_shop

QUOTE = "Refunds take 5 business days"


async def test_sql_reads_the_tables_beside_the_file(load, write):
    write("region,amount\nNorth,1200\nSouth,80\nNorth,20\n", "data/sales.csv")
    team = load("agents: {a: {instructions: x, tools: [{sql: {from: data, max_rows: 1}}]}}")
    query = call("sql", query="SELECT region, sum(amount) FROM sales GROUP BY 1 ORDER BY 1")
    outcome = await team.run("go", model=ScriptedModel([query, lambda request: request.messages[-1].content]))
    assert "1220" in outcome.output and "South" not in outcome.output


async def test_a_page_from_an_allowed_host_is_evidence(load):
    async def page(request):
        return web.Response(text=f"{QUOTE}.")

    app = web.Application()
    app.router.add_get("/page", page)
    team = load("agents: {a: {instructions: x, output: prose, tools: [{web: {allow: 127.0.0.1, seconds: 30}}]}}")
    async with TestServer(app, host="127.0.0.1") as site:
        url = str(site.make_url("/page"))
        outcome = await team.run("go", model=ScriptedModel([call("fetch", url=url), [claim(QUOTE, url, QUOTE)]]))
    assert (outcome.output, outcome.claims[0].citations[0].place) == (QUOTE, url)


async def test_an_mcp_server_starts_in_the_files_folder_with_its_variables_and_approvals(load, tmp_path, monkeypatch):
    shutil.copy(mcp_shop.__file__, tmp_path / "shop.py")
    monkeypatch.setenv("PYTHON", sys.executable)
    team = load("""
        agents:
          a:
            instructions: x
            tools:
              - mcp:
                  server: ["${PYTHON}", shop.py, ledger.txt]
                  env: {REGION: "${SHOP_REGION:-eu}"}
                  read: setting
                  approval: refund
        """)
    model = ScriptedModel([call("setting", name="REGION"), call("refund", order=7), "Done."])
    parked = await team.run("go", model=model)
    assert (parked.reason, (tmp_path / "ledger.txt").exists()) == ("approval", False)
    assert model.requests[1].messages[-1].content == "eu"
    outcome = await runs.approve(parked.run_id, team=team, model=model)
    assert (outcome.output, (tmp_path / "ledger.txt").read_text()) == ("Done.", "7\n")
