"""The editor on 120,000 generated heads, in Chromium: its first screen, a filter, the next head and a decision."""

import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import validate
from harness import CLI, print_table
from playwright.sync_api import sync_playwright

from hpe_convert.synth.faces import random_faces
from hpe_datasets.io.images import encode_image

STARTS, REPEATS = 3, 20
# From the event to the frame after the page's work. The status says when that is done.
TIMED = """async ([selector, value]) => {
  const status = document.getElementById("status"), control = document.querySelector(selector);
  const start = performance.now();
  if (value === null) control.click();
  else Object.assign(control, { value }).dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => {
    const observer = new MutationObserver(() => status.textContent === "All saved" && done(observer.disconnect()));
    observer.observe(status, { childList: true });
  });
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""
THUMBNAILS_SHOWN = "() => document.images.length && [...document.images].every((image) => image.complete)"


def write_store(path):
    validate.write_store(path, validate.HEADS, [encode_image(face.pixels) for face in random_faces(24)], True)


def start(page, store):
    """The server, and the milliseconds from the command to its address, the grid, and all thumbnails."""
    times = [time.perf_counter()]
    server = subprocess.Popen([CLI, "review", store, "--no-browser"], stdout=subprocess.PIPE, text=True)
    url = server.stdout.readline()
    times.append(time.perf_counter())
    page.goto(url, wait_until="commit")
    for condition in ("() => document.body.dataset.view", THUMBNAILS_SHOWN):
        page.wait_for_function(condition)
        times.append(time.perf_counter())
    return server, 1000 * (np.array(times[1:]) - times[0])


def median_ms(page, selector, values):
    times = []
    for value in values:
        page.wait_for_function(THUMBNAILS_SHOWN)
        page.wait_for_timeout(100)
        times.append(page.evaluate(TIMED, [selector, value]))
    return statistics.median(times)


def steps(page):
    yield "Filter by yaw", median_ms(page, "[name=yaw]", map(str, range(-80, 80, 160 // REPEATS)))
    median_ms(page, "[name=yaw]", [""])
    yield "Filter by id", median_ms(page, "[name=id]", [*map(str, range(REPEATS)), ""])
    yield "Sort", median_ms(page, "#sort", ["yaw", "pitch", "size", "group", ""] * (REPEATS // 5))
    median_ms(page, "#begin", [None])
    yield "Next head", median_ms(page, "#next", [None] * REPEATS)
    yield "Accept, and the next head", median_ms(page, "#accept", [None] * REPEATS)


def main(store):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        starts = []
        for number in range(STARTS):
            page.goto("about:blank")
            server, times_ms = start(page, store)
            starts.append(times_ms)
            with server:
                try:
                    begun = time.perf_counter()
                    page.wait_for_selector("#checking", state="hidden", timeout=600_000)
                    checking_ms = 1000 * (time.perf_counter() - begun)
                    rows = list(steps(page)) if number == STARTS - 1 else []
                finally:
                    server.terminate()
    names = ("Command to its address", "Command to the first screen", "Command to all its thumbnails")
    first = zip(names, np.min(starts, axis=0).tolist(), strict=True)
    print_table(["", "Milliseconds"], [*first, ("Then, until the worst are first", checking_ms), *rows])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_store(Path(scratch, "store"))
        main(Path(scratch, "store"))
