import numpy as np
import pytest
from pycocotools import mask as coco
from scipy.spatial.transform import Rotation

from hpe_convert import boxes

BOX = np.array([10.0, 20, 50, 40])


def test_measures_of_a_worked_box():
    assert boxes.box_centre(BOX).tolist() == [30, 30]
    assert boxes.box_size(BOX).tolist() == [40, 20]
    assert (boxes.box_side(BOX), boxes.box_area(BOX)) == (40, 800)
    assert boxes.scale_boxes(BOX, 1.5).tolist() == [0, 15, 60, 45]
    assert boxes.scale_boxes([BOX, BOX], [[1], [0.5]]).tolist() == [[10, 20, 50, 40], [20, 25, 40, 35]]
    assert boxes.square_box(np.array([30, 30]), 8).tolist() == [26, 26, 34, 34]
    assert boxes.image_box(np.array([640, 480])).tolist() == [-0.5, -0.5, 639.5, 479.5]


def test_a_box_is_clipped_only_to_a_known_size():
    clipped = boxes.clip_boxes(np.array([[-5.0, 2, 70, 90]] * 2), np.array([[60, 80], [0, 0]]))
    assert clipped.tolist() == [[0, 2, 60, 80], [-5, 2, 70, 90]]


def test_a_bounding_box_passes_over_missing_points():
    found = boxes.bounding_box([[(3, 9), (np.nan, np.nan), (7, 1)], [(np.nan, np.nan)] * 3])
    np.testing.assert_array_equal(found, [[3, 1, 7, 9], [np.nan] * 4])


def test_overlaps_match_coco_s():
    xywh = np.random.default_rng(0).uniform(1, 60, (40, 4))
    xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
    expected = coco.iou(xywh, xywh, [0] * len(xywh))
    assert 0.1 < (expected == 0).mean() < 0.9
    np.testing.assert_allclose(boxes.box_iou(xyxy[:, None], xyxy), expected, atol=1e-12)
    assert boxes.shared_area(BOX, BOX + 10) == 300
    assert boxes.box_iou(BOX, BOX * np.nan) == boxes.box_iou(BOX * 0, BOX * 0) == 0


def test_worked_head_and_face_boxes():
    frontal, profile = np.eye(3), np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])
    np.testing.assert_allclose(boxes.head_box(frontal, (200, 100), 120), [125, 7, 275, 157])
    np.testing.assert_allclose(boxes.head_box(profile, (200, 100), 120), [185, 7, 335, 157])
    np.testing.assert_allclose(boxes.face_box(frontal, (200, 100), 120), [160, 66, 240, 146])
    np.testing.assert_allclose(boxes.face_box(profile, (200, 100), 120), [196, 66, 276, 146])


@pytest.mark.parametrize("shape", [(), (5,), (2, 3)])
@pytest.mark.parametrize(
    ("to_box", "to_pose"), [(boxes.head_box, boxes.box2pose), (boxes.face_box, boxes.face_box2pose)]
)
def test_a_box_gives_its_pose_back(to_box, to_pose, shape):
    rng = np.random.default_rng(1)
    rotation = Rotation.random(rng=rng, shape=shape).as_matrix()
    nose_xy, edge_px = rng.uniform(0, 500, (*shape, 2)), rng.uniform(20, 200, shape)
    pose = to_pose(rotation, to_box(rotation, nose_xy, edge_px))
    np.testing.assert_allclose(pose.nose_xy, nose_xy)
    np.testing.assert_allclose(pose.edge_px, edge_px)
