"""What is drawn on a head."""

import numpy as np

from hpe_convert.drawing.thermal import draw_thermal, thermal_view
from hpe_convert.transforms import transform_points


def test_the_mesh_covers_the_face_in_blue(thermal_store):
    canvas = np.zeros((400, 400, 3), np.uint8)
    draw_thermal(canvas, thermal_store, 0, thermal_view(thermal_store, 0, 400))
    blue, green, red = canvas[150:250, 150:250].astype(int).T
    assert ((blue > green) & (green > red)).mean() > 0.2


def test_a_thermal_picture_has_the_given_landmarks(thermal_store):
    row = np.abs(thermal_store.heads.euler_deg[:, 0]).argmin()
    canvas, affine = np.zeros((400, 400, 3), np.uint8), thermal_view(thermal_store, row, 400)
    draw_thermal(canvas, thermal_store, row, affine)
    x, y = transform_points(thermal_store.heads.landmarks[row, 48:], affine).round().astype(int).T
    assert canvas[y, x].min() > 200
