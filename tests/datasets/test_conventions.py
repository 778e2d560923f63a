import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpe_convert.metrics import angle_error_deg, constant_offset, geodesic_deg, nme_percent
from hpe_datasets.conventions import CONVENTIONS, angles_to_matrix, from_matrix, matrix_to_angles, to_matrix
from hpe_datasets.errors import InputError
from hpe_datasets.rotations import is_rotation, nearest_rotation, turn_to_ray

YAW, PITCH, ROLL = 68.15524, 26.93274, 17.24367
WORKED = np.array([(0.35537, -0.11030, 0.92820), (-0.13724, 0.97609, 0.16854), (-0.92460, -0.18728, 0.33174)])
F = np.diag([1, -1, -1])


def euler(order, *angles_deg):
    return Rotation.from_euler(order, angles_deg, degrees=True).as_matrix()


def as_each_source_writes_it():
    """The worked rotation in every convention, made with SciPy from each source's own definition."""
    rotation = Rotation.from_matrix(WORKED)
    c, b, a = rotation.as_euler("ZYX", degrees=True)
    model_view = np.eye(4)
    model_view[:3, :3] = F @ WORKED @ F
    return {
        **dict.fromkeys(["300w-lp", "fsanet", "headcube3d", "biwi-plus-ypr"], (YAW, PITCH, ROLL)),
        **dict.fromkeys(["directmhp", "img2pose-biwi"], (PITCH, YAW, ROLL)),
        **dict.fromkeys(["matrix", "biwi-txt"], WORKED),
        **dict.fromkeys(["opentrack", "quaternion-xyzw"], rotation.as_quat(canonical=True)),
        "300w-lp-radians": np.radians([YAW, PITCH, ROLL]),
        "pose-para": np.radians([PITCH, YAW, ROLL]),
        "opal": (-YAW, PITCH, ROLL),
        "openface": rotation.as_euler("XYZ"),
        "py-feat": rotation.inv().as_euler("xyz", degrees=True)[[0, 2, 1]] * (1, -1, -1),
        "biwi-bin": (a, b, c),
        "biwi-plus-pyr": (a, -b, -c),
        "matrix-transposed": WORKED.T,
        "300w-lp-matrix": euler("XYZ", -PITCH, -YAW, -ROLL),
        "6drepnet": euler("ZYX", ROLL, YAW, PITCH),
        "dad-3dheads": model_view,
        "quaternion-wxyz": np.roll(rotation.as_quat(canonical=True), 1),
        "img2pose": rotation.as_rotvec(),
    }


@pytest.mark.parametrize("name", CONVENTIONS)
def test_worked_case(name):
    values = as_each_source_writes_it()[name]
    np.testing.assert_allclose(to_matrix(values, name), WORKED, atol=2e-5)
    np.testing.assert_allclose(from_matrix(WORKED, name), values, atol=2e-3)


@pytest.mark.parametrize(
    "name", [*CONVENTIONS, "Ry(yaw) Rx(-pitch) Rz(roll)", "rz(-roll)*rx(pitch)*ry(yaw) radians"]
)
@pytest.mark.parametrize("shape", [(), (0,), (5,), (20, 3, 4)])
def test_round_trip_in_any_batch_shape(name, shape):
    rotations = Rotation.random(240, random_state=1).as_matrix()[: int(np.prod(shape))].reshape(*shape, 3, 3)
    np.testing.assert_allclose(to_matrix(from_matrix(rotations, name), name), rotations, atol=1e-12)


@pytest.mark.parametrize("name", CONVENTIONS)
def test_unknown_rotations_stay_unknown(name):
    back = to_matrix(from_matrix(np.stack([WORKED, np.full((3, 3), np.nan)]), name), name)
    assert np.isfinite(back[0]).all()
    assert np.isnan(back[1]).all()


def test_biwi_bin_worked_case():
    rotation = to_matrix([41.50347, -62.06395, -12.80173], "biwi-bin")
    np.testing.assert_allclose(rotation[0], (0.45684, -0.404949, -0.792031), atol=1e-5)
    np.testing.assert_allclose(matrix_to_angles(rotation), (-52.3757, -54.9199, 41.5542), atol=1e-3)


def test_signs_of_the_standard_angles():
    def nose(*angles):
        return -angles_to_matrix(angles)[:, 2]

    assert nose(30, 0, 0)[0] < 0, "positive yaw turns the nose to the image's left"
    assert nose(0, 30, 0)[1] < 0, "positive pitch looks up"
    assert angles_to_matrix((0, 0, 30))[1, 0] > 0, "positive roll is clockwise"


def test_rear_views_keep_their_yaw():
    np.testing.assert_allclose(matrix_to_angles(angles_to_matrix((150, 20, -10))), (150, 20, -10))


@pytest.mark.parametrize("yaw", [90, -90, 90 - 1e-9, 90 + 1e-6, 89.999])
def test_gimbal_lock_keeps_the_rotation(yaw):
    rotation = angles_to_matrix((yaw, 35, -20)).astype(np.float32)
    assert geodesic_deg(angles_to_matrix(matrix_to_angles(rotation)), rotation) < 1e-4


@pytest.mark.parametrize("name", ["hopenet?", "Rx(yaw) Rx(pitch) Rz(roll)", "Rx(yaw) Ry(yaw) Rz(roll)"])
def test_an_unknown_convention_lists_the_choices(name):
    with pytest.raises(InputError, match="300w-lp"):
        to_matrix((0, 0, 0), name)


def test_a_wrong_shape_is_named():
    with pytest.raises(InputError, match=r"\(\.\.\., 3\), got \(2, 4\)"):
        angles_to_matrix(np.zeros((2, 4)))


def test_a_head_that_looks_at_the_camera_from_the_side_is_frontal_on_its_ray():
    position = (np.sin(np.radians(20)), 0, np.cos(np.radians(20)))
    np.testing.assert_allclose(turn_to_ray(angles_to_matrix((20, 0, 0)), position), np.eye(3), atol=1e-12)
    shortest, _ = Rotation.align_vectors([(0, 0, 1)], [(3, -2, 7)])
    np.testing.assert_allclose(turn_to_ray(WORKED, (3, -2, 7)), shortest.as_matrix() @ WORKED, atol=1e-12)


def test_mirrors_and_scaled_matrices_are_not_rotations():
    assert is_rotation([WORKED, -WORKED, 1.1 * WORKED, WORKED * np.nan]).tolist() == [
        True,
        False,
        False,
        False,
    ]
    np.testing.assert_allclose(nearest_rotation(1.1 * WORKED), WORKED, atol=1e-5)


def test_metrics():
    first, second = Rotation.random(50, random_state=2), Rotation.random(50, random_state=3)
    expected = np.degrees((first.inv() * second).magnitude())
    np.testing.assert_allclose(geodesic_deg(first.as_matrix(), second.as_matrix()), expected)
    assert angle_error_deg([179, 0], [-179, 180]).tolist() == [2, 180]
    offset = euler("XYZ", 6, 0, 1)
    np.testing.assert_allclose(
        constant_offset(first.as_matrix(), first.as_matrix() @ offset), offset, atol=1e-12
    )
    assert nme_percent([(3, 4), (0, 1), (np.nan, 0)], np.zeros((3, 2)), 60) == 5
