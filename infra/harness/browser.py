"""Headless Chromium: the one on PATH, or else the one that `infra/test` had Playwright fetch."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, expect, sync_playwright

from harness.loopback import HOST, clean_environment

PATIENCE_MS = 120_000


@contextmanager
def chromium() -> Iterator[Browser]:
    """A browser that can resolve no name, so it reaches only loopback."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"],
            env={**clean_environment()},
        )


@contextmanager
def tab(browser: Browser) -> Iterator[Page]:
    """A page with storage of its own. An uncaught error or an alert in it fails the test."""
    faults: list[str] = []
    with browser.new_context(locale="en-GB", timezone_id="UTC") as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        yield page
    assert faults == []
