"""The default labels, on scenes whose truth is known."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.domes import actor, notes, one_frame, people, reasons

from dl3dmm import builtin_head, fit_similarity
from hpe_convert.cube import cube2pose
from hpe_convert.jobs.panoptic import directmhp
from hpe_convert.jobs.panoptic.fit import fit_faces
from hpe_convert.metrics import geodesic_deg
from hpe_convert.synth.panoptic import face_record, write_calibration
from hpe_datasets.conventions import matrix_to_angles

FOCAL_PX = 0.85 * 1920


def test_projection_matches_opencv_and_refuses_phantoms(tmp_path):
    cameras = write_calibration(tmp_path / "seq", 5, (1920, 1080))
    world = np.random.default_rng(0).uniform(-80, 80, (200, 3)) - (0, 160, 0)
    pixels = cameras.project(cameras.to_camera(world))
    for row in range(5):
        lens = cameras.intrinsics[row], cameras.distortion[row]
        expected = cv2.projectPoints(world, cameras.rotation[row], cameras.translation_cm[row], *lens)[0]
        np.testing.assert_allclose(pixels[row], expected[:, 0], atol=1e-6)

    camera = cameras.take([0])
    x = np.linspace(0, 3, 3001)[None]
    column, _ = camera.distort(x, 0 * x)
    assert camera.turning_radius[0] == pytest.approx(x[0, column.argmax()], abs=0.01)
    phantom = x[(x > camera.turning_radius) & (column > 0) & (column < 1920)][0]
    assert np.isnan(camera.project(np.array([[[phantom, 0, 1], [0, 0, -100], [0, 0, 0]]]))).all()


@pytest.mark.parametrize("angles", [(0, 0, 0), (40, 15, -10), (170, -20, 5), (-100, 30, 0)])
def test_a_head_on_the_axis_has_its_own_angles_and_size(tmp_path, angles):
    store = one_frame(tmp_path, *people(actor(angles=angles)))
    np.testing.assert_allclose(
        store.heads["euler_deg"][0], angles, atol=1
    )  # The head is a little above the axis.
    np.testing.assert_allclose(matrix_to_angles(store.heads["rotation_camera"][0]), angles, atol=0.01)
    pose = cube2pose(store.heads["cube"][0])
    assert pose.edge_px == pytest.approx(FOCAL_PX * 20 / 270, rel=0.01)
    np.testing.assert_allclose(pose.nose_xy, store.heads["landmarks"][0, 30], atol=0.01)
    # Positive yaw turns the nose to the left of the picture.
    assert (pose.nose_xy[0] - 0.49 * 1920) * angles[0] <= 0
    assert store.heads["fit_residual_mm"][0] < 0.01
    assert not store.heads["ignore"][0]


def test_rotation_follows_the_viewing_ray(tmp_path):
    # 20 degrees right of the axis, and turned to look straight into the lens.
    scene = people(actor(x=270 * np.tan(np.radians(20)), angles=(20, 0, 0)))
    store = one_frame(tmp_path, *scene)
    np.testing.assert_allclose(store.heads["euler_deg"][0], 0, atol=0.3)
    np.testing.assert_allclose(matrix_to_angles(store.heads["rotation_camera"][0]), (20, 0, 0), atol=0.01)
    assert store.manifest["rotation_frame"] == "viewing_ray"
    plain = one_frame(tmp_path, *scene, camera_frame=True)
    np.testing.assert_allclose(plain.heads["euler_deg"][0], (20, 0, 0), atol=0.01)
    assert plain.manifest["rotation_frame"] == "camera"
    assert "rotation_camera" not in plain.heads


def test_zero_pose_is_that_of_300w_lp():
    """WHENet's reference gives the mean face of 300W-LP a pitch of 6.4 degrees."""
    points = builtin_head().mean_landmarks[directmhp.LANDMARKS] / 10
    rotation = fit_similarity(directmhp.REFERENCE_CM, points, np.ones(14)).rotation
    np.testing.assert_allclose(matrix_to_angles(rotation), (0, 6.4, 0), atol=2.5)


def test_fits_survive_missing_and_wrong_points():
    rng, reference = np.random.default_rng(0), builtin_head().mean_landmarks / 10
    truth = Rotation.random(200, 1).as_matrix()
    points = rng.uniform(0.85, 1.25, (200, 1, 1)) * reference @ truth.mT + rng.uniform(-150, 150, (200, 1, 3))
    points += rng.normal(0, 0.15, points.shape)
    fate = rng.random((200, 68))
    points[fate < 0.2] += rng.normal(0, 12, points.shape)[fate < 0.2]
    points[fate > 0.9] = np.nan
    fits = fit_faces(reference, points, np.full((200, 68), 9))
    assert not any(fits.fault)
    assert geodesic_deg(fits.pose.rotation, truth).max() < 4
    # A face's fit does not depend on its batch, so every camera gets the same one.
    alone = fit_faces(reference, points[7:8], np.full((1, 68), 9))
    np.testing.assert_allclose(alone.pose.rotation[0], fits.pose.rotation[7], atol=1e-12)


def test_a_displaced_mouth_and_nose_tip_are_mended(tmp_path):
    true = actor(angles=(30, 10, 0))
    points = true.landmarks_cm
    points[48:68] += (6, 0, 9)
    points[30] += (8, 0, 0)
    clean = one_frame(tmp_path, *people(true)).heads["cube"]
    store = one_frame(tmp_path, [(0, points)], [(0, true.joints_cm)])
    np.testing.assert_allclose(store.heads["cube"], clean, atol=0.1)
    assert np.isnan(store.heads["landmarks"][0, [30, *range(48, 68)]]).all()


def only(points, kept):
    return np.where(np.isin(np.arange(70), kept)[:, None], points, np.nan)


@pytest.mark.parametrize(
    ("spoil", "note"),
    [
        (lambda p: p + np.random.default_rng(0).normal(0, 4, p.shape), "bad_fit: only"),
        (lambda p: p + np.random.default_rng(0).normal(0, 0.8, p.shape), "bad_fit: residual"),
        (lambda p: p.mean(axis=0) + 1.8 * (p - p.mean(axis=0)), "bad_fit: scale"),
        (lambda p: only(p, range(48, 68)), "bad_fit: the sound landmarks cover too little"),
        (lambda p: only(p, [0, 1, 30]), "few_landmarks"),
        (lambda p: 0 * p + p[30], "bad_fit"),
    ],
)
def test_a_bad_face_is_an_ignore_box_and_spares_the_image(tmp_path, spoil, note):
    faces, bodies = people(actor(-50), actor(50))
    clean_box = one_frame(tmp_path, faces, bodies).heads["box_xyxy"][1]
    store = one_frame(tmp_path, [faces[0], (1, spoil(faces[1][1]))], bodies)
    assert store.heads["ignore"].tolist() == [False, True]
    assert store.heads["note"][1].startswith(note)
    assert np.isnan(store.heads["rotation"][1]).all()
    np.testing.assert_allclose(store.heads["box_xyxy"][1], clean_box, atol=12)


def test_a_face_from_two_cameras_must_agree_with_its_body(tmp_path):
    turned, body = actor(angles=(50, 0, 0)).landmarks_cm, [(0, actor().joints_cm)]
    assert "degrees from the body" in notes(one_frame(tmp_path, [face_record(0, turned, views=2)], body))["0"]
    assert notes(one_frame(tmp_path, [face_record(0, turned, views=12)], body)) == {"0": ""}


def test_bodies_are_matched_by_position_and_a_lone_one_is_ignored(tmp_path):
    left, right, third = actor(-60), actor(60), actor(0, 50)
    faces = [(1, left.landmarks_cm), (2, right.landmarks_cm)]
    store = one_frame(tmp_path, faces, [(2, left.joints_cm), (7, right.joints_cm), (1, third.joints_cm)])
    assert notes(store) == {"1": "", "2": "", "b1": "body_only"}
    box = store.heads["box_xyxy"][2]
    assert box[2] - box[0] == pytest.approx(FOCAL_PX * 25 / 320, rel=0.02)
    assert (box[0] + box[2]) / 2 == pytest.approx(0.49 * 1920, abs=1)


def test_heads_and_torsos_hide_only_what_is_behind_them(tmp_path):
    in_line = one_frame(tmp_path, *people(actor(z=-60), actor(z=60)), camera_count=2)
    assert in_line.heads["note"].tolist() == ["", "hidden", "hidden", ""]
    assert in_line.heads["hidden_fraction"].tolist() == [0, 1, 1, 0]
    assert np.isfinite(in_line.heads["cube"]).all()

    child = actor(z=60, y=-100)
    assert notes(one_frame(tmp_path, *people(actor(z=-30), child))) == {"0": "", "1": "hidden"}
    faces, bodies = people(actor(z=-30), child)
    assert notes(one_frame(tmp_path, faces[1:], bodies)) == {"1": "hidden", "b0": "body_only"}
    assert notes(one_frame(tmp_path, *people(actor(z=-330), actor()))) == {"1": ""}  # Behind the camera.

    shares = [
        one_frame(tmp_path, *people(actor(x, -40), actor())).heads["hidden_fraction"][1]
        for x in (4, 8, 12, 25)
    ]
    assert shares[0] > shares[1] > shares[2] > shares[3] == 0
    assert shares[1] == pytest.approx(0.5, abs=0.12)  # The near head's edge is on the far head's middle.


def test_heads_at_and_past_the_edge(tmp_path):
    store = one_frame(tmp_path, *people(actor(165), actor(-174), actor(230), actor(z=-400), actor(510)))
    assert notes(store) == {"0": "", "1": "cut_by_edge"}
    assert reasons(store) == {f"seq/00_00/00000000#{n}": "out_of_view" for n in (2, 3, 4)}


def test_no_pose_is_lost_to_an_euler_rule(tmp_path):
    scene = people(actor(-50), actor(50, angles=(10, 20, 120)))
    assert notes(one_frame(tmp_path, *scene)) == {"0": "", "1": ""}


def test_repeated_ids_and_repeated_heads(tmp_path):
    left, right = actor(-50), actor(50)
    bodies = [(0, left.joints_cm), (1, right.joints_cm), (2, right.joints_cm + 1)]
    store = one_frame(tmp_path, [(0, left.landmarks_cm), (0, right.landmarks_cm)], bodies)
    assert notes(store) == {"0": "", "0_2": ""}
    assert list(reasons(store).values()) == ["duplicate"]
    conflict = one_frame(tmp_path, [(0, left.landmarks_cm), (1, actor(-50, angles=(40, 0, 0)).landmarks_cm)])
    assert "of the same head" in conflict.heads["note"].item()
