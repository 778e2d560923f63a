"""The editor in a real browser, judged by the store that its corrections file leads to."""

import csv
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from support import require
from support.editor import Driver, head_of, serving
from support.models import require_face_models
from support.patches import write_people
from support.validate import NASTY_IDS, heads_of, random_heads, standard, write_store

from hpe_convert import open_store, relabel
from hpe_convert.jobs.thermal import thermal
from hpe_convert.jobs.validate import validate
from hpe_convert.metrics import geodesic_deg
from hpe_convert.synth.thermal import write_thermal_set

NASTY_HEADS = {f"{name}#0" for name in NASTY_IDS}
MIDDLE = (450, 400)  # Of the stage.


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests: a new window costs more than most of them."""
    tab = browser.new_page()
    tab.on("console", lambda message: tab.problems.append(message.text))
    tab.on("pageerror", lambda error: tab.problems.append(str(error)))
    tab.on("request", lambda request: tab.fetched.append(request.url))
    tab.on("dialog", lambda dialog: dialog.accept())
    return tab


@pytest.fixture
def page(tab):
    tab.problems, tab.fetched = [], []
    tab.set_viewport_size({"width": 1000, "height": 700})
    yield tab
    tab.goto("about:blank")
    tab.unroute_all()


@pytest.fixture
def edit(page, tmp_path):
    """Opens a store in the page. Unless it is `watching`, the page never hears of changes to the file."""
    with ExitStack() as servers:

        def edit(store, query="", *, watching=True):
            driver = Driver(page, store, tmp_path / "fixes.csv")
            if not watching:
                page.route("**/state", lambda route: route.fulfill(status=503, body=""))
            driver.visit(servers.enter_context(serving(store, driver.file)) + query)
            return driver

        yield edit
        assert [text for text in page.problems if not text.startswith("Failed to load resource")] == []


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Sixty heads named 59 down to 0, of two sources, with a model's doubts. The first six are one track."""
    heads = random_heads(60)

    def more(columns):
        columns["heads/expected_error_deg"] = (np.arange(60) * 7 % 60).astype(np.float32)
        columns["heads/source"] = np.array(["a", "b"] * 30, object)
        columns["heads/track"] = np.array(["t0", "t0"] * 3 + [""] * 54, object)
        columns["images/time_s"] = np.arange(60.0)[::-1]

    ids = [str(number) for number in range(59, -1, -1)]
    return write_store(
        tmp_path_factory.mktemp("numbered") / "store", replace(heads, extra={}), ids, edit=more
    )


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Pictures of 192 by 96 pixels with two heads each. p0#1 is ignored."""
    folder = tmp_path_factory.mktemp("pairs")
    table = write_people(folder / "source", np.random.default_rng(0), pictures=2)[0]
    (folder / "fixes.csv").write_text("id,decision,ignore,comment\np0#1,correct,yes,a poster\n")
    plain = relabel(table, folder / "plain", convention="300w-lp", workers=1)
    return relabel(plain, folder / "store", corrections=folder / "fixes.csv", workers=1)


def test_decisions_survive_a_kill_and_text_stays_text(page, nasty, rendered, tmp_path):
    editor = Driver(page, nasty, tmp_path / "fixes.csv")
    before = {path: path.read_bytes() for path in nasty.path.iterdir()}
    command = [sys.executable, "-m", "hpe_convert", "review", nasty.path, "--corrections", editor.file]
    with subprocess.Popen([*command, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            editor.visit(server.stdout.readline().strip())
            ids = editor.listed()[:4]
            assert set(ids) == NASTY_HEADS
            editor.press("u")
            assert "degrees from what the" in editor.text("why")
            assert "The store's landmarks" in editor.text("legend")
            editor.enter(comment=NASTY_IDS[0])
            editor.press("f", "Enter", "x", "Enter", "g", "u")
            assert editor.text("id") == ids[3]
            for key, width in (("g", 820), ("u", 820), ("g", 360), ("u", 360)):
                page.set_viewport_size({"width": width, "height": 800})
                editor.press(key)
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate("window.broken") is None
            assert page.locator("img[src=x], b").count() == 0
            assert page.problems == []
        finally:
            server.kill()
    editor.press("e", status="Not saved")
    assert all(url.startswith("http://127.0.0.1:") for url in page.fetched)
    assert before == {path: path.read_bytes() for path in nasty.path.iterdir()}

    store, truth = editor.result(), rendered.heads.rotation[list(nasty.heads.id).index(ids[0])]
    assert geodesic_deg(head_of(store, ids[0]).rotation, truth) < 6
    assert head_of(store, ids[0]).note.endswith(NASTY_IDS[0])
    assert ids[1] not in store.heads.id
    written = {row[0] for row in csv.reader(editor.file.read_text("utf-8-sig").splitlines())}
    assert written == {"id"} | {name.replace("=1", "'=1") for name in ids[:3]}


def test_drags_and_keys_go_the_way_they_point(edit, page, rendered):
    editor, own = edit(rendered, "?head=0"), rendered.heads.at(0).pose
    editor.enter(yaw=0, pitch=0, roll=0)

    def saved():
        return np.array(editor.decisions()["image00000#0"].values)

    # Positive yaw turns the nose to the left, positive pitch looks up, and positive roll is clockwise.
    for key, angles in (("Shift+ArrowLeft", (5, 0, 0)), ("ArrowUp", (0, 1, 0)), ("e", (0, 0, 1))):
        editor.press(key)
        np.testing.assert_allclose(saved()[:3], angles, atol=1e-3)
        editor.press("z")
    editor.drag(MIDDLE, (550, 400))
    assert saved()[0] < -15
    assert np.isnan(saved()[3:]).all()
    editor.click("[value=move]")
    editor.press("v", "+", "+")
    editor.drag(*editor.on_screen([(80, 80), (90, 75)]))
    pose = editor.result().heads.at(0).pose
    np.testing.assert_allclose(pose.nose_xy - own.nose_xy, (10, -5), atol=0.3)
    assert pose.edge_px == pytest.approx(own.edge_px * 1.01**2, abs=0.01)


def test_typed_angles_are_saved_as_typed(edit, page, tmp_path):
    angles = np.array([[170.0, -100, 0], [20, 10, 5]])
    heads = replace(random_heads(2), rotation=standard(angles), euler_deg=angles, extra={})
    editor = edit(write_store(tmp_path / "store", heads), "?head=0")
    assert [page.input_value(name) for name in ("#yaw", "#pitch", "#roll")] == ["170", "-100", "0"]
    editor.enter(yaw=10, pitch=80, roll=0)
    editor.press("n")
    page.fill("#yaw", "")
    editor.press("Enter")
    assert list(editor.kinds()) == ["h0000#0"]
    page.fill("#yaw", "-45")
    assert editor.text("status") == "Not saved yet"
    page.keyboard.down("Shift")
    editor.drag(MIDDLE, (500, 400))
    page.keyboard.up("Shift")
    store = editor.result()
    np.testing.assert_allclose(store.heads.euler_deg, [(10, 80, 0), (-45, 10, 5)], atol=1e-3)
    assert store.heads.pose.nose_xy[1, 0] > heads.nose_xy[1, 0] + 5


def test_a_write_based_on_stale_data_is_refused(edit, page, numbered):
    editor = edit(numbered, "?head=0", watching=False)
    editor.enter(yaw=11)
    editor.file.write_text(editor.file.read_text().replace("correct,11.0", "correct,33"))
    editor.press("Enter", status="Not saved")
    assert "changed elsewhere" in editor.text("notice")
    assert (editor.text("id"), page.input_value("#yaw")) == ("59#0", "33")
    editor.press("z", status="Not saved")
    editor.press("Enter")
    assert editor.result().heads.euler_deg[0, 0] == pytest.approx(33)


def test_a_second_tab_follows_the_first_and_cannot_undo_it(edit, page, browser, numbered):
    editor = edit(numbered, "?sort=store&head=0")
    with browser.new_page() as other:
        second = Driver(other, numbered, editor.file)
        second.visit(page.url.removesuffix("&head=0"))
        editor.press("x")
        expect(other.locator("#grid li").first).to_contain_text("rejected")
        second.press("z")
    assert "59#0" not in editor.result().heads.id
    editor.press("z")
    assert len(editor.result()) == 60


def test_a_file_edited_in_libreoffice(edit, page, nasty, tmp_path):
    require(shutil.which("soffice"), "LibreOffice is not installed")
    editor = edit(nasty, "?sort=store&head=0")
    editor.enter(yaw=12.5, comment="=2+2")
    editor.press("v", "5")
    point_xy = nasty.heads.landmarks[0, 8]
    editor.drag(*editor.on_screen([point_xy, point_xy + 6]))
    editor.press("n", "x", "i", "n", "Enter", "p", "p", "p", "p")
    before = editor.decisions()

    def convert(source, kind, *options):
        profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
        command = ["soffice", profile, *options, "--convert-to", kind, "--outdir", tmp_path, source]
        subprocess.run(command, check=True, capture_output=True, timeout=240)

    convert(editor.file, "fods", "--infilter=CSV:44,34,76")  # As its import dialog does.
    sheet = tmp_path / "fixes.fods"
    sheet.write_text(sheet.read_text().replace('office:value="12.5"', 'office:value="-40"'))
    convert(sheet, "csv:Text - txt - csv (StarCalc):59,34,76")  # With semicolons.
    expect(page.locator("#yaw")).to_have_value("-40")
    editor.press("Enter")
    first = nasty.heads.id[0]
    wanted = before | {first: before[first]._replace(values=(-40.0, *before[first].values[1:]))}
    assert repr(editor.decisions()) == repr(wanted)
    head = editor.result().heads.at(0)
    assert (head.euler_deg[0], head.note) == (pytest.approx(-40), "corrected in review: =2+2")
    np.testing.assert_allclose(head.landmarks[8], point_xy + 6, atol=0.3)


def test_the_search_box_opens_just_the_id_and_only_on_enter(edit, page, numbered):
    editor = edit(numbered)
    editor.enter(find="2#0")
    assert editor.text("id") == "2#0"
    page.fill("#find", "")
    editor.click("#reject")
    assert set(numbered.heads.id) - set(editor.result().heads.id) == {"2#0"}
    editor.enter(find="9#")
    assert sorted(editor.listed()) == ["19#0", "29#0", "39#0", "49#0", "59#0", "9#0"]


def test_nothing_is_decided_by_accident(edit, page, nasty):
    editor = edit(nasty, "?sort=store&head=3")
    ids, place = nasty.heads.id, page.locator("#accept").bounding_box()
    page.dblclick("#accept")
    editor.settle()
    assert page.locator("#accept").bounding_box() == place  # Though only the last head was flagged.
    page.keyboard.down("x")
    editor.settle()
    page.keyboard.down("x")  # Held, so it repeats.
    page.keyboard.up("x")
    # The second comes before the next head can be on the screen.
    keydown = "document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    page.evaluate(f"for (const key of ['Enter', 'x']) {keydown}")
    editor.settle()
    editor.press("p", "p", "e")
    assert "rejected" in editor.text("notice")
    page.mouse.move(*MIDDLE)
    page.mouse.wheel(0, 100)
    editor.drag(MIDDLE, (500, 400))
    editor.press("n", "n")
    editor.drag(MIDDLE, (452, 401))
    page.mouse.wheel(0, -100)
    editor.press("n")
    assert editor.kinds() == {ids[3]: "accept", ids[4]: "reject", ids[5]: "accept"}
    assert len(editor.result()) == 19


def test_a_comment_is_shown_and_outlives_a_reset(edit, page, numbered, tmp_path):
    (tmp_path / "fixes.csv").write_text("id,decision,comment\n59,reject,a statue\n")
    editor = edit(numbered, "?head=0")
    assert page.input_value("#comment") == "a statue"
    editor.press("r")
    assert len(editor.result()) == 60
    editor.press("e")
    assert editor.result().heads.note[0] == "corrected in review: a statue"


def test_next_undecided_and_the_last_head(edit, numbered, tmp_path):
    (tmp_path / "fixes.csv").write_text("id,decision\n59,accept\n39,accept\n29,accept\n")
    editor = edit(numbered, "?group=person0&sort=store")
    for name in ("49#0", "19#0", "9#0"):
        editor.press("u")
        assert editor.text("id") == name
    editor.press("Enter")
    assert "last head of the list. 56 in the store are still undecided" in editor.text("notice")
    editor.press("u")
    assert editor.text("id") == "49#0"


def test_filters_live_in_the_address_and_a_selection_is_decided_at_once(edit, page, numbered):
    editor, heads = edit(numbered), numbered.heads
    assert editor.listed() == list(heads.id[np.argsort(-heads.expected_error_deg)][:48])
    editor.press("n")
    assert len(editor.listed()) == 12
    page.select_option("#sort", "yaw")
    page.select_option("[name=source]", "b")
    page.get_by_label("Least yaw").fill("0")
    editor.settle()
    page.reload()
    editor.settle()
    yaw = heads.euler_deg[:, 0]
    wanted = [heads.id[row] for row in np.argsort(yaw) if yaw[row] >= 0 and row % 2]
    assert editor.listed() == wanted

    page.click("#grid li:nth-child(2) input")
    page.click("#grid li:nth-child(4) .open", modifiers=["Shift"])
    editor.click("#reject-selected")
    page.select_option("[name=decision]", "undecided")
    editor.settle()
    editor.click("#select-page")
    editor.click("#accept-selected")
    assert editor.kinds() == dict.fromkeys(wanted, "accept") | dict.fromkeys(wanted[1:4], "reject")
    editor.press("z")
    assert editor.kinds() == dict.fromkeys(wanted[1:4], "reject")
    assert set(heads.id) - set(editor.result().heads.id) == set(wanted[1:4])


def test_the_chart_lists_the_heads_that_look_that_way(edit, page, tmp_path):
    # From behind, a negative pitch looks up.
    angles = np.array([[50.0, 50, 0], [-50, 50, 0], [50, -50, 0], [150, -50, 0], [150, 50, 0]])
    heads = replace(random_heads(5), rotation=standard(angles), euler_deg=angles, extra={})
    editor = edit(write_store(tmp_path / "store", heads))
    box = page.locator("#coverage").bounding_box()
    editor.drag((box["x"] + 1, box["y"] + 1), (box["x"] + box["width"] / 2, box["y"] + box["height"] / 3))
    assert editor.listed() == ["h0000#0", "h0003#0"]
    assert "No head is facing the camera" in editor.text("scarce")


def test_a_track_is_stepped_through_in_time(edit, numbered):
    editor = edit(numbered, "?head=4")
    assert editor.text("track-place") == "Track: 1 of 3, 55 s"
    editor.press(".", ".", ".", ",", "i")
    assert np.flatnonzero(editor.result().heads.ignore).tolist() == [2]
    editor.page.click("#track-place")
    expect(editor.page.locator("#grid .id")).to_have_text([f"{number}#0" for number in range(54, 60)])


def test_the_other_heads_of_a_picture_are_ignored_and_made_usable(edit, page, pairs):
    editor = edit(pairs, "?head=0")
    assert "#1, ignored: ignored in review: a poster" in editor.text("others")
    editor.press("i", "v")
    page.mouse.click(*editor.on_screen((144, 48)))
    editor.settle()
    assert editor.text("id") == "p0#1"
    editor.click("#ignore")
    assert editor.result().heads.ignore.tolist() == [True, False, False, False]


def test_an_added_head_reaches_the_store_that_the_page_writes(edit, page, pairs, tmp_path, monkeypatch):
    monkeypatch.setenv("HPE_CONVERT_CACHE", str(tmp_path / "no-models"))
    editor = edit(open_store(shutil.copytree(pairs.path, tmp_path / "store")), "?head=2")
    editor.press("v")
    for box in ((80, 10, 110, 40), (10, 60, 40, 90), (150, 60, 180, 90)):
        editor.click("[value=add]")
        editor.drag(*editor.on_screen(np.reshape(box, (2, 2))))
        assert "frontal pose" in editor.text("notice")
        editor.press(*{80: ["Enter"], 10: ["x"], 150: []}[box[0]])
    editor.click("#apply")
    assert "1 added head will be marked as ignored" in editor.text("apply-summary")
    editor.click("#apply-now")
    expect(page.locator("#apply-result")).to_have_text(f"Wrote {tmp_path / 'store-reviewed'}")
    store = open_store(tmp_path / "store-reviewed")
    added = store.heads.at([4, 5])
    assert (len(store), added.image.tolist(), set(added.group)) == (6, [1, 1], {"person1"})
    order = np.argsort(added.ignore)
    np.testing.assert_allclose(added.box_xyxy[order], [(80, 10, 110, 40), (150, 60, 180, 90)], atol=0.5)
    assert added.ignore[order].tolist() == [False, True]
    assert validate(store).ok


def test_the_models_pose_a_drawn_head(edit, rendered, tmp_path):
    require_face_models()
    row = int(np.abs(np.abs(rendered.heads.euler_deg[:, 0]) - 25).argmin())
    other = replace(
        heads_of(rendered, [row]), nose_xy=np.array([[8.0, 8]]), edge_px=np.array([9.0]), extra={}
    )
    editor = edit(write_store(tmp_path / "store", other, images=[rendered.image_bytes(row)]), "?head=0")
    editor.press("v", "6")
    editor.drag(*editor.on_screen(rendered.heads.box_xyxy[row].reshape(2, 2).clip(1, 158)))
    editor.press("Enter")
    head = editor.result().heads.at(1)
    assert not head.ignore and geodesic_deg(head.rotation, rendered.heads.rotation[row]) < 15


def test_wrong_points_are_told_from_a_wrong_label_and_dragged_back(edit, page, rendered, tmp_path):
    row = int(np.abs(rendered.heads.euler_deg[:, 0]).argmin())
    heads, truth = heads_of(rendered, [row]), rendered.heads.landmarks[row]
    points, strays = np.full((1, 68, 2), np.nan), {30: (25, -45), 48: (-30, 25)}
    kept = [17, 21, 22, 26, 30, 36, 39, 42, 45, 48, 54, 57]
    points[0, kept] = truth[kept]
    points[0, list(strays)] += np.array(list(strays.values())) * heads.edge_px[0] / 100
    heads = replace(heads, extra={"landmarks": points})
    editor = edit(write_store(tmp_path / "store", heads, images=[rendered.image_bytes(row)]), "?head=0")
    assert "not the label, look wrong" in editor.text("witness")
    editor.press("f", "v", "5")
    assert editor.kinds() == {}
    for number in strays:
        editor.drag(*editor.on_screen([points[0, number], truth[number]]))
    assert "agree with the label" in editor.text("witness")
    head = editor.result().heads.at(0)
    np.testing.assert_allclose(head.landmarks[kept], truth[kept], atol=0.3)
    np.testing.assert_allclose(head.cube, rendered.heads.cube[row], atol=1e-3)


def test_a_rear_head_has_no_face_drawn_on_it(edit, page, tmp_path):
    angles = np.array([[10.0, 5, 0], [170, 5, 0]])
    heads = replace(random_heads(2, spread=0.1), rotation=standard(angles), euler_deg=angles)
    editor, shares = edit(write_store(tmp_path / "store", heads), "?sort=store&head=0"), []
    for _ in angles:
        blue, green, red = np.moveaxis(stage_of(page) > 200, -1, 0)
        shares.append([(red & ~green).sum(), (green & ~red & ~blue).sum(), (red & green & blue).sum()])
        editor.press("n")
    (red, green, white), (rear_red, rear_green, rear_white) = shares
    assert red > 2 * green and rear_green > 2 * rear_red and white > 4 * rear_white


def stage_of(page):
    return cv2.imdecode(np.frombuffer(page.locator("#view").screenshot(), np.uint8), cv2.IMREAD_COLOR)


def test_a_canthus_is_dragged_on_a_deep_frame(edit, page, tmp_path):
    for path in write_thermal_set(tmp_path / "source", 1, max_yaw_deg=10).glob("*.png"):
        cv2.imwrite(path, cv2.imread(path, cv2.IMREAD_GRAYSCALE).astype(np.uint16) * 5 + 29_000)
    store = thermal(tmp_path / "source", tmp_path / "store", workers=1)
    editor, old = edit(store, "?head=0"), store.thermal.at(0)
    assert "inner canthus" in editor.text("legend")
    usual = stage_of(page).mean()
    page.locator("#white").press("End")
    page.locator("#black").press("End")
    expect(page.locator("#window")).to_have_text(f"{store.image(0).max()} to {store.image(0).max()}")
    assert stage_of(page).mean() != pytest.approx(usual, abs=10)

    editor.press("v", "5")
    wanted_xy = old.canthus[0] + (-3, 3)
    page.mouse.move(*editor.on_screen(old.canthus[0]))
    page.mouse.down()
    misfit = editor.text("witness")
    page.mouse.move(*editor.on_screen(wanted_xy))
    expect(page.locator("#witness")).not_to_have_text(misfit)  # The fit follows before anything is saved.
    assert editor.kinds() == {}
    page.mouse.up()
    editor.settle()
    result = editor.result()
    np.testing.assert_allclose(result.thermal.canthus[0, 0], wanted_xy, atol=0.5)
    np.testing.assert_allclose(result.thermal.canthus[0, 1], old.canthus[1], atol=1)
    moved_xy = np.nanmean(result.thermal.hull[0, 0, 0], axis=0) - np.nanmean(old.hull[0, 0], axis=0)
    np.testing.assert_allclose(moved_xy, (-3, 3), atol=1)
    assert validate(result).ok
