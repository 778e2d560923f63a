"""The cube network on heads of any size: its windows, its search, and the size at which it is shown a picture."""

import cv2
import numpy as np
import pytest
import torch
from support.train import TINY, shard_of, write_store

from hpe_convert import evaluate, predict
from hpe_convert.boxes import box_centre, box_side, head_box, square_box
from hpe_convert.cube import cube2pose, pose2cube
from hpe_convert.synth.faces import Face
from hpe_convert.train import Augmentation, CubeConfig, Model, export_onnx, get_recipe
from hpe_convert.train.configs import HEAD_SHARES
from hpe_convert.train.data.head_windows import HeadWindows
from hpe_convert.train.networks.cube.decode import Detections
from hpe_convert.train.networks.cube.search import Search
from hpe_datasets.io.images import encode_image

WINDOW_PX = 96
# Left, top and side.
SQUARES = np.array([(30, 200, 24), (100, 20, 51), (200, 90, 200), (430, 10, 333)])


def white_squares(views_rgb, threshold):
    """A network that knows white squares as frontal heads, and only those of the sizes that windows teach."""
    assert not views_rgb.shape[1] % 16 and not views_rgb.shape[2] % 16
    found = []
    for view in views_rgb:
        _, _, stats, centres = cv2.connectedComponentsWithStats((view[..., 0] > 137).astype(np.uint8))
        sides = np.sqrt(stats[1:, cv2.CC_STAT_AREA])
        known = (HEAD_SHARES[0] < sides / WINDOW_PX) & (sides / WINDOW_PX < HEAD_SHARES[1])
        centres, sides = centres[1:][known], sides[known]
        noses = centres + np.outer(sides, (0, 0.12))
        cubes = pose2cube(np.eye(3), noses, sides / 1.25)
        found.append(Detections(np.full(len(sides), 0.9), square_box(centres, sides), cubes))
    return found


def picture():
    rgb = np.full((361, 777, 3), 20, np.uint8)
    for left, top, side in SQUARES:
        rgb[top : top + side, left : left + side] = 255
    return rgb


def test_a_search_finds_each_size_once_and_in_its_place():
    barred = np.pad(picture(), [(208, 208), (0, 0), (0, 0)])
    heads = Search(white_squares, WINDOW_PX, 16).find(barred, 0.3)
    heads = heads.take(np.argsort(box_side(heads.box_xyxy)))
    centres = SQUARES[:, :2] + (SQUARES[:, 2:] - 1) / 2 + (0, 208)
    for boxes in (heads.box_xyxy, head_box(*cube2pose(heads.cube))):
        np.testing.assert_allclose(box_side(boxes), SQUARES[:, 2], rtol=0.03)
        assert (np.abs(box_centre(boxes) - centres) < 0.015 * SQUARES[:, 2:]).all()


def test_both_looks_must_be_sure_of_a_head():
    search = Search(white_squares, WINDOW_PX, 16)
    assert search.find(picture(), 0.8).score.tolist() == pytest.approx([0.81] * 4)
    assert not len(search.find(picture(), 0.85).score)


def test_a_black_picture_and_a_single_pixel_have_no_heads():
    search = Search(white_squares, WINDOW_PX, 16)
    for rgb in (np.zeros((99, 99, 3), np.uint8), np.full((1, 1, 3), 255, np.uint8)):
        assert search.find(rgb, 0.3).cube.shape == (0, 8, 2)


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    noses = SQUARES[:, :2] + (SQUARES[:, 2:] - 1) / 2 + SQUARES[:, 2:] * (0, 0.12)
    faces = [
        Face(None, np.zeros(3), side / 1.25, np.tile([*nose, 0], (68, 1)))
        for nose, side in zip(noses, SQUARES[:, 2], strict=True)
    ]
    shard = shard_of("squares", encode_image(picture()), (777, 361), faces)
    return write_store(tmp_path_factory.mktemp("squares"), [shard])


def test_windows_show_every_head_at_every_learnt_size_where_its_label_is(squares):
    dataset = HeadWindows(squares, WINDOW_PX, Augmentation(colour=0, occlusion=0))
    sides = [[] for _ in SQUARES]
    for epoch in range(60):
        dataset.set_epoch(epoch)
        batch = dataset[[0, 1, 2, 3]]
        for sample, head in np.argwhere((batch["valid"] & ~batch["ignore"]).numpy()):
            box = batch["box_xyxy"][sample, head].numpy()
            sides[head].append(box_side(box) / WINDOW_PX)
            x, y = box_centre(box).round().astype(int)
            if 0 <= x < WINDOW_PX and 0 <= y < WINDOW_PX:
                assert batch["image"][sample, 0, y, x] > 200
    for own in sides:
        assert HEAD_SHARES[0] <= min(own) < 0.3 and 0.7 < max(own) <= HEAD_SHARES[1]


def tiny_checkpoint(folder, **changes):
    torch.manual_seed(0)
    settings = TINY["cube-cpu"] | {"any_size": True, "gru": False} | changes
    Model(get_recipe("cube-cpu", **settings).network.build().eval()).save(folder / "model.safetensors")
    return folder


def test_commands_show_each_picture_at_its_own_size_unless_told_otherwise(tmp_path, squares, monkeypatch):
    run, shown = tiny_checkpoint(tmp_path), []
    monkeypatch.setattr(
        Search, "find", lambda _, rgb, __: shown.append(len(rgb)) or white_squares(rgb[None, :16, :16], 0)[0]
    )
    (tmp_path / "pictures").mkdir()
    for name, shape in {"a": (10, 20), "b": (301, 200), "c": (20, 4000)}.items():
        cv2.imwrite(tmp_path / "pictures" / f"{name}.png", np.full(shape, 9, np.uint8))
    predict(run, tmp_path / "pictures")
    predict(run, tmp_path / "pictures", size=64)
    evaluate(run, squares)
    evaluate(run, squares, settings={"any_size": False})
    assert shown == [32, 301, 1920, 64, 64, 64, 777]
    assert CubeConfig().picture_size(4000) == 320


def test_an_onnx_file_searches_as_its_checkpoint_does(tmp_path):
    run = tiny_checkpoint(tmp_path, trunk="test_resnet")
    noise = np.random.default_rng(0).integers(0, 255, (40, 70, 3), np.uint8)
    cv2.imwrite(tmp_path / "a.png", noise)
    seen = []
    for model in (run, export_onnx(run, tmp_path / "model.onnx")):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Search, "_close_up", lambda _, __, finds, ___: seen.append(finds.box_xyxy) or [])
            predict(model, tmp_path / "a.png", threshold=0.01)
    assert len(seen[0]) > 5
    np.testing.assert_allclose(*(np.sort(boxes, axis=0) for boxes in seen), atol=0.01)
