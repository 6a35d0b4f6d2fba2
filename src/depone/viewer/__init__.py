"""Runs in a browser: the server behind `depone ui`, and the file that `depone show --html` writes."""

from depone.store.store import Store

__all__ = ["page"]


async def page(store: Store, run_id: str) -> str:
    """One run as a self-contained, read-only HTML page. It holds every prompt, reply and tool result."""
    from depone.viewer.assets import saved_page

    return await saved_page(store, run_id)
