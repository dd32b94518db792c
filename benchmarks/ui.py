"""The TensorBoard tab on 10,000 nodes and a million records: the first view, and some clicks."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Frame, sync_playwright

_SCRIPT = """
import sys, tensorflow as tf, tfnative_dbg as dbg

@tf.function
def step(x):
    for block in range(100):
        with tf.name_scope(f"block{block}"):
            for _ in range(50):
                x = tf.sin(tf.cumsum(x))
    return tf.math.log(x) * 0

with dbg.watch("full", out=sys.argv[1], max_mb=1000) as run:
    for value in [*[1e-9] * 50, 0.0]:
        step(tf.fill([1], value))
print(len(run.placements()), "nodes,", len(run.calls()) + len(run.health()), "records")
"""
# Runs in the page. Times from the click until one frame after the result appears.
_CLICK = """async ([target, text, result, wanted]) => {
  const find = (selector, text) =>
    [...document.querySelectorAll(selector)].find((each) => each.textContent.includes(text));
  const frame = () => new Promise(requestAnimationFrame);
  const element = find(target, text), start = performance.now();
  element.click();
  do await frame(); while (!find(result, wanted));
  await frame();
  return performance.now() - start;
}"""
_CLICKS = {
    "a scope": (".row[aria-expanded=false]", "block", ".row", "Cumsum"),
    "a node, to its history": (".row:has(input)", "Cumsum", ".summary", "51 calls"),
    "a node's inputs": (".more.inputs", "+", ".node.input .pill", ""),
    "a line": (".source-line", "math.log", ".source-line.current", "math.log"),
    "the timeline": ("[role=tab]", "Timeline", ".span", ""),
    "the placement": ("[role=tab]", "Placement", "td", "CPU"),
}


def _first_view(page_started: float, frame: Frame) -> str:
    frame.wait_for_function("document.querySelector('.node .pill')")
    inside = frame.evaluate("performance.now()") / 1e3
    return f"{time.perf_counter() - page_started:.2f} s, of which the tab {inside:.2f} s"


def _visit(folder: Path) -> dict[str, float]:
    command = [Path(sys.executable).with_name("tfndbg"), "ui", folder, "--port=0"]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, cwd=folder, **quiet) as server, sync_playwright() as playwright:
        try:
            address = server.stdout.readline().split()[-1]
            flags = ["--disable-background-networking"]
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=flags
            )
            page, start = browser.new_page(), time.perf_counter()
            page.goto(address)
            frame = page.wait_for_selector("iframe").content_frame()
            print("first view:", _first_view(start, frame))
            times = {}
            for name, click in _CLICKS.items():
                page.wait_for_timeout(500)
                times[name] = frame.evaluate(_CLICK, list(click))
            return times
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        script, out = Path(scratch, "record.py"), Path(scratch, "out")
        script.write_text(_SCRIPT)
        subprocess.run([sys.executable, script, out], check=True, stderr=subprocess.DEVNULL)
        visits = [_visit(out) for _ in range(3)]
    for name in _CLICKS:
        print(f"a click on {name}: {statistics.median(each[name] for each in visits):.0f} ms")
