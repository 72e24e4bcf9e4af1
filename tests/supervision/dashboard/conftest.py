import os
import shutil
import subprocess

import pytest

from tests.supervision.runs import trimtab


@pytest.fixture
def dashboard():
    """Starts `trimtab dashboard` with the given arguments, and returns its address."""
    started = []

    def start(*arguments):
        started.append(trimtab("dashboard", "--port", 0, *arguments, stdout=subprocess.PIPE))
        return started[-1].stdout.readline().strip()

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, and on a request to any other machine."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url))
        yield page
        assert not problems
