"""One real browser, and `depone ui` as its own process."""

import os
import shutil

import pytest

from tests.viewer.looking import Viewer

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright is open, its thread cannot run another event loop."""
    from playwright.sync_api import expect, sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("`chromium` is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="module")
def viewer(browser, tmp_path_factory):
    with Viewer(tmp_path_factory.mktemp("viewer")) as viewer:
        yield viewer


@pytest.fixture
def tab(browser):
    """It fails the test if a script raises, breaks the page's policy or opens a dialog."""
    problems = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        context.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        yield context.new_page()
    assert not problems
