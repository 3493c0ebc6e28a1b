"""A real browser, which fails a test on any script error or any request that leaves the machine."""

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.machine import require_program

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_LOCAL = ("file:", "data:", "blob:", "http://127.0.0.1:")
# Only a failure waits this long.
_PATIENCE_MILLISECONDS = 90_000


@pytest.fixture(scope="module")
async def browser():
    program = require_program("chromium")
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=program, args=[*_QUIET, "--disable-sync"])


@pytest.fixture
async def page(browser):
    permissions = ["clipboard-read", "clipboard-write"]
    page, problems = (
        await browser.new_page(viewport={"width": 1024, "height": 720}, permissions=permissions),
        [],
    )
    page.set_default_timeout(_PATIENCE_MILLISECONDS)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda sent: sent.url.startswith(_LOCAL) or problems.append(sent.url))
    yield page
    await page.close()
    assert not problems
