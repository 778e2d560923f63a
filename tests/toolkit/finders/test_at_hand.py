"""One call poses a drawn box, with the models that are there."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from support.models import require_face_models

from hpe_convert.boxes import face_box, head_box
from hpe_convert.finders.at_hand import pose_in_box
from hpe_convert.metrics import geodesic_deg
from hpe_convert.synth.faces import backdrop, draw_head


@pytest.fixture(scope="module")
def face():
    rng = np.random.default_rng(1)
    return draw_head(backdrop((260, 220), rng), np.array([20.0, 5, 10]), (130, 110), 110, rng)


def test_a_box_around_the_head_or_the_face_gives_the_pose_in_any_thread(face):
    require_face_models()
    boxes = [box(face.rotation, face.nose_xy, face.edge_px) for box in (head_box, face_box)]
    grey = cv2.cvtColor(face.pixels, cv2.COLOR_BGR2GRAY)
    with ThreadPoolExecutor(2) as pool:
        for head in pool.map(pose_in_box, [face.pixels, grey], boxes):
            assert not head.doubtful and geodesic_deg(head.rotation, face.rotation) < 12
            assert head.edge_px == pytest.approx(face.edge_px, rel=0.2)
    assert pose_in_box(np.zeros((90, 90), np.uint16), np.array([10.0, 10, 70, 70])).doubtful


def test_without_models_it_gives_nothing_and_fetches_nothing(face, tmp_path, monkeypatch):
    monkeypatch.setenv("HPE_CONVERT_CACHE", str(tmp_path))
    assert pose_in_box(face.pixels, np.array([60.0, 40, 200, 180])) is None
    assert not any(tmp_path.iterdir())
