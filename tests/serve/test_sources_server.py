import os
import sys

from mcp import Client, StdioServerParameters

from depone.serve.gate import Gate
from depone.serve.mcp_server import http_app
from depone.serve.sources_server import sources_server
from depone.tools import files
from tests.serve.hosting import hosted

REPORT = "Sales (in millions):\n\n| | 2022 | 2021 |\n|---|---|---|\n| Retail | $120 | $96 |\n"


def cited(text, quote="Retail | $120 | $96", source="report.md", **more):
    return {"text": text, "citations": [{"source": source, "quote": quote}], **more}


async def test_the_official_client_searches_reads_and_checks_claims_over_stdio_with_no_model(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "report.md").write_text(REPORT)
    claims = [
        cited("Retail sales grew 25% in 2022.", calculations=["(120 - 96) / 96 * 100"]),
        cited("Retail sales were $120 billion in 2022."),
        cited("Retail is booming.", quote="retail is really booming"),
        cited("Retail sold $120 million.", source="other.md"),
    ]
    command = ["-m", "depone", "serve", "--mcp", "--from", str(folder)]
    async with Client(StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))) as client:
        offered = {tool.name for tool in (await client.list_tools()).tools}
        found = await client.call_tool("search", {"query": "retail sales"})
        read = await client.call_tool("read_file", {"source": "report.md"})
        checked = (await client.call_tool("check_claims", {"claims": claims})).structured_content
    assert {"search", "grep", "read_file", "list_files", "outline", "check_claims"} <= offered
    assert "Retail | $120" in found.content[0].text and "Retail | $120" in read.content[0].text
    right, scaled, invented, misplaced = checked["claims"]
    assert [claim["passed"] for claim in checked["claims"]] == [True, False, False, False]
    assert "2022: $120" in right["passages"][0] and right["calculations"] == ["(120 - 96) / 96 * 100 = 25"]
    assert "wrong scale" in scaled["problems"][0]
    assert "is not in" in invented["problems"][0] and "not one of your sources" in misplaced["problems"][0]


async def test_over_http_a_bad_call_is_an_error_and_nothing_outside_the_folder_is_read(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "report.md").write_text(REPORT)
    (tmp_path / "private.md").write_text("Not for callers.")
    app = Gate(http_app(sources_server(files(folder), print)), None, None)
    async with hosted(app) as url, Client(f"{url}/mcp") as client:
        outside = await client.call_tool("read_file", {"source": "../private.md"})
        invalid = await client.call_tool("check_claims", {"claims": []})
    assert outside.is_error and "not one of your sources" in outside.content[0].text
    assert invalid.is_error and "Invalid arguments" in invalid.content[0].text
