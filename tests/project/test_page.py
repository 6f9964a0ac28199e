"""The report's page, in a real browser."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from ..cli.conftest import cli as cli
from ..cli.conftest import folder as folder
from ..cli.test_report import HOSTILE
from ..cli.test_report import awkward as awkward


def test_the_page_in_a_browser(awkward, cli):
    cli("report a.job --html out.html --by agent --with-state --require coverage>=1")
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        # Without either on PATH, this is the one from `playwright install chromium`.
        browser = playwright.chromium.launch(
            executable_path=browser_path, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := Path("out.html").resolve().as_uri())
        for width in 1280, 360:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
            bars = page.locator("section table").first.locator("rect.track")
            assert (bars.count(), bars.last.bounding_box()["width"] > 200) == (32, True)
        assert not page.locator("dd").first.is_visible()
        page.locator("summary").first.click()
        assert page.locator("dd").first.is_visible()
        text = page.inner_text("main")
        assert (requests, page.locator("img, script").count()) == ([url], 0)
    assert all(part in text for part in (HOSTILE, "类别30", "Every rule passes", "emulator"))
