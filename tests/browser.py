"""The tab in a real headless Chromium."""

import contextlib
import functools
import http.server
import os
import shutil
import threading

from playwright.sync_api import expect, sync_playwright

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "install Chromium, as scripts/test does where there is apt-get"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


class Tab:
    def __init__(self, page):
        self.page, self.frame = page, page.frame_locator("iframe").first

    def __call__(self, selector, text=None):
        return self.frame.locator(selector, has_text=text)

    def button(self, name):
        return self.frame.get_by_role("button", name=name, exact=True)

    def enter(self, label, text):
        field = self.frame.get_by_label(label, exact=True)
        field.fill(text)
        field.press("Enter")

    def show(self, pane):
        self.frame.get_by_role("tab", name=pane).click()

    def choose(self, job):
        option = self("header option", job).first
        self.frame.get_by_label("Job").select_option(label=option.text_content())

    def picture(self, name):
        if folder := os.environ.get("TFNDBG_TEST_SCREENSHOTS"):
            self.page.wait_for_timeout(500)
            self.page.screenshot(path=f"{folder}/{name}.png")


@contextlib.contextmanager
def opened(browser, address, **options):
    """The tab must raise no error, and ask no other host."""
    with browser.new_context(viewport={"width": 1440, "height": 860}, **options) as context:
        page, errors, asked = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        try:
            yield Tab(page)
        finally:
            Tab(page).picture("last")
        assert not [stack for stack in errors if "tfndbg" in stack]
        assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:")) for url in asked)


@contextlib.contextmanager
def framed_by_another_origin(browser, address, folder):
    """As in a notebook."""
    folder.mkdir()
    (folder / "index.html").write_text(f'<iframe src="{address}" width=1200 height=700></iframe>')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site,
        browser.new_page() as page,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            page.goto(f"http://127.0.0.1:{site.server_port}/")
            yield page.frame_locator("iframe").frame_locator("iframe").first
        finally:
            site.shutdown()
