"""The tab in a real headless Chromium."""

import contextlib
import functools
import http.server
import json
import os
import shutil
import threading
import urllib.error
import urllib.parse
import urllib.request

from commands import BIN, started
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
        option = self(".chooser option", job).first
        self.frame.get_by_label("Job").select_option(label=option.text_content())

    def find(self, words):
        self.enter("Search nodes", words)

    def click_plot(self, share):
        """That far along the inspector's plot."""
        over = self("aside .detail .u-over")
        size = over.bounding_box()
        place = {"x": 2 + (size["width"] - 4) * share, "y": size["height"] / 2}
        over.hover(position=place)
        over.click(position=place)

    def picture(self, name):
        if folder := os.environ.get("TFNDBG_TEST_SCREENSHOTS"):
            self.page.wait_for_timeout(500)
            self.page.screenshot(path=f"{folder}/{name}.png")


@contextlib.contextmanager
def opened(browser, address, size=(1440, 860), **options):
    """The tab must raise no error, and ask no other host."""
    viewport = dict(zip(("width", "height"), size, strict=True))
    with browser.new_context(viewport=viewport, **options) as context:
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
def served(folder):
    """Runs `tfndbg ui`. Yields the page's address, and the process."""
    with started(BIN / "tfndbg", "ui", folder, "--port", 0, "--debugger-port", 0) as server:
        yield server.stdout.readline().split()[-1], server


def ask(board, route, body=None, headers=(), **query):
    url = f"{board.partition('#')[0]}data/plugin/tfndbg/{route}?{urllib.parse.urlencode(query)}"
    request = urllib.request.Request(url, body and json.dumps(body).encode(), dict(headers))
    try:
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)["error"]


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
