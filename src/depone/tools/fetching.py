"""`web(allow=...)`: a tool that fetches pages from listed hosts, as evidence under their URL."""

import asyncio
import contextlib
import mimetypes
import socket
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from depone.core.certificates import tls_context
from depone.core.claims import Evidence
from depone.core.errors import ConfigError, ToolError
from depone.documents.index.parsing import read_in_worker
from depone.documents.readers import UnreadableError
from depone.documents.readers.text import codec_of
from depone.evidence.echoes import without_echoes
from depone.evidence.render import render
from depone.runtime.definitions.tool import Tool, ToolResult, Toolset, tool
from depone.tools.addresses import AllowList

MAX_REDIRECTS = 5
MAX_URL_CHARS = 4_000
_REDIRECTS = (301, 302, 303, 307, 308)
_OFFICE = "application/vnd.openxmlformats-officedocument."
_SUFFIXES = {
    "application/xhtml+xml": ".html",
    f"{_OFFICE}wordprocessingml.document": ".docx",
    f"{_OFFICE}presentationml.presentation": ".pptx",
    f"{_OFFICE}spreadsheetml.sheet": ".xlsx",
}

DESCRIPTION = """\
Fetch a web page or document, and get its text. It does not run scripts or search the web.

Only these hosts can be reached: {hosts}. To cite a page, give its URL exactly as it is shown above the text."""


def web(*, allow: Iterable[str], max_bytes: int = 5_000_000, seconds: float = 30.0) -> Toolset:
    """A tool that fetches from the hosts in `allow`: "example.com", "*.example.com", "10.1.0.0/16", or "*".

    A private address is refused unless the address itself is listed. `max_bytes` counts a body once decompressed.
    """
    if not (max_bytes > 0 and seconds > 0):
        raise ConfigError("web(): max_bytes and seconds must be above 0.")
    return Web(AllowList(allow), max_bytes, seconds)


@dataclass(frozen=True, slots=True)
class _Page:
    url: URL
    body: bytes
    type: str
    charset: str | None

    @property
    def suffix(self) -> str:
        return _SUFFIXES.get(self.type) or mimetypes.guess_extension(self.type) or ".txt"

    @property
    def content(self) -> bytes:
        """The body as a file would hold it. A file has no header to name its encoding, so text becomes UTF-8."""
        if (codec := codec_of(self.charset)) and self.type.startswith("text/"):
            return self.body.decode(codec, "replace").removeprefix("\ufeff").encode("utf-8-sig")
        return self.body


@dataclass(frozen=True, eq=False)
class Web(Toolset):
    allowed: AllowList
    max_bytes: int
    seconds: float

    def __repr__(self) -> str:
        return f"web(allow={self.allowed.entries})"

    @contextlib.asynccontextmanager
    async def open(self, notify: Callable[[str], None]) -> AsyncIterator[Sequence[Tool]]:
        description = DESCRIPTION.format(hosts=", ".join(self.allowed.entries))
        yield [tool(self.fetch, description=description, effect="read", timeout=self.seconds)]

    async def fetch(self, url: str) -> ToolResult:
        if len(url) > MAX_URL_CHARS:
            raise ToolError(f"The URL is longer than {MAX_URL_CHARS:,} characters.")
        try:
            target = URL(url.strip()).with_fragment(None)
            page = await self.follow(target)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise ToolError(f"{url} cannot be fetched: {str(error) or type(error).__name__}") from error
        if not (passages := await asyncio.to_thread(_passages, page)):
            return ToolResult(f"{page.url} has no text.")
        # A site's search page repeats its query, which the model wrote. A slug only repeats the page's own title.
        phrases = [part for part in target.parts if {" ", "+"} & set(part)]
        echoes = [*target.query.keys(), *target.query.values(), *phrases]
        citable = [replace(each, text=piece) for each in passages for piece in without_echoes(each.text, echoes)]
        return ToolResult(render(passages), citable)

    async def follow(self, url: URL) -> _Page:
        for _ in range(MAX_REDIRECTS + 1):
            self.allowed.check_url(url)
            connector = aiohttp.TCPConnector(resolver=_FixedResolver(await self._addresses(url)), ssl=tls_context())
            # Use no proxy, because it would resolve the name again and bypass these checks.
            async with (
                aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as session,
                session.get(url, allow_redirects=False, headers={"User-Agent": "depone"}) as response,
            ):
                if response.status in _REDIRECTS and "Location" in response.headers:
                    url = url.join(URL(response.headers["Location"])).with_fragment(None)
                elif response.status != 200:
                    raise ToolError(f"{url} answered {response.status} {response.reason}.")
                else:
                    return _Page(url, await self._body(response), response.content_type, response.charset)
        raise ToolError(f"It redirects more than {MAX_REDIRECTS} times.")

    async def _addresses(self, url: URL) -> list[ResolveResult]:
        host, port = url.raw_host or "", url.port or 0
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        results = [
            ResolveResult(
                hostname=host, host=str(at[0]), port=port, family=family, proto=proto, flags=socket.AI_NUMERICHOST
            )
            for family, _, proto, _, at in found
        ]
        for result in results:
            self.allowed.check_address(url, result["host"])
        return results

    async def _body(self, response: aiohttp.ClientResponse) -> bytes:
        body = bytearray()
        async for chunk in response.content.iter_chunked(2**16):
            body += chunk
            if max(len(body), response.content_length or 0) > self.max_bytes:
                raise ToolError(f"{response.url} is larger than the limit of {self.max_bytes:,} bytes.")
        return bytes(body)


async def download(address: str, max_bytes: int, seconds: float) -> tuple[str, str, bytes]:
    """Return a name, a suffix and the content for an address that a person typed. Raises ToolError.

    The address itself may be private, as on an intranet. A redirect may lead to no other private address.
    """
    try:
        async with asyncio.timeout(seconds):
            url = URL(address.strip()).with_fragment(None)
            AllowList("*").check_url(url)
            found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
            page = await Web(AllowList(["*", *(str(at[0]) for *_, at in found)]), max_bytes, seconds).follow(url)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise ToolError(f"{address} cannot be fetched: {str(error) or type(error).__name__}") from error
    last = PurePosixPath(page.url.name)
    # Servers send Markdown, CSV and Office files under these two types, and then only the name tells the format.
    if last.suffix and page.type in ("text/plain", "application/octet-stream"):
        return last.stem, last.suffix[:10], page.content
    return last.name.removesuffix(page.suffix) or page.url.host or "page", page.suffix, page.content


class _FixedResolver(AbstractResolver):
    """Resolves to the addresses that were checked, so that DNS rebinding cannot change them."""

    def __init__(self, addresses: list[ResolveResult]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        return self._addresses

    async def close(self) -> None:
        pass


def _passages(page: _Page) -> list[Evidence]:
    """Read the page as a file of its type, but without line numbers, which a browser does not show."""
    texts: dict[tuple[int | None, str | None], list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"page{page.suffix}")).write_bytes(page.content)
        try:
            for block in read_in_worker(path):
                texts.setdefault((block.page, block.sheet), []).append(block.text)
        except UnreadableError as error:
            raise ToolError(f"{page.url} ({page.type}) cannot be read: {error.cause}.") from None
    passages = [Evidence(str(page.url), "\n".join(parts), page=at, sheet=sheet) for (at, sheet), parts in texts.items()]
    return [passage for passage in passages if passage.text.strip()]
