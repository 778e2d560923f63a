"""What is drawn on a head."""

import numpy as np

from hpe_convert.drawing.thermal import draw_thermal, thermal_view


def test_the_mesh_covers_the_face_in_blue(thermal_store):
    canvas = np.zeros((400, 400, 3), np.uint8)
    draw_thermal(canvas, thermal_store, 0, thermal_view(thermal_store, 0, 400))
    blue, green, red = canvas[150:250, 150:250].astype(int).T
    assert ((blue > green) & (green > red)).mean() > 0.2
