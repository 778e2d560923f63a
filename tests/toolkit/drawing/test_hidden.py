"""What faces away from the camera is drawn as hidden."""

from dataclasses import replace

import numpy as np
import pytest
from support.validate import random_heads, standard, write_store

from hpe_convert import euler2cube
from hpe_convert.drawing import draw
from hpe_convert.drawing.landmarks import hidden_landmarks
from hpe_convert.drawing.sheet import head_tile

EDGES = [(n, (n + 1) % 4) for n in range(4)]
EDGES += [(a + 4, b + 4) for a, b in EDGES] + [(n, n + 4) for n in range(4)]
CORNERS = np.array([(x, y, z) for z in (0, 1) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]) * (1, 1, 2)


def drawn(euler_deg):
    canvas, cube = np.zeros((700, 700, 3), np.uint8), euler2cube(euler_deg, (350, 350), 200)
    draw.draw_cube(canvas, cube)
    return canvas, cube


@pytest.mark.parametrize("euler_deg", [(30, 20, 0), (-35, -25, 50), (150, 20, 5), (-125, -30, 170)])
def test_the_edges_at_the_farthest_corner_are_dashed(euler_deg):
    canvas, cube = drawn(euler_deg)
    farthest = (CORNERS @ standard([euler_deg])[0, 2]).argmax()
    for edge in EDGES:
        x, y = np.linspace(*cube[[*edge]], 100).round().astype(int).T
        inked = (canvas[y, x].max(axis=1) > 60).mean()
        assert 0.2 < inked < 0.75 if farthest in edge else inked == 1, edge


def test_only_a_nose_that_is_seen_has_a_dot():
    assert drawn((30, 20, 0))[0][350, 350].tolist() == list(draw.FRONT)
    assert not drawn((150, 20, 0))[0][350, 350].any()


def test_which_landmarks_are_hidden():
    frontal, to_the_left, rear = hidden_landmarks(standard([(0, 0, 0), (80, 0, 0), (180, 0, 0)]))
    assert not frontal.any()
    assert rear[17:].all()
    # With the nose to the image's left, the camera sees the subject's left cheek and eye.
    assert to_the_left[[0, 36, 30, 45, 16]].tolist() == [True, True, False, False, False]


def test_a_rear_head_has_no_bright_dots(tmp_path):
    angles = np.array([(0.0, 0, 0), (180, 0, 0)])
    store = write_store(
        tmp_path / "store", replace(random_heads(2), rotation=standard(angles), euler_deg=angles)
    )
    frontal, rear = ((head_tile(store, row).min(axis=2) > 150).sum() for row in range(2))
    assert frontal > 50
    assert rear == 0
