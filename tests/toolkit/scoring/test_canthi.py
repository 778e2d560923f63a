import json
import shutil

import numpy as np
import pytest
from support import run_cli
from support.canthus import read_rows

from hpe_convert.demo import canthus as demo
from hpe_convert.jobs.canthus import canthus
from hpe_convert.metrics import face_size_px
from hpe_convert.scoring.canthi import score_canthi
from hpe_convert.scoring.canthus_result import RINGS, SIDES
from hpe_convert.store import open_store
from hpe_datasets.errors import InputError
from hpe_datasets.io.tables import write_csv


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    assert all(path.exists() for path in demo.run(out))
    return out / "canthus"


def perfect_rows(store):
    """The store's own truth as a result."""
    for head, image in enumerate(store.images["id"]):
        row = {"image": image} | dict(
            zip(("yaw", "pitch", "roll"), store.heads["euler_deg"][head], strict=True)
        )
        for index, side in enumerate(SIDES):
            x, y = store.thermal["canthus"][head, index]
            row |= {f"{side}_x": x, f"{side}_y": y, f"{side}_refined_x": x, f"{side}_refined_y": y}
            row |= {
                f"{side}_visible": store.thermal["canthus_visible"][head, index],
                "face_max_x": x,
                "face_max_y": y,
            }
            for k, hull in zip(RINGS, store.thermal["hull"][head, index], strict=True):
                row[f"{side}_region_k{k}"] = json.dumps(hull[np.isfinite(hull[:, 0])].tolist())
        yield row


def score_rows(rows, store, tmp_path):
    write_csv(tmp_path / "canthi.csv", list(rows[0]), (row.values() for row in rows))
    return score_canthi(tmp_path, store)


def test_known_errors_give_known_scores(folder, tmp_path):
    store = open_store(folder / "truth")
    assert store.thermal["canthus_visible"].all()
    rows = list(perfect_rows(store))
    for row, size in zip(rows, face_size_px(store.heads["landmarks"]), strict=True):
        row["yaw"] += 4
        row["face_max_y"] += 0.3 * size
        for side in SIDES:
            row[f"{side}_refined_x"] += 0.03 * size
            row[f"{side}_refined_y"] += 0.04 * size
            corners = np.array(json.loads(row[f"{side}_region_k2"]))
            row[f"{side}_region_k2"] = json.dumps(((corners + corners.mean(axis=0)) / 2).tolist())
    rows[0]["left_visible"] = False
    score = score_rows([*rows[:-1], rows[1] | {"right_x": 1, "left_x": 2}], store, tmp_path)
    assert (score.heads, score.matched, score.extra) == (8, 7, 1)
    assert [one["nme_generated"] for one in score.methods.values()] == pytest.approx([0, 5, 30], abs=0.2)
    assert score.methods["unrefined"]["iou"] == pytest.approx([1, 0.25, 1, 1], abs=0.01)
    assert score.methods["hottest_pixel"]["iou"] == [0] * 4
    assert score.occlusion_accuracy == pytest.approx(13 / 14)
    assert list(score.pose_error_deg.values()) == pytest.approx([4, 0, 0, 4], abs=0.01)
    assert score.pose_error_without_offset_deg["geodesic"] < 1
    with pytest.raises(InputError, match="none of its faces"):
        score_rows([rows[0] | {"image": "other"}], store, tmp_path)


def test_the_demo_scores_well_and_gives_readings(folder):
    score = score_canthi(folder / "result", folder / "truth")
    assert score.matched == 8
    assert score.methods["unrefined"]["nme_manual"] < 2
    assert score.methods["unrefined"]["iou"][3] > 0.75
    readings = [
        float(row["celsius"]) for row in read_rows(folder / "result" / "canthi.csv") if row["celsius"]
    ]
    assert len(readings) >= 3
    assert readings == pytest.approx([35.8] * len(readings), abs=0.3)


def test_a_store_as_the_source_and_evaluate(folder, tmp_path):
    canthus(folder / "truth", tmp_path, keypoints="labels", unit="centikelvin")
    run = run_cli("evaluate", tmp_path, folder / "truth", "--json")
    score = json.loads(run.stdout)
    assert score["matched"] == 8
    assert "own labels" in score["notes"][0]
    refused = run_cli("evaluate", tmp_path, folder / "truth", "--split", "nosuch")
    assert refused.exit_code == 2 and "no split 'nosuch'" in refused.stderr
    by_path = canthus(folder / "truth", tmp_path / "b", keypoints=folder / "keypoints.csv")
    assert by_path.record["faces"] == 8


def test_a_split_scores_only_its_part(folder, tmp_path):
    truth = shutil.copytree(folder / "truth", tmp_path / "truth")
    store = open_store(truth)
    rows = list(perfect_rows(store))
    for row in rows[:5]:
        row["yaw"] += 4
    score_rows([*rows, rows[0] | {"right_x": 1, "left_x": 2}], store, tmp_path)
    (truth / "splits").mkdir(exist_ok=True)
    for name, last in (("a", "test"), ("b", "val")):
        parts = zip(store.heads.id, ["train"] * 5 + [last] * 3, strict=True)
        write_csv(truth / "splits" / f"{name}.csv", ["id", "part"], parts)
        score = score_canthi(tmp_path, truth, split=name)
        assert (score.heads, score.matched, score.extra) == (3, 3, 0)
        assert score.pose_error_deg["yaw"] == pytest.approx(0, abs=0.01)
    score = score_canthi(tmp_path, truth, split="a", part="train")
    assert (score.heads, score.matched, score.extra) == (5, 5, 1)
    assert score.pose_error_deg["yaw"] == pytest.approx(4, abs=0.01)
    for wrong, message in (
        ({"split": "nosuch"}, "no split 'nosuch'"),
        ({"split": "a", "part": "val"}, "no part 'val'"),
        ({"part": "test"}, "--part needs --split"),
    ):
        with pytest.raises(InputError, match=message):
            score_canthi(tmp_path, truth, **wrong)


def test_names_with_other_slashes_case_or_leading_folders_are_found(folder, tmp_path):
    store = open_store(folder / "truth")
    rows = [row | {"image": f"data\\{row['image'].upper()}.png"} for row in perfect_rows(store)]
    assert score_rows(rows, store, tmp_path).matched == 8


def evaluate_table(store, tmp_path, header, points, *options, names=None):
    rows = zip(store.images.id if names is None else names, points, strict=True)
    write_csv(tmp_path / "theirs.csv", header, ((name, *np.ravel(xy).tolist()) for name, xy in rows))
    return run_cli("evaluate", tmp_path / "theirs.csv", store.path, *options)


@pytest.mark.parametrize(
    ("header", "options", "order"),
    [
        ("image right_x right_y left_x left_y", [], [39, 42]),
        ("File Canthus-Right-X Canthus-Right-Y Canthus-Left-X Canthus-Left-Y", [], [39, 42]),
        ("image right_canthus_x right_canthus_y left_canthus_x left_canthus_y", [], [42, 39]),
        ("pic a b c d", ["image=pic", "right_x=a", "right_y=b", "left_x=c", "left_y=d"], [39, 42]),
        ("filename x39 y39 x42 y42", [], [39, 42]),
        ("image " + " ".join(f"x{n} y{n}" for n in range(1, 69)), [], list(range(68))),
    ],
    ids=["ours", "other_names", "pictures_sides", "mapped", "two_numbers", "all_from_one"],
)
def test_anyones_table_gets_an_error_for_each_landmark(folder, tmp_path, header, options, order):
    store = open_store(folder / "truth")
    points = store.heads.landmarks.astype(float)
    points[:, 42] += np.outer(face_size_px(points), (0.03, 0.04))
    points[0, 39] = np.nan
    mapping = [part for option in options for part in ("--column", option)]
    score = json.loads(
        evaluate_table(store, tmp_path, header.split(), points[:, order], "--json", *mapping).stdout
    )
    right, left = score["landmarks"]["39"], score["landmarks"]["42"]
    assert (score["matched"], len(score["landmarks"]), right["count"], left["count"]) == (8, len(order), 7, 8)
    assert (right["nme_manual"], left["nme_manual"]) == pytest.approx((0, 5), abs=1e-3)
    assert 5 < left["manual_mm"] < 7
    assert ([*score["methods"]], score["occlusion_accuracy"]) == (["unrefined"], None)
    assert bool(score["notes"]) == (order[0] == 42)


def test_a_bare_table_by_head_prints_only_what_it_has(folder, tmp_path):
    store, header = open_store(folder / "truth"), ["id", "right_x", "right_y", "left_x", "left_y"]
    text = evaluate_table(store, tmp_path, header, store.thermal.canthus, names=store.heads.id).stdout
    assert "8 of 8 heads" in text and "42 left canthus" in text
    assert not any(word in text for word in ("IoU", "occlusion", "pose"))
    fractions = evaluate_table(store, tmp_path, header, store.thermal.canthus / 1000)
    assert (fractions.exit_code, "pixels" in fractions.stderr) == (2, True)
