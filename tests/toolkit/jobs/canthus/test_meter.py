import cv2
import numpy as np
import pytest
from support.canthus import LEFT_C, RIGHT_C, centikelvin, grey8, scene, with_glasses

from hpe_convert.jobs.canthus import CanthusMeter
from hpe_datasets.errors import InputError
from hpe_datasets.io.radiometric import to_grey8


def measure(frame, keypoints, unit="celsius", **options):
    (face,) = CanthusMeter(unit, **options).measure(frame, keypoints)
    return face


def test_a_frontal_face_reads_its_warmer_canthus_and_not_the_blackbody():
    view = scene()
    frame = view.celsius.copy()
    frame[20:60, 250:290] = 40
    face = measure(centikelvin(frame), view.keypoints, "centikelvin")
    assert face.reading.sides == pytest.approx((RIGHT_C, LEFT_C), abs=0.1)
    assert face.celsius == face.reading.sides[1]
    assert face.reading.face_max == pytest.approx(LEFT_C, abs=0.1)
    assert face.location.canthi[0, 0] < face.location.canthi[1, 0]  # The subject's right is the image's left.


@pytest.mark.parametrize("px_per_mm", [1.0, 1.6])
def test_a_clipped_canthus_is_refined_to_the_middle_of_its_plateau(px_per_mm):
    view = scene(px_per_mm=px_per_mm)
    frame = grey8(view.celsius)
    for canthus in view.canthi.round().astype(int).tolist():
        cv2.circle(frame, canthus, round(9 * px_per_mm), 255, -1)
    face = measure(frame, view.keypoints, None)
    assert face.reason == "saturated"
    assert np.linalg.norm(face.reading.refined - view.canthi, axis=1).max() < 2.5 * px_per_mm


def test_the_face_maximum_may_lie_elsewhere_and_one_hot_pixel_is_smoothed_away():
    view = scene(px_per_mm=1.3)
    frame = view.celsius.copy()
    frame[160:175, 150:170] = 38
    frame[tuple(view.canthi[1, ::-1].round().astype(int))] = 39
    face = measure(frame, view.keypoints)
    assert face.celsius == pytest.approx(LEFT_C, abs=0.2)
    assert face.reading.face_max == pytest.approx(38, abs=0.05)
    assert 160 <= face.reading.face_max_xy[1] <= 175


def test_refinement_finds_a_spot_beside_the_canthus():
    view = scene()
    y, x = np.mgrid[:240, :320]
    spot = view.canthi[0].round() + np.array([3, -2])
    face = measure(view.celsius + 2 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / 8), view.keypoints)
    np.testing.assert_array_equal(face.reading.refined[0], spot)


@pytest.mark.parametrize("missing", [[], [3], [3, 4], [0, 3]])
def test_pose_and_canthi_from_five_four_or_three_points(missing):
    meter = CanthusMeter("celsius")
    for angles in np.random.default_rng(1).uniform((25, -15, -25), (50, 15, 25), (5, 3)):
        view = scene(angles)
        points = view.keypoints.copy()
        points[missing] = np.nan
        (face,) = meter.measure(view.celsius, points)
        assert face.euler_deg == pytest.approx(angles, abs=1)
        assert face.location.canthi == pytest.approx(view.canthi, abs=0.5)


def test_the_papers_affine_camera_follows_a_stretch_and_needs_four_points():
    view = scene((15, 10, 5))
    points = view.keypoints * (1.2, 0.9)
    face = measure(view.celsius, points, protocol="paper")
    assert face.location.canthi == pytest.approx(view.canthi * (1.2, 0.9), abs=0.01)
    points[3:] = np.nan
    assert measure(view.celsius, points, protocol="paper").reason == "too_few_points"


@pytest.mark.parametrize(("yaw", "visible"), [(0, [True, True]), (58, [False, True]), (-58, [True, False])])
def test_the_far_canthus_hides(yaw, visible):
    view = scene((yaw, 0, 0))
    assert (view.keypoints[2, 0] < view.keypoints[:2, 0].mean() - 1) == (
        yaw > 0
    )  # The nose points image-left.
    face = measure(view.celsius, view.keypoints, max_turn_deg=80)
    assert face.location.visible.tolist() == visible
    assert [why != "hidden" for why in face.reading.side_reasons] == visible
    assert face.celsius == pytest.approx(LEFT_C if visible[1] else RIGHT_C, abs=0.2)


def cool_canthi(view):
    frame = view.celsius.copy()
    for point in view.canthi.round().astype(int).tolist():
        cv2.circle(frame, point, 17, 31.5, -1)
    return frame + np.random.default_rng(0).normal(0, 0.02, frame.shape)


@pytest.mark.parametrize(
    ("reason", "shot", "change", "unit"),
    [
        ("", {"euler_deg": (28, 0, 0)}, None, "celsius"),
        ("turned", {"euler_deg": (32, 0, 0)}, None, "celsius"),
        ("tilted", {"euler_deg": (0, 50, 0)}, None, "celsius"),
        ("", {"px_per_mm": 0.27}, None, "celsius"),
        ("too_small", {"px_per_mm": 0.15}, None, "celsius"),
        ("glasses", {}, with_glasses, "celsius"),
        ("glasses", {}, lambda view: grey8(with_glasses(view)), None),
        ("saturated", {}, lambda view: grey8(view.celsius, white_c=35.8), None),
        ("saturated", {}, lambda view: np.minimum(view.celsius, 34), "celsius"),
        ("cold", {}, cool_canthi, "celsius"),
        ("out_of_range", {}, lambda view: view.celsius + 11, "celsius"),
        ("wrong_unit", {}, lambda view: view.celsius * 1.8 + 32, "celsius"),
        ("missing_pixels", {}, lambda view: np.where(view.celsius > 35, np.nan, view.celsius), "celsius"),
        ("outside_frame", {"nose_xy": (160, 20)}, None, "celsius"),
        ("outside_frame", {"nose_xy": (900, 900)}, None, "celsius"),
    ],
)
def test_refusals_keep_the_positions(reason, shot, change, unit):
    view = scene(**shot)
    face = measure(change(view) if change else view.celsius, view.keypoints, unit)
    assert face.reason == reason
    assert np.isnan(face.reading.value) == bool(reason)
    assert face.location.canthi == pytest.approx(view.canthi, abs=0.5)


def test_degrees_need_a_unit_and_more_than_eight_bits():
    view = scene()
    face = measure(grey8(view.celsius), view.keypoints, None)
    assert (face.unit, face.celsius) == ("intensity", None)
    assert face.reading.value == pytest.approx((LEFT_C - 20) / 18 * 255, abs=1.5)
    with pytest.raises(InputError, match="8-bit"):
        measure(grey8(view.celsius), view.keypoints)


def test_points_at_random_never_raise_and_never_read_the_room():
    view, meter, rng = scene(), CanthusMeter("celsius"), np.random.default_rng(2)
    for _ in range(300):
        points = rng.uniform(-0.2, 1.2, (5, 2)) * rng.choice([0, 1e-3, 30, 300, 1e7, 1e30])
        points[rng.random(5) < 0.2] = np.nan
        (face,) = meter.measure(view.celsius, points)
        assert face.reason or face.celsius > 30


def test_the_window_is_a_median_for_each_person():
    first, second = scene(nose_xy=(80, 130)), scene(nose_xy=(240, 130))
    meter, windows = CanthusMeter("celsius", window_frames=3), []
    for number, extra in enumerate([0, 0.2, 3, 0.4, 0.6]):
        frame = np.maximum(first.celsius + extra, second.celsius)
        faces = meter.update(frame, np.array([first.keypoints, second.keypoints])[:: (-1) ** number])
        windows.append([face.window_value - LEFT_C for face in sorted(faces, key=lambda face: face.face)])
    expected = [[np.nan] * 2] * 2 + [[0.2, 0], [0.4, 0], [0.6, 0]]
    np.testing.assert_allclose(windows, expected, atol=0.1)
    assert np.isnan(meter.update(with_glasses(first), first.keypoints)[0].window_value)
    meter.cut()
    (newcomer,) = meter.update(first.celsius, first.keypoints)
    assert newcomer.face == 2
    assert np.isnan(newcomer.window_value)


@pytest.mark.parametrize(
    "options", [{"unit": "rankine"}, {"ring": 5}, {"protocol": "x"}, {"max_turn_deg": np.nan}]
)
def test_bad_options(options):
    with pytest.raises(InputError):
        CanthusMeter(**options)


def test_a_crops_padding_neither_hides_glasses_nor_washes_out_the_picture():
    view = scene()
    bare, glasses = (centikelvin(frame) for frame in (view.celsius, with_glasses(view)))
    bare[:, :50] = glasses[:, :50] = 0
    bare[:, 50] = glasses[:, 50] = 9000  # As resizing leaves it.
    assert measure(bare, view.keypoints, None).reason == ""
    assert measure(glasses, view.keypoints, None).reason == "glasses"
    picture = to_grey8(bare)
    assert picture[5, 300] < 10 and picture[130, 160] > 180
    assert not bare[:, :50].any()
