import cv2
import numpy as np
import pytest

from hpe_convert.finders.glide import patch_of, shift_px
from hpe_convert.finders.networks import Crop
from hpe_convert.synth.thermal import thermal_faces


def test_a_shift_is_measured_and_a_jump_or_another_pose_is_not():
    face, other = thermal_faces(2, subjects=1)
    crop = Crop.around(face.landmarks)
    patch = patch_of(face.pixels, crop)

    def moved(x, y):
        return cv2.warpAffine(face.pixels, np.array([[1.0, 0, x], [0, 1, y]]), (320, 256), borderMode=1)

    assert shift_px(moved(4.4, -2.7), crop, patch) == pytest.approx((4.4, -2.7), abs=0.4)
    assert shift_px(moved(30, 0), crop, patch) is None
    assert shift_px(other.pixels, crop, patch) is None
