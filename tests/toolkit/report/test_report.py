"""The report as a file. `test_layout` opens it."""

import base64
import html
import re
import shlex
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import run_cli
from support.tables import convert, make_rows
from support.validate import FAULTS, random_heads, standard, write_store

from hpe_convert import validate
from hpe_convert.coverage import nose_direction_deg
from hpe_convert.demo import report as demo_step
from hpe_convert.jobs.info.job import describe_options
from hpe_convert.report import charts, gallery, write_report
from hpe_convert.report.folders import WithoutFolders


def sections(path):
    return re.findall(r'<section id="(\w+)"', path.read_text("utf-8"))


def words(path, section="verdict"):
    """The text of one section."""
    markup = re.search(f'<section id="{section}">(.*?)</section>', path.read_text("utf-8"), re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def pictures(path):
    found = re.findall(r'data:image/jpeg;base64,([^"]+)', path.read_text("utf-8"))
    return [
        cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_GRAYSCALE) for text in found
    ]


def test_the_demo_step_writes_every_section(rendered, tmp_path):
    shutil.copytree(rendered.path, tmp_path / "relabel" / "store")
    (path,) = demo_step.run(tmp_path)
    assert sections(path) == ["verdict", "coverage", "errors", "skips", "provenance", "worst", "typical"]
    assert {np.median(picture) > 40 for picture in pictures(path)} == {True}


def test_the_images_can_be_left_out(thermal_store, tmp_path):
    path = write_report(thermal_store, tmp_path / "report.html", images=False)
    assert "canthi left out" in path.read_text("utf-8")
    assert {np.percentile(picture, 30) < 32 for picture in pictures(path)} == {True}


def test_a_store_without_landmarks_or_images(tmp_path):
    store = write_store(tmp_path / "bare", replace(random_heads(1), extra={}))
    path = tmp_path / "bare.report.html"
    assert run_cli("report", store.path).stdout == f"{path}\n"
    assert "Labels not checked" in path.read_text("utf-8")
    assert sections(path) == ["verdict", "coverage", "skips", "provenance", "typical"]
    assert "--overwrite" in run_cli("report", store.path).stderr


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    """A failed validation, of a store whose path needs quotes."""
    folder = tmp_path_factory.mktemp("stores") / "my stores"
    return validate(write_store(folder / "wrong", FAULTS["yaw negated"][2](random_heads(40))))


def test_a_repair_runs_as_it_is_shown(wrong, tmp_path):
    page = write_report(wrong, tmp_path / "report.html").read_text("utf-8")
    command = shlex.split(html.unescape(re.search("<pre>(.*?)</pre>", page)[1]))
    assert command == ["hpe-convert", "relabel", str(wrong.store.path), "OUT", "--convention", "opal"]


def test_two_repairs_are_alternatives_and_name_no_folder(wrong, tmp_path):
    (fault,) = wrong.findings
    both = replace(fault, commands=(*fault.commands, "hpe-convert relabel SOURCE OUT --convention opal"))
    text = words(write_report(replace(wrong, findings=[both]), tmp_path / "report.html", images=False))
    assert (
        "run either: hpe-convert relabel STORE OUT --convention opal Or, instead: hpe-convert relabel SOURCE"
    ) in text
    assert "STORE is the path of this store, wrong." in text


def test_absolute_paths_stay_out_of_a_report_without_images(tmp_path):
    folder = tmp_path / "ann private"
    rows = make_rows(folder, images=4).drop(columns="group")
    (folder / rows["image"].iloc[-2]).unlink()
    (folder / rows["image"].iloc[2]).write_bytes(b"no picture")
    rows["image"] = [str(folder / name) for name in rows["image"]]
    rows.loc[1, "image"] = (
        "/elsewhere/gone.jpg"  # The paths then share no folder, so their ids keep every one.
    )
    store = convert(rows, tmp_path / "labels", image_root=folder.anchor)
    assert "ann private" in store.heads.id[0]
    assert store.skipped()["reason"].nunique() == 2
    page = write_report(store, images=False).read_text("utf-8")
    assert "\N{HORIZONTAL ELLIPSIS}/img_000" in page
    assert not [
        name for name in ("ann private", "take0", tmp_path.name, tmp_path.parent.name) if name in page
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("home/ann/a.jpg#0", "*/a.jpg#0"),
        ("cannot read /mnt/my disk/a.jpg: it is empty", "cannot read */a.jpg: it is empty"),
        (r"no file 'C:\Users\Ann Lee\a.jpg'", "no file '*/a.jpg'"),
        ("no /Lee, Ann/a.mp4, and nothing in b/c", "no */a.mp4, and nothing in */c"),
        ("odd: name/a.jpg", "*/a.jpg"),
        ("see https://example.org/a/b or doi:10.1/x", "see https://example.org/a/b or doi:10.1/x"),
    ],
)
def test_folders_are_taken_out(text, shown):
    assert WithoutFolders(["odd: name/b.jpg"])(text) == shown.replace("*", "\N{HORIZONTAL ELLIPSIS}")


@pytest.mark.parametrize(
    ("euler_deg", "cell"),
    [((5, 25, 0), (6, 17)), ((175, 25, 0), (11, 0)), ((-175, -25, 0), (6, 35)), ((45, -5, 30), (9, 13))],
)
def test_coverage_is_charted_where_the_nose_points(euler_deg, cell):
    counts = charts.direction_counts(nose_direction_deg(standard([euler_deg])))
    assert np.argwhere(counts).tolist() == [list(cell)]


def test_a_card_has_the_angles_of_the_store_and_coverage_has_words(tmp_path):
    angles = np.array([(10.0, 160, 120)])  # The same rotation as 170, -20, -60, and so looking up.
    store = write_store(
        tmp_path / "store", replace(random_heads(1), rotation=standard(angles), euler_deg=angles, extra={})
    )
    path = write_report(store)
    assert "yaw 10°, pitch 160°, roll 120°" in words(path, "typical")
    scarce = re.search(r"No head is facing the camera, .*?\.", words(path, "coverage"))[0]
    assert "facing away" not in scarce
    assert scarce in run_cli("info", store.path).stdout


def test_cards_show_the_score_that_orders_them(nasty, tmp_path):
    result = validate(nasty)
    text = words(write_report(result, tmp_path / "report.html"), "worst")
    scores = [float(score) for score in re.findall(r"Score ([\d.]+) \([a-z ]+\)", text)]
    np.testing.assert_allclose(scores, np.sort(result.heads["score"])[::-1][:10], atol=0.005)


def test_a_high_error_is_never_typical(rendered):
    result = validate(rendered)
    row = gallery.typical_rows(result)[0]
    result.heads["nme"][row] = 50
    assert row not in gallery.typical_rows(result)


def test_a_thermal_report_gives_the_canthus_error_and_names_its_colours(thermal_store, tmp_path):
    given = thermal_store.heads.landmarks
    distances = np.linalg.norm(thermal_store.thermal.canthus - given[:, [39, 42]], axis=2).mean(axis=1)
    nme = 100 * np.mean(distances / np.sqrt(np.ptp(given[:, :17], axis=1).prod(axis=1)))
    path = write_report(thermal_store, tmp_path / "report.html")
    assert f"{nme:.2f}% NME of the inner canthi" in words(path)
    assert "mesh that the face itself hides" in words(path, "worst")


def test_the_jaw_does_not_flatten_the_chart():
    errors = {"rigid": np.full(68, 2.0), "deformed": np.ones(68)}
    with_jaw = {name: np.where(np.arange(68) < 17, 40, values) for name, values in errors.items()}
    assert charts.landmark_errors(with_jaw, wide=True) == charts.landmark_errors(errors, wide=True)


def test_a_thermal_store_without_its_model_gets_a_report_and_a_sheet(thermal_store, tmp_path):
    store = shutil.copytree(thermal_store.path, tmp_path / "store")
    (store / "model.npz").unlink()
    path = write_report(store)
    assert "model.npz is missing" in words(path)
    assert "no mesh" in words(path, "worst")
    assert len(pictures(path)) == path.read_text("utf-8").count("<figcaption>\n")
    assert run_cli("info", store, "--sheet", tmp_path / "sheet.png").exit_code == 0


def test_a_damaged_shard_is_named_as_the_cause(tmp_path):
    store = write_store(tmp_path / "store", random_heads(8), shards=2)
    store.shard_paths[1].write_bytes(b"cut short")
    text = words(write_report(store.path))
    assert "4 heads whose shard cannot be read" in text
    assert "fewer than" not in text


def test_labels_alone_say_nothing_of_damage(rendered):
    headline = validate(rendered, labels_only=True).headline
    assert "The files were not checked for damage." in headline
    assert "No damage" not in headline


def test_options_are_in_words():
    options = {"max_yaw": 99, "images": False, "columns": {"yaw": "Y"}, "only": ["a", "b"], "split": None}
    assert describe_options(options) == "max yaw: 99; images: no; columns: yaw = Y; only: a, b"
