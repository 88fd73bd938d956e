"""Real Chromium. Any script error, breach of the page's policy or outside request fails a test."""

import pytest

from harness.programs import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    context, faults, allowed = browser.new_context(), [], ["blob:", "data:"]
    context.set_default_timeout(60_000)
    page = context.new_page()
    # Chromium confirms a first route, or the removal of the last, before the page has switched
    # over, and a request in between escapes or hangs. This route keeps interception on throughout.
    page.route("**/never-asked-for", lambda route: route.abort())
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    page.on("request", lambda r: r.url.startswith(tuple(allowed)) or faults.append(r.url))

    def visit(fleet, token=None, path="/"):
        allowed.append(fleet.url)
        page.goto(fleet.url + path + (f"#token={token}" if token else ""))
        return page

    yield visit
    context.close()
    assert not faults
