import itertools

import cv2
import numpy as np
import pytest
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

import dl3dmm
from hpe_convert import boxes, cube, transforms
from hpe_convert.metrics import geodesic_deg
from hpe_datasets.conventions import angles_to_matrix, matrix_to_angles
from hpe_datasets.landmarks import MIRROR_ORDER

ROTATIONS = Rotation.random(20_000, random_state=0).as_matrix()


def test_frontal_cube():
    square = [(80, 30), (120, 30), (120, 70), (80, 70)]
    np.testing.assert_allclose(cube.euler2cube((0, 0, 0), (100, 50), 40), square + square)
    np.testing.assert_allclose(boxes.head_box(np.eye(3), (100, 50), 40), (75, 19, 125, 69))


def test_a_profile_facing_left_has_its_back_face_to_the_right():
    points = cube.euler2cube((90, 0, 0), (100, 50), 40)
    np.testing.assert_allclose(points[:, 0], [100] * 4 + [140] * 4)


def test_looking_up_puts_the_back_face_lower():
    points = cube.euler2cube((0, 30, 0), (0, 0), 100)
    np.testing.assert_allclose(points[4:] - points[:4], [(0, 50)] * 4, atol=1e-12)


def test_exact_over_the_whole_rotation_group():
    grid = angles_to_matrix(list(itertools.product(range(-180, 181, 45), repeat=3)))
    rotations = np.concatenate([ROTATIONS, grid])
    cubes = cube.pose2cube(rotations, (300, -20), 150)
    for repaired in (
        cubes,
        cube.adjust_edges(cubes),
        cube.adjust_edges(cubes, cube.relative_dimensions(cubes)),
    ):
        assert geodesic_deg(angles_to_matrix(cube.cube2euler(repaired)), rotations).max() < 1e-5
    pose = cube.cube2pose(cubes)
    np.testing.assert_allclose(pose.edge_px, 150)
    np.testing.assert_allclose(pose.nose_xy - (300, -20), 0, atol=1e-9)


def test_error_under_vertex_noise():
    true = cube.pose2cube(ROTATIONS, (0, 0), 100)
    noisy = true + np.random.default_rng(0).normal(0, 2, true.shape)
    for dimensions in (None, cube.relative_dimensions(true)):
        angles = cube.cube2euler(cube.adjust_edges(noisy, dimensions))
        assert geodesic_deg(angles_to_matrix(angles), ROTATIONS).mean() <= 1.2


def test_noisy_cubes_give_the_polar_decomposition():
    noisy = cube.pose2cube(ROTATIONS[:20], (0, 0), 100) + np.random.default_rng(1).normal(0, 15, (20, 8, 2))
    for points, rotation in zip(noisy, cube.cube2pose(noisy).rotation, strict=True):
        edges = np.linalg.lstsq(np.column_stack([cube.UNIT_CUBE, np.ones(8)]), points)[0][:3]
        np.testing.assert_allclose(rotation[:2], polar(edges.T)[0], atol=1e-9)


def test_adjusted_edges_are_parallel_with_the_given_lengths():
    noisy = cube.euler2cube((40, 20, 5), (0, 0), 100) + np.random.default_rng(2).normal(0, 5, (8, 2))
    points = cube.adjust_edges(noisy, (1, 2, 3))
    np.testing.assert_allclose(points[4:] - points[:4], [points[4] - points[0]] * 4)
    lengths = np.linalg.norm(points[[1, 3, 4]] - points[0], axis=1)
    np.testing.assert_allclose(lengths / lengths[0], (1, 2, 3))


@pytest.mark.parametrize("shape", [(), (0,), (2, 1, 3)])
def test_any_batch_shape(shape):
    cubes = cube.euler2cube(np.full((*shape, 3), 10.0), np.zeros((*shape, 2)), np.ones(shape))
    assert cube.adjust_edges(cubes).shape == (*shape, 8, 2)
    np.testing.assert_allclose(cube.cube2euler(cubes), np.full((*shape, 3), 10.0))


def test_degenerate_cubes_give_nan():
    assert np.isnan(cube.cube2euler([np.zeros((8, 2)), np.full((8, 2), np.nan)])).all()


def test_a_box_gives_its_head_back():
    pose = boxes.box2pose(ROTATIONS[:9], boxes.head_box(ROTATIONS[:9], (10, 20), 30))
    np.testing.assert_allclose(np.column_stack(pose[1:]), [(10, 20, 30)] * 9)


def test_worked_flip_and_turn():
    rotation = angles_to_matrix((50, 20, 10))
    flipped = transforms.transform_rotation(rotation, transforms.flip_affine(450))
    np.testing.assert_allclose(matrix_to_angles(flipped), (-50, 20, -10))
    turned = transforms.transform_rotation(rotation, transforms.turn_affine(30, (7, 7)))
    np.testing.assert_allclose(matrix_to_angles(turned), (33.61, 43.51, 44.34), atol=0.01)


def test_transforms_move_points_as_the_pixels_move():
    image = np.random.default_rng(0).integers(0, 255, (8, 8), np.uint8)
    for affine, expected in [
        (transforms.flip_affine(8), image[:, ::-1]),
        (transforms.turn_affine(90, (3.5, 3.5)), np.rot90(image, -1)),
        (transforms.crop_affine((4.5, 2.5), 4, 4), image[1:5, 3:7]),
    ]:
        np.testing.assert_array_equal(cv2.warpAffine(image, affine, expected.shape), expected)


def test_every_label_of_a_symmetric_head_follows_any_transform():
    rng, count = np.random.default_rng(3), 200
    rotation, nose, edge = ROTATIONS[:count], rng.uniform(0, 400, (count, 2)), rng.uniform(50, 200, count)
    affine = transforms.compose(
        np.where(rng.random((count, 1, 1)) < 0.5, transforms.flip_affine(400), np.eye(2, 3)),
        transforms.turn_affine(rng.uniform(-180, 180, count), nose),
        transforms.crop_affine(rng.uniform(0, 400, (count, 2)), rng.uniform(100, 500, count), 224),
    )
    before = rotation, nose, edge
    after = (
        transforms.transform_rotation(rotation, affine),
        transforms.transform_points(nose[:, None], affine)[:, 0],
        edge * transforms.scale_of(affine),
    )
    face = dl3dmm.builtin_head().mean_landmarks / 200
    for move, make in [
        (transforms.transform_cube, cube.pose2cube),
        (transforms.transform_box, boxes.head_box),
        (transforms.transform_landmarks, lambda *pose: cube.project(face, *pose)),
    ]:
        np.testing.assert_allclose(move(make(*before), affine), make(*after), atol=0.05)
    np.testing.assert_allclose(
        transforms.compose(affine, transforms.invert(affine)) - np.eye(2, 3), 0, atol=1e-9
    )
    assert MIRROR_ORDER[39] == 42


def test_slopes_give_the_angles_of_a_cube_worked_by_hand():
    """Yaw 45 and pitch 30: the edges are (0.707, -0.354), (0, 0.866) and (0.707, 0.354), here rolled a hair."""
    edges = np.array([[0.5**0.5, -(0.125**0.5)], [-1e-9, 0.75**0.5], [0.5**0.5, 0.125**0.5]])
    np.testing.assert_allclose(cube.slopes2euler(cube.UNIT_CUBE @ edges * 70 + 9), (45, 30, 0), atol=1e-6)


def test_slopes_are_exact_within_90_degrees_fold_beyond_and_fail_on_a_level_head():
    angles = np.random.default_rng(0).uniform(-89, 89, (500, 3))
    np.testing.assert_allclose(cube.slopes2euler(cube.euler2cube(angles, (5, 7), 40)), angles, atol=1e-5)
    assert cube.slopes2euler(cube.euler2cube((120, 20, 10), (0, 0), 1))[0] == pytest.approx(60)
    assert np.isnan(cube.slopes2euler(cube.euler2cube((30, 0, 0), (0, 0), 1))).all()


def test_edge_adjustment_helps_slopes_and_the_nearest_rotation_is_better_still():
    rng = np.random.default_rng(0)
    angles = rng.uniform(-1, 1, (20_000, 3)) * (89, 60, 45)
    noisy = cube.euler2cube(angles, (0, 0), 1) + rng.normal(0, 0.02, (20_000, 8, 2))
    found = cube.slopes2euler(noisy), cube.slopes2euler(cube.adjust_edges(noisy)), cube.cube2euler(noisy)
    yaw_errors = [np.abs(each - angles)[:, 0].mean() for each in found]
    assert yaw_errors == pytest.approx([4.7, 2.8, 0.6], abs=0.1)
