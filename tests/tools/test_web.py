import asyncio
import gzip

import pytest
from aiohttp import web as server
from aiohttp.test_utils import TestServer
from yarl import URL

from depone import ConfigError, ToolError
from depone.testing import call
from depone.tools import web
from depone.tools.addresses import AllowList
from tests.tools.trying import claiming, refusal, results_of

PAGE = "<html><script>var hidden = 1</script><p>Refunds take <b>5 business</b> days at the café.</p></html>"


@pytest.fixture
async def site():
    """Its `seen` has the path of each request."""

    async def handle(request):
        running.seen.append(request.path)
        match request.path:
            case "/page":
                return server.Response(text=PAGE, content_type="text/html", charset="iso-8859-1")
            case "/search":
                return server.Response(text=f"Nothing matches {request.query['q']}. Try the help desk instead.")
            case str(path) if path.startswith("/find/"):
                return server.Response(text=f"Nothing matches {path[6:]}. Try the help desk instead.")
            case "/go":
                return server.Response(status=302, headers={"Location": request.query.get("to", "/go")})
            case "/bomb":
                return server.Response(body=gzip.compress(b"a" * 5_000_000), headers={"Content-Encoding": "gzip"})
            case "/image":
                return server.Response(body=b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(99), content_type="image/png")
            case "/slow":
                await asyncio.Event().wait()
        return server.Response(status=404, text=f"There is no page called {request.path}")

    app = server.Application()
    app.router.add_get("/{path:.*}", handle)
    async with TestServer(app, host="127.0.0.1") as running:
        running.seen = []
        yield running


def fetch(site, path):
    return call("fetch", url=str(site.make_url(path)))


async def test_a_page_is_evidence_under_the_url_that_it_came_from(site):
    quote = "Refunds take 5 business days at the café"
    outcome = await claiming([web(allow=["127.0.0.1"])], [fetch(site, "/go?to=/page")], quote, quote)
    assert outcome.output.citations[0].place == str(site.make_url("/page"))
    assert "hidden" not in outcome.messages[2].content


@pytest.mark.parametrize(("quote", "citable"), [("the director took a bribe", False), ("the help desk", True)])
@pytest.mark.parametrize("search", ["/search?q=", "/find/"])
async def test_a_pages_echo_of_the_query_is_not_evidence(site, search, quote, citable):
    calls = [fetch(site, f"{search}the director took a bribe")]
    outcome = await claiming([web(allow=["127.0.0.1"])], calls, quote, quote)
    assert (outcome.status == "completed", quote in refusal(outcome)) == (citable, not citable)


async def test_the_allow_list_is_checked_again_at_each_redirect(site):
    (result,) = await results_of([web(allow=["127.0.0.1"])], fetch(site, f"/go?to=http://localhost:{site.port}/page"))
    assert "is not allowed" in result.content
    assert site.seen == ["/go"]


async def test_any_host_does_not_mean_a_private_one(site):
    by_name = call("fetch", url=f"http://localhost:{site.port}/page")
    results = await results_of([web(allow=["*"])], fetch(site, "/page"), by_name)
    assert all("private address" in result.content for result in results)
    assert site.seen == []


@pytest.mark.parametrize(
    ("path", "reason"),
    [("/bomb", "limit of 100,000 bytes"), ("/go", "redirects more"), ("/gone", "404"), ("/image", "picture")],
)
async def test_a_fetch_that_fails_says_why_and_gives_no_evidence(site, path, reason):
    (result,) = await results_of([web(allow=["127.0.0.1"], max_bytes=100_000)], fetch(site, path))
    assert (result.is_error, result.evidence) == (True, ())
    assert reason in result.content


async def test_a_page_that_never_comes_is_given_up(site):
    (result,) = await results_of([web(allow=["127.0.0.1"], seconds=0.2)], fetch(site, "/slow"))
    assert "did not finish" in result.content


# The rest try the guards alone. Nothing is looked up and no connection is made.


def passes(check, *arguments):
    try:
        check(*arguments)
    except ToolError:
        return False
    return True


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://example.com/a", True),
        ("https://EXAMPLE.com./a", True),
        ("https://a.b.example.org", True),
        ("https://bücher.example", True),
        ("https://example.net:8443", True),
        ("https://example.net", False),
        ("https://www.example.com", False),
        ("https://notexample.org", False),
        ("https://example.com.other.example", False),
        ("https://example.com@other.example", False),
        ("https://me:secret@example.com", False),
        ("ftp://example.com", False),
        ("example.com", False),
    ],
)
def test_a_url_must_name_a_listed_host(url, allowed):
    rules = AllowList(["Example.com", "*.example.org", "example.net:8443", "bücher.example"])
    assert passes(rules.check_url, URL(url)) is allowed


@pytest.mark.parametrize(
    "address",
    ["127.0.0.2", "0.0.0.0", "10.2.0.1", "192.168.1.1", "169.254.0.9", "100.64.0.1", "224.0.0.1", "::1", "::",
     "fd00::1", "fe80::1%eth0", "fec0::1", "::ffff:10.2.0.1", "64:ff9b::a02:1", "2002:a02:1::", "::10.2.0.1"],
)  # fmt: skip
def test_a_listed_name_may_not_resolve_to_an_unlisted_private_address(address):
    assert not passes(AllowList(["example.com", "10.1.0.0/16"]).check_address, URL("https://example.com"), address)


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:2800::1", "10.1.4.4", "::ffff:10.1.4.4"])
def test_public_and_listed_addresses_pass(address):
    assert passes(AllowList(["example.com", "10.1.0.0/16"]).check_address, URL("https://example.com"), address)


@pytest.mark.parametrize("allow", [[], ["https://example.com"], ["example.com/docs"], ["exa*ple.com"], [""], ["a:b"]])
def test_an_allow_list_that_would_not_mean_what_it_says_is_refused(allow):
    with pytest.raises(ConfigError, match=r"example\.com"):
        web(allow=allow)
