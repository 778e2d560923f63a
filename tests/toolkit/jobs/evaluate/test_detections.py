"""Detections with confidences, COCO's result files, AP, and another store as predictions."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support.scoring import refusal, scores, write_table
from support.validate import random_heads, write_store

from hpe_convert import evaluate, export, relabel
from hpe_datasets.io.images import encode_image

HEADER = "image,yaw,pitch,roll,x1,y1,x2,y2,score"


def crowded(path, seed=0, ids=None, order=slice(None)):
    """Forty heads that overlap in eight pictures. A quarter are ignored, as are all in the last picture."""
    rng, heads = np.random.default_rng(seed), random_heads(40, seed)
    image = np.arange(40) // 5
    heads = replace(
        heads, item=image, nose_xy=rng.uniform(0, 128, (40, 2)), edge_px=rng.uniform(20, 50, 40), extra={}
    )
    heads.ignore, heads.person = (rng.random(40) < 0.25) | (image == 7), [*"01234"[order]] * 8
    return write_store(path, heads, ids, [encode_image(np.zeros((128, 128, 3), np.uint8))] * 8)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return crowded(tmp_path_factory.mktemp("crowded") / "store")


def write_results(path, store, image_ids, **more):
    """DirectMHP's result for each head, with 3 degrees too much yaw."""
    heads, results = store.heads, []
    for image, (x1, y1, x2, y2), (yaw, pitch, roll) in zip(
        heads.image, heads.box_xyxy.tolist(), heads.euler_deg.tolist(), strict=True
    ):
        place = {"image_id": image_ids[image], "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        results.append(place | {"score": 0.9, "pitch": pitch, "yaw": yaw + 3, "roll": roll} | more)
    path.write_text(json.dumps(results))
    return path


def test_the_confident_detection_wins_and_a_threshold_drops_the_other(tmp_path, labels):
    names, angles, box = labels.images.id[:4], labels.heads.euler_deg[:4], labels.heads.box_xyxy[:4]
    wrong, right = np.c_[angles + 40, box, np.full(4, 0.01)], np.c_[angles, box + 9, np.full(4, 0.95)]
    table = write_table(tmp_path / "p.csv", [*names, *names], np.vstack([wrong, right]), HEADER)
    result = scores(table, labels.path)
    assert (result["count"], result["mae"], result["false_detections"]) == (4, 0, 4)
    strict = scores(table, labels.path, "--threshold", 0.5)
    assert (strict["count"], strict["false_detections"]) == (4, 0)
    assert strict["precision"] == result["precision"] and result["precision"]["detections"] == 8
    assert scores(table, labels.path, "--threshold", 0.99)["count"] == 0


def test_confidence_decides_between_rows_with_no_box(tmp_path, labels):
    values = np.c_[labels.heads.euler_deg[[0, 0]] + [[40], [0]], [0.2, 0.8]]
    table = write_table(tmp_path / "p.csv", labels.images.id[[0, 0]], values, "image,yaw,pitch,roll,Sure")
    assert "two predictions" in refusal(table, labels.path)
    result = scores(table, labels.path, "--column", "score=Sure")
    assert (result["mae"], result["false_detections"], result["precision"]) == (0, 1, None)
    plain = write_table(table, labels.heads.id[:2], labels.heads.euler_deg[:2])
    assert "--column score=NAME" in refusal(plain, labels.path, "--threshold", 0.5)


@pytest.mark.parametrize("seed", range(6))
def test_ap_is_that_of_pycocotools(tmp_path, seed):
    rng, store = np.random.default_rng(seed), crowded(tmp_path / "store", seed)
    export(store, tmp_path / "coco", format="coco", keypoints="cube", workers=1)
    (path,) = (file for file in (tmp_path / "coco").rglob("*.json") if file.name != "export.json")
    truth, results = COCO(path), []
    heads = list(truth.anns.values())
    assert sum(head["iscrowd"] for head in heads) > 5
    for number, head in enumerate(heads):
        for _ in range(130 if number == seed else rng.integers(4)):  # Past COCO's hundred in one picture.
            box = np.abs(head["bbox"] + rng.normal(0, rng.choice([0.5, 3, 12]), 4)).round(seed % 2 * 3)
            score = round(rng.random(), 1 + seed % 3)  # With ties.
            results.append(
                {"image_id": head["image_id"], "category_id": 1, "bbox": box.tolist(), "score": score}
            )
    rng.shuffle(results)
    (tmp_path / "results.json").write_text(json.dumps(results))
    oracle = COCOeval(truth, truth.loadRes(results), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    ours = evaluate(tmp_path / "results.json", store).precision
    assert 0.01 < ours.ap < 0.9
    assert [ours.ap, ours.ap50, ours.ap75, ours.recall] == pytest.approx(oracle.stats[[0, 1, 2, 8]], abs=1e-9)


def test_image_ids_are_numbers_names_or_those_of_the_annotations(tmp_path, store):
    path, counted = tmp_path / "results.json", int((~store.heads.ignore).sum())
    images = [{"id": 50 - row, "file_name": f"val/{name}.jpg"} for row, name in enumerate(store.images.id)]
    (tmp_path / "val.json").write_text(json.dumps({"images": images}))
    for ids, options in [
        (range(1, 9), {}),
        (store.images.id, {}),
        (range(50, 42, -1), {"annotations": tmp_path / "val.json"}),
    ]:
        result = evaluate(write_results(path, store, ids), store, **options)
        assert (result.all.count, result.all.yaw, result.all.pitch) == pytest.approx(
            (counted, 3, 0), abs=1e-3
        )
        assert (result.precision.ap, result.precision.boxes) == (pytest.approx(1), "head")
    assert "Give --annotations" in refusal(path, store.path)
    assert evaluate(path, store, annotations=tmp_path / "val.json", ap_box="stored").precision.ap < 0.95


def test_numbered_files_are_found_unless_the_numbers_could_mean_two_things(tmp_path):
    store = crowded(tmp_path / "padded", ids=[f"{100 + row:012d}" for row in range(8)])
    assert evaluate(write_results(tmp_path / "r.json", store, range(100, 108)), store).missed == 0
    store = crowded(tmp_path / "from zero", ids=[str(row) for row in range(8)])
    assert "may be the names of files" in refusal(
        write_results(tmp_path / "r.json", store, range(1, 9)), store.path
    )


def test_a_whole_directmhp_file_is_taken_too(tmp_path, store):
    export(store, tmp_path / "out", format="coco", keypoints="cube", workers=1)
    (path,) = (file for file in (tmp_path / "out").rglob("*.json") if file.name != "export.json")
    result = evaluate(path, store, min_iou=0.95)
    assert result.missed == 0 and result.all.mae < 0.01 and result.precision is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bbox": [1, 2, 3]}, "result 1: bbox must be 4 numbers"),
        ({"bbox": [9, 9, -3, 3]}, "result 1: bbox must be x, y, width and height"),
        ({"score": "high"}, "score must be a number"),
        ({"roll": [1]}, "yaw, pitch, roll must be 3 numbers"),
    ],
)
def test_a_bad_result_is_named(tmp_path, store, change, message):
    path = write_results(tmp_path / "r.json", store, range(1, 9), **change)
    assert message in refusal(path, store.path)
    path.write_text(path.read_text()[:-9])
    assert "not valid JSON" in refusal(path, store.path)


def test_no_results_find_nothing(tmp_path, store):
    (tmp_path / "r.json").write_text("[]")
    result = scores(tmp_path / "r.json", store.path)
    assert (result["found"], result["precision"]["ap"]) == (0, 0)


def test_another_store_is_matched_by_box_where_its_ids_mean_other_heads(tmp_path, rendered):
    store, renumbered = crowded(tmp_path / "a", 3), crowded(tmp_path / "b", 3, order=slice(None, None, -1))
    result = evaluate(renumbered.path, store)
    assert result.missed == 0 and result.all.mae < 1e-3
    crops = relabel(rendered, tmp_path / "crops", size=32, convention="opal", workers=1)
    for pair in ((crops, rendered), (rendered, crops)):
        result = evaluate(*pair)
        assert result.missed == 0 and result.faults[0].message.endswith("Relabel them with --convention opal")
    assert "no head with a pose in any picture" in refusal(store.path, rendered.path)
