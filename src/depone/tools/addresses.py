"""Decide which URLs and IP addresses may be fetched. Nothing here uses the network."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from yarl import URL

from depone.core.errors import ConfigError, ToolError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


@dataclass(frozen=True, slots=True)
class Rule:
    """One entry of an allow-list: a name, with or without its subdomains, or a range of addresses."""

    name: str = ""
    subdomains: bool = False
    network: Network | None = None
    port: int | None = None

    @classmethod
    def parse(cls, entry: str) -> Self:
        text = str(entry).strip()
        if text == "*":
            return cls(subdomains=True)
        if network := _network(text):
            return cls(network=network)
        try:
            url = URL(f"//{text.removeprefix('*.')}")
            host, port = (url.raw_host or "").rstrip("."), url.explicit_port
        except ValueError:
            host, port = "", None
        if not re.search(r"[/?#@]", text):
            if network := _network(host):
                return cls(network=network, port=port)
            if _HOST.fullmatch(host):
                return cls(host, text.startswith("*."), port=port)
        raise ConfigError(
            f'web(): "{entry}" is not a host. Write it as "example.com", "*.example.com", "example.com:8443" or '
            '"10.1.0.0/16", with no scheme or path.'
        )

    def allows_host(self, host: str) -> bool:
        if self.network:
            return (address := _address(host)) is not None and address in self.network
        if not self.name:
            return True
        return host.endswith(f".{self.name}") if self.subdomains else host == self.name

    def allows_address(self, address: Address) -> bool:
        return address in self.network if self.network else self.name == "localhost" and address.is_loopback


class AllowList:
    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = [entries] if isinstance(entries, str) else list(entries)
        if not self.entries:
            raise ConfigError('web() needs the hosts that it may fetch from, such as allow=["example.com"].')
        self._rules = [Rule.parse(entry) for entry in self.entries]

    def check_url(self, url: URL) -> None:
        """Check a URL before its name is resolved, because a DNS query can itself leak data."""
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise ToolError("Give a whole URL that starts with http:// or https://.")
        if url.user or url.password:
            raise ToolError("A URL with a user name or password is not fetched.")
        if not any(rule.allows_host(url.raw_host.rstrip(".")) for rule in self._rules_for(url)):
            raise ToolError(f"{url.host_port_subcomponent} is not allowed. These are: {', '.join(self.entries)}.")

    def check_address(self, url: URL, address: str) -> None:
        """Refuse an unlisted private address even for a listed name, whose DNS could point anywhere."""
        found = _address(address)
        if found is None or not (_is_public(found) or any(rule.allows_address(found) for rule in self._rules_for(url))):
            raise ToolError(f"{url.host} is at the private address {address}, which is not in the allow-list.")

    def _rules_for(self, url: URL) -> list[Rule]:
        return [rule for rule in self._rules if rule.port in (None, url.port)]


def _network(text: str) -> Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


def _address(text: str) -> Address | None:
    """Parse an IP address. An IPv6 address that only wraps an IPv4 address is returned as the IPv4 one."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    if isinstance(address, ipaddress.IPv4Address):
        return address
    if address in _NAT64:
        return ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)
