"""Headless Chromium, with a watch on all that a page logs and asks for."""

import math
import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

# Text that would run, load something or break out, if a page took it for markup or for a template.
HOSTILE = '</script><img src=x onerror="window.pwned=1"><!-- \'" &amp; $data ${1} \\u003c'
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_PATIENCE_MS = 60_000  # only ends a test that hangs


@contextmanager
def chromium():
    """Skips the test without Chromium and Playwright, unless BARNOWL_NEEDS_BROWSER is set."""
    absent = pytest.fail if os.environ.get("BARNOWL_NEEDS_BROWSER") else pytest.skip
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        absent("Playwright is not installed")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or absent("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@contextmanager
def clean_page(browser, url, *, width=1280, expected_errors=0, **settings):
    """The page at the URL. In the end it must have logged no error, run no text, and stayed at its own place."""
    errors, requests = [], []
    with browser.new_context(viewport={"width": width, "height": 800}, **settings) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page
        assert not any(frame.evaluate("window.pwned") for frame in page.frames)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len(errors) == expected_errors, errors
    home = url.partition("?")[0].rpartition("/")[0] + "/"
    assert not [
        each for each in requests if urlsplit(each).scheme not in ("data", "blob") and not each.startswith(home)
    ]


def compass_azimuths_deg(page, kind=":not(.twin)"):
    """By source id, from where the markers are on the screen: up is 0° and left is 90°."""
    offsets = page.evaluate(
        """(kind) => {
            const middle = (node) => {
                const box = node.getBoundingClientRect();
                return [box.x + box.width / 2, box.y + box.height / 2];
            };
            const [x, y] = middle(document.querySelector("#compass .well"));
            return [...document.querySelectorAll(`#compass .marker${kind}`)].map((marker) => {
                const at = middle(marker.querySelector("circle"));
                return [marker.textContent, x - at[0], y - at[1]];
            });
        }""",
        kind,
    )
    return {int(number): math.degrees(math.atan2(left, up)) for number, left, up in offsets}


def timeline_extent(page, source_id):
    """Of a source's line on the screen: its first and last time as shares of the axis, and its range of azimuths."""
    left, right, top, bottom = page.evaluate(
        """(id) => {
            const well = document.querySelector("#timeline .well").getBBox();
            const box = document.querySelector(`#timeline [data-id="${id}"] .run:not(.twin)`).getBBox();
            const [x, y] = [box.x - well.x, box.y - well.y];
            return [x / well.width, (x + box.width) / well.width, y / well.height, (y + box.height) / well.height];
        }""",
        source_id,
    )
    return (left, right), (180 - 360 * bottom, 180 - 360 * top)


def until(page, condition):
    """Wait for a JavaScript expression. Playwright's own way needs `eval`, which the pages' policy forbids."""
    for _ in range(_PATIENCE_MS // 20):
        if page.evaluate(condition):
            return
        page.wait_for_timeout(20)
    pytest.fail(f"Never true: {condition}")
