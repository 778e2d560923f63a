import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import dl3dmm
from dl3dmm import INNER, fit_landmarks, fit_points
from hpe_convert.metrics import geodesic_deg

ANY_ROTATION = Rotation.random(100, random_state=1).as_matrix()
both_protocols = pytest.mark.parametrize("protocol", dl3dmm.PROTOCOLS)


@both_protocols
def test_a_worked_pose(head, protocol):
    # A yaw of 30 degrees turns the nose to image left, so points behind it move right.
    x, y, z = head.mean_landmarks.T
    landmarks = 3 * np.stack([np.sqrt(0.75) * x + 0.5 * z, y], axis=1) + (100, 50)
    fit = fit_landmarks(head, landmarks, protocol=protocol)
    np.testing.assert_allclose(fit.rotation, [[0.866, 0, 0.5], [0, 1, 0], [-0.5, 0, 0.866]], atol=1e-3)
    np.testing.assert_allclose(fit.scale, 3, rtol=1e-4)
    np.testing.assert_allclose(
        fit.project([[0, 0, 0], [0, 0, 10]]), [[100, 50, 0], [115, 50, 25.98]], atol=0.01
    )


@both_protocols
def test_the_mean_shape_is_found_in_any_pose(head, protocol):
    fit = fit_landmarks(head, head.mean_landmarks @ ANY_ROTATION[:, :2].mT, protocol=protocol)
    assert geodesic_deg(fit.rotation, ANY_ROTATION).max() < 0.01
    assert np.abs(fit.coefficients).max() < 1e-3


@both_protocols
def test_deforming_explains_varied_faces_and_the_mesh_agrees(head, faces, protocol):
    rotation, landmarks = faces
    fit, rigid = (fit_landmarks(head, landmarks, protocol=protocol, deform=d) for d in (True, False))
    error, rigid_error = (
        np.linalg.norm(f.landmarks - landmarks, axis=2)[:, INNER].mean() for f in (fit, rigid)
    )
    assert error < rigid_error / 4
    assert geodesic_deg(fit.rotation, rotation).mean() < (5 if protocol == "paper" else 3)
    np.testing.assert_allclose(head.landmarks_of(fit.vertices(head))[..., :2], fit.landmarks, atol=0.01)
    assert not rigid.coefficients.any()


def test_the_paper_protocol_matches_the_formulas_one_face_at_a_time(head, faces):
    points, mean = faces[1][0, INNER], head.mean_landmarks[INNER]
    modes, alpha = head.landmark_components[:, INNER], np.zeros(head.n_components)
    for last in [False] * 5 + [True]:
        camera = np.linalg.lstsq(np.c_[mean + np.tensordot(alpha, modes, 1), np.ones(51)], points)[0].T
        if not last:
            scale = np.linalg.norm(camera[:, :3], axis=1).mean()
            design = (modes @ camera[:, :3].T).reshape(len(alpha), -1).T / scale
            residual = (points - mean @ camera[:, :3].T - camera[:, 3]).ravel() / scale
            alpha = np.linalg.solve(design.T @ design + 4 * np.eye(len(alpha)), design.T @ residual)
    fit = fit_landmarks(head, faces[1][0], protocol="paper")
    np.testing.assert_allclose(fit.camera, camera, atol=1e-4)
    np.testing.assert_allclose(fit.coefficients, alpha, atol=1e-4)


@both_protocols
def test_resolution_and_position_change_nothing(head, faces, protocol):
    small, large = (fit_landmarks(head, x, protocol=protocol) for x in (faces[1] / 20, faces[1] * 10 + 5000))
    np.testing.assert_allclose(small.coefficients, large.coefficients, atol=2e-3)
    np.testing.assert_allclose(small.scale * 200, large.scale, rtol=1e-4)


@both_protocols
def test_a_head_gets_the_same_bits_in_any_batch(head, faces, protocol):
    landmarks = np.tile(faces[1], (3, 1, 1))
    landmarks[::4, 48:] = landmarks[5] = np.nan
    together = fit_landmarks(head, landmarks, protocol=protocol)
    vertices = together.vertices(head)
    for rows in (0, 7, 131, slice(9, 20)):
        alone = fit_landmarks(head, landmarks[rows], protocol=protocol)
        np.testing.assert_array_equal(alone.landmarks, together.landmarks[rows])
        np.testing.assert_array_equal(alone.vertices(head), vertices[rows])


@pytest.mark.parametrize("point", [19, 30, 39, 57])
@pytest.mark.parametrize("shift_px", [70, 400, 1e6])
def test_one_wild_landmark_counts_as_missing(head, faces, point, shift_px):
    wild, missing = faces[1].copy(), faces[1].copy()
    wild[:, point] += shift_px
    missing[:, point] = np.nan
    bent, clean = fit_landmarks(head, wild), fit_landmarks(head, missing)
    assert geodesic_deg(bent.rotation, clean.rotation).max() < 0.7
    assert np.abs(bent.landmarks - clean.landmarks)[:, INNER].max() < 1.5


def test_a_wide_open_mouth_is_not_taken_for_wild_points(head):
    jaw_open = head.landmark_components[:, 57, 1].argmax()
    landmarks = (head.mean_landmarks + 4 * head.landmark_components[jaw_open])[:, :2]
    assert landmarks[66, 1] - landmarks[62, 1] > 30
    assert np.abs(fit_landmarks(head, landmarks).landmarks - landmarks)[INNER].max() < 1


def test_the_jaw_is_used_only_when_asked_for(head, faces):
    moved = faces[1][:4].copy()
    moved[:, :17, 1] += 10
    np.testing.assert_array_equal(fit_landmarks(head, moved).camera, fit_landmarks(head, faces[1][:4]).camera)
    assert (fit_landmarks(head, moved, use_jaw=True).landmarks - fit_landmarks(head, moved).landmarks)[
        :, 8, 1
    ].mean() > 3


def test_a_fixed_rotation_is_kept_and_a_wrong_one_shows(head, faces):
    rotation, landmarks = faces
    errors = []
    for held in (rotation, rotation @ np.diag([-1, 1, -1])):
        fit = fit_landmarks(head, landmarks, rotation=held)
        np.testing.assert_array_equal(fit.rotation, held)
        errors.append(np.linalg.norm(fit.landmarks - landmarks, axis=2)[:, INNER].mean(axis=1))
    assert (errors[1] > 5 * errors[0]).all()
    with pytest.raises(ValueError, match="cannot hold a rotation"):
        fit_landmarks(head, landmarks, rotation=rotation, protocol="paper")


@both_protocols
@pytest.mark.filterwarnings("error")
def test_unusable_heads_are_marked_and_spoil_no_other(head, faces, protocol):
    landmarks = faces[1][:6].copy()
    landmarks[0], landmarks[1], landmarks[2, :66], landmarks[3] = np.nan, 7, np.nan, np.inf
    landmarks[4, 40] = np.inf
    fit = fit_landmarks(head, landmarks, protocol=protocol)
    assert fit.ok.tolist() == [False] * 4 + [True] * 2
    assert np.isnan(fit.landmarks[:4]).all() and np.isfinite(fit.landmarks[4:]).all()
    assert fit.visible(head).any(axis=1).tolist() == fit.ok.tolist()
    assert fit_landmarks(head, landmarks[:0], protocol=protocol).vertices(head).shape == (
        0,
        len(head.mean),
        3,
    )


@both_protocols
@pytest.mark.filterwarnings("error")
def test_nonsense_never_raises(head, protocol):
    rng = np.random.default_rng(2)
    landmarks = rng.normal(size=(400, 68, 2)) * 10.0 ** rng.integers(-3, 8, (400, 1, 1))
    landmarks[:50, :, 0] = 3  # On a line.
    landmarks[50:100, 25:] = 0  # Placeholders.
    landmarks[100:150] = rng.integers(0, 2, (50, 68, 2))
    landmarks[rng.random((400, 68)) < rng.random((400, 1)) ** 0.3] = np.nan
    fit = fit_landmarks(head, landmarks, protocol=protocol)
    assert np.isfinite(fit.landmarks[fit.ok]).all()
    np.testing.assert_allclose(np.linalg.det(fit.rotation[fit.ok]), 1, atol=1e-6)


def test_wrong_arguments_are_named(head):
    with pytest.raises(ValueError, match=r"\(\.\.\., 68, 2\), got \(49, 2\)"):
        fit_landmarks(head, np.zeros((49, 2)))
    with pytest.raises(ValueError, match="unknown protocol"):
        fit_landmarks(head, np.zeros((68, 2)), protocol="other")


@both_protocols
@pytest.mark.parametrize("count", [4, 5])
def test_keypoints_give_any_pose(head, protocol, count):
    model = dl3dmm.mean_keypoints(head)
    image = 1.5 * model @ ANY_ROTATION[:, :2].mT + (40, 30)
    given = image.copy()
    given[:, count:] = np.nan
    fit = fit_points(model, given, protocol=protocol)
    assert geodesic_deg(fit.rotation, ANY_ROTATION).max() < 0.01
    np.testing.assert_allclose(fit.landmarks, image, atol=0.01)
    np.testing.assert_allclose(head.keypoints_of(fit[3].vertices(head))[:, :2], image[3], atol=0.01)


def test_three_keypoints_give_the_more_usual_pose_and_fewer_give_none(head, faces):
    model = dl3dmm.mean_keypoints(head)[:3]
    image = model @ faces[0][:, :2].mT
    fit = fit_points(model, image)
    np.testing.assert_allclose(fit.landmarks, image, atol=1e-3)
    assert (geodesic_deg(fit.rotation, faces[0]) < 0.01).mean() > 0.95
    assert not fit_points(model, image, protocol="paper").ok.any()
    assert not fit_points(model, image, weights=[1, 1, 0]).ok.any()


def test_noisy_keypoints_reach_the_least_squares_minimum(head, faces):
    from scipy.optimize import least_squares

    model, weights = dl3dmm.mean_keypoints(head), np.array([1, 0.9, 0.8, 0.1, 0.3])
    image = model @ faces[0][0, :2].T + np.random.default_rng(3).normal(0, 4, (5, 2))

    def residual(p):
        return (
            (p[3] * Rotation.from_rotvec(p[:3]).apply(model)[:, :2] + p[4:] - image).T * np.sqrt(weights)
        ).ravel()

    best = least_squares(residual, [0, 0, 0, 1, 0, 0], ftol=1e-12).x
    fit = fit_points(model, image, weights=weights)
    assert geodesic_deg(fit.rotation, Rotation.from_rotvec(best[:3]).as_matrix()) < 0.01
    np.testing.assert_allclose([fit.scale, *fit.camera[:, 3]], best[3:], atol=1e-3)
