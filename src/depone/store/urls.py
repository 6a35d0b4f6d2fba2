"""A server's URL, as messages may show it."""


def without_secrets(url: str) -> str:
    """No user, password or query. It does not parse the URL, because a badly escaped password must not show either."""
    scheme, _, rest = url.partition("://")
    before_query, _, query = rest.partition("?")
    if "=" in query.rpartition("@")[0] and "/" in before_query:  # the last @ belongs to the query
        rest = before_query
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
