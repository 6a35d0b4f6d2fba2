"""Server URLs: how messages show them, and how libpq's parameters reach a driver that does not use libpq."""

import logging
import ssl
from urllib.parse import quote, unquote

from depone.core.errors import StoreError

_CONNECT_SECONDS = 10
_UNENFORCED = ("channel_binding", "require_auth", "requirepeer")
_IGNORED = (
    "client_encoding", "fallback_application_name", "gssdelegation", "gssencmode", "keepalives", "keepalives_count",
    "keepalives_idle", "keepalives_interval", "load_balance_hosts", "max_protocol_version", "min_protocol_version",
    "sslcertmode", "sslcompression", "sslsni", "tcp_user_timeout",
)  # fmt: skip


def for_asyncpg(url: str) -> tuple[str, float | None]:
    """Return the URL without the parameters that asyncpg would mistake for server settings, and its connect timeout."""
    base, _, query = url.partition("?")
    given = dict(pair.partition("=")[::2] for pair in query.split("&") if pair)
    if given.get("gssencmode") == "require":
        raise StoreError(f"{without_secrets(url)} requires GSSAPI encryption, which Depone lacks. Use sslmode instead.")
    if given.get("sslrootcert") == "system":
        paths = ssl.get_default_verify_paths()
        given = {"sslmode": "verify-full", **given, "sslrootcert": quote(paths.cafile or paths.openssl_cafile)}
    if address := given.pop("hostaddr", None):
        given.setdefault("host", address)
    for name in _UNENFORCED:
        if given.pop(name, "disable") not in ("disable", "prefer") and given.get("sslmode") != "verify-full":
            logging.getLogger("depone").warning(
                "The PostgreSQL driver cannot enforce %s. To authenticate the server, add sslrootcert=system and "
                "sslmode=verify-full to the store's URL.", name,
            )  # fmt: skip
    try:
        seconds = float(unquote(given.pop("connect_timeout", "")) or _CONNECT_SECONDS)
    except ValueError:
        raise StoreError(f"In {without_secrets(url)}, connect_timeout must be a number of seconds.") from None
    query = "&".join(f"{name}={value}" for name, value in given.items() if value and name not in _IGNORED)
    return f"{base}?{query}" if query else base, seconds if seconds > 0 else None


def without_secrets(url: str) -> str:
    """Drop the user, password and query. The URL is not parsed, since a badly escaped password must not show either."""
    scheme, _, rest = url.partition("://")
    before_query, _, query = rest.partition("?")
    if "=" in query.rpartition("@")[0] and "/" in before_query:  # the last @ belongs to the query
        rest = before_query
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
