"""Opens pages in a real browser."""

import contextlib
import os
import shutil

import pytest


@contextlib.contextmanager
def opened(path):
    """Gives the page, and fails if it logged an error or asked for anything outside itself."""
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not program and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    faults = []

    def note(request):
        if request.url != path.as_uri() and not request.url.startswith("data:"):
            faults.append(request.url)

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page(offline=True)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", note)
        page.goto(path.as_uri())
        yield page
    assert not faults
