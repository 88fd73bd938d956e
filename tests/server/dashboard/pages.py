"""What the browser tests share."""

import pytest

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
    while len(held) < count:
        page.wait_for_timeout(20)
    return held[count - 1]


def polls(page):
    """Wait until the page has drawn a state that it asked for after now."""
    for _ in range(3):  # it asks again only after it has drawn
        with page.expect_response("**/dashboard"):
            pass
