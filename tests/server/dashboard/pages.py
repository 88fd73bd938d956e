"""What the browser tests share."""

import pytest

from harness.fleet import until

expect = pytest.importorskip("playwright.sync_api").expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def confirm(page, effect):
    expect(page.locator("#effect")).to_contain_text(effect)
    button(page, "Confirm").click()


def hold(page, pattern):
    """The requests that match, which wait until the test lets each go on."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def arrived(page, held, count=1):
    def come():
        page.wait_for_timeout(20)  # Playwright runs its handlers only within a call
        return held[count - 1 :]

    return until(come, 60, every=0)[0]


def polls(page):
    """Wait until the page has drawn a state that it asked for after now."""
    for _ in range(3):  # it asks again only after it has drawn
        with page.expect_response("**/dashboard"):
            pass
