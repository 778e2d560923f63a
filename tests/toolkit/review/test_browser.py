"""Both pages in a real browser."""

import csv
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect
from support.validate import NASTY_IDS

from hpe_convert import cube2pose, relabel
from hpe_convert.metrics import geodesic_deg
from hpe_convert.report import write_report
from hpe_convert.store.corrections import load_corrections

NASTY_HEADS = {f"{name}#0" for name in NASTY_IDS}
expect.set_options(timeout=30_000)


@contextmanager
def editor(page, store, file):
    """The editor, open in the page. It ends with a kill, which leaves the server no time to save anything."""
    command = [
        sys.executable,
        "-m",
        "hpe_convert",
        "review",
        store.path,
        "--corrections",
        file,
        "--no-browser",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            page.goto(url)
            settle(page)
            yield server
        finally:
            server.kill()


def settle(page):
    expect(page.locator("#status")).to_have_text("All saved")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    settle(page)


def drag(page, dx, dy):
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(600 + dx, 400 + dy, steps=3)
    page.mouse.up()
    settle(page)


def check_text_and_layout(page):
    assert page.evaluate("window.broken") is None
    assert page.locator("img[src=x], b:text-is('bold')").count() == 0
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.problems == []


def test_the_report(page, nasty, tmp_path):
    url = write_report(nasty, tmp_path / "report.html").as_uri()
    page.goto(url)
    assert page.fetched == [url]
    assert set(page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")) == {True}
    assert set(page.locator("#worst code").all_inner_texts()[:4]) == NASTY_HEADS
    check_text_and_layout(page)


def test_a_correction_survives_a_kill_and_reaches_a_new_store(page, nasty, rendered, tmp_path):
    file, before = tmp_path / "fixes.csv", {path: path.read_bytes() for path in nasty.path.iterdir()}
    with editor(page, nasty, file):
        ids = page.locator("#list span:first-child").all_inner_texts()[:4]
        assert set(ids) == NASTY_HEADS
        page.click("#suggest")
        press(page, "Enter", "x", "Enter")
        for name, value in (("pitch", "-5"), ("roll", "8"), ("yaw", "120")):
            page.fill(f"#{name}", value)
            press(page, "Enter")

    with editor(page, nasty, file):
        expect(page.locator("#rank")).to_have_text("5 of 20")
        badges = page.locator("#list .badge").all_inner_texts()[:4]
        assert badges == ["corrected", "rejected", "accepted", "corrected"]
        check_text_and_layout(page)
    assert all(url.startswith("http://127.0.0.1:") for url in page.fetched)
    assert before == {path: path.read_bytes() for path in nasty.path.iterdir()}

    store = relabel(nasty.path, tmp_path / "new", corrections=file)
    rows = {name: row for row, name in enumerate(store.heads["id"])}
    truth = rendered.heads["rotation"][list(nasty.heads["id"]).index(ids[0])]
    assert geodesic_deg(store.heads["rotation"][rows[ids[0]]], truth) < 6
    assert ids[1] not in rows
    np.testing.assert_allclose(store.heads["euler_deg"][rows[ids[3]]], (120, -5, 8), atol=1e-3)
    written = {row[0] for row in csv.reader(file.read_text("utf-8").splitlines())}
    assert written == {"id"} | {name.replace("=1", "'=1") for name in NASTY_HEADS}


def test_drags_and_keys_go_the_way_they_point(page, nasty, tmp_path):
    file = tmp_path / "fixes.csv"

    def saved():
        (decision,) = load_corrections(file).decisions.values()
        return np.array(decision.values)

    with editor(page, nasty, file) as server:
        own = cube2pose(nasty.heads["cube"][list(nasty.heads["id"]).index(page.inner_text("#id"))])
        for name in ("pitch", "roll", "yaw"):
            page.fill(f"#{name}", "0")
            press(page, "Enter")
        page.click("#view")
        # Positive yaw turns the nose to the left, positive pitch looks up, and positive roll is clockwise.
        for key, angles in (("Shift+ArrowLeft", (5, 0, 0)), ("ArrowUp", (0, 1, 0)), ("e", (0, 0, 1))):
            press(page, key)
            np.testing.assert_allclose(saved()[:3], angles, atol=1e-3)
            press(page, "z")
        drag(page, 80, 0)
        assert saved()[0] < -15
        assert np.isnan(saved()[3:]).all()
        page.keyboard.down("Shift")
        drag(page, 40, -40)
        page.keyboard.up("Shift")
        assert np.sign(saved()[3:5] - own.nose_xy).tolist() == [1, -1]
        press(page, "+", "+")
        assert saved()[5] == pytest.approx(own.edge_px * 1.01**2, abs=0.01)
        press(page, "r")
        assert load_corrections(file).decisions == {}
        assert page.problems == []

        server.kill()
        server.wait()
        page.keyboard.press("e")
        expect(page.locator("#status")).to_contain_text("Not saved")
