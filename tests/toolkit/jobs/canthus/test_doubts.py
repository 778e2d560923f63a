"""What must not pass for a reading: a bad pixel, keypoints that are off, and a black-hot picture."""

import json

import cv2
import numpy as np
import pytest
from support.canthus import LEFT_C, centikelvin, grey8, read_rows, scene, with_glasses, write_keypoints

from hpe_convert.jobs.canthus import CanthusMeter, canthus
from hpe_convert.synth.faces import keypoints_of
from hpe_convert.synth.thermal import UNIT, thermal_faces
from hpe_datasets.io.radiometric import to_grey8


@pytest.fixture(scope="module")
def face():
    return next(thermal_faces(1, max_yaw_deg=15))


@pytest.fixture(scope="module")
def meter():
    return CanthusMeter(UNIT)


@pytest.mark.parametrize("px_per_mm", [0.24, 0.5, 1.2])
def test_no_hot_or_dead_pixel_moves_a_reading(px_per_mm, meter):
    view = scene(px_per_mm=px_per_mm)
    frame = centikelvin(cv2.GaussianBlur(view.celsius, (0, 0), 0.6))
    (sound,) = meter.measure(frame, view.keypoints)
    places = [*(sound.reading.refined[1] + np.mgrid[-2:3, -2:3].reshape(2, -1).T), (0, 0), (160, 130)]
    for x, y in np.array(places, int):
        for value in (0, frame[y, x] + 150, frame[y, x] + 600, 65535):
            spoilt = frame.copy()
            spoilt[y, x] = value
            assert meter.measure(spoilt, view.keypoints)[0].celsius == pytest.approx(sound.celsius, abs=0.3)


def test_a_lone_unknown_pixel_is_mended():
    view = scene()
    view.celsius[tuple(view.canthi[1, ::-1].round().astype(int))] = np.nan
    (found,) = CanthusMeter("celsius").measure(view.celsius, view.keypoints)
    assert found.celsius == pytest.approx(LEFT_C, abs=0.1)


@pytest.mark.parametrize("shift_mm", [(0, -45), (0, -20), (0, 20), (0, 60), (0, 100), (30, 0), (-20, 20)])
def test_keypoints_that_are_off_give_no_reading(shift_mm, face, meter):
    (sound,) = meter.measure(face.pixels, keypoints_of(face))
    (off,) = meter.measure(face.pixels, keypoints_of(face) + np.multiply(shift_mm, sound.location.px_per_mm))
    assert (sound.reason, off.reason) == ("", "keypoints_off")


def test_keypoints_that_fit_no_head_have_their_own_reason(meter):
    view = scene()
    points = view.keypoints.copy()
    points[3:] += (0, 160), (0, -160)
    (found,) = meter.measure(centikelvin(view.celsius), points)
    assert found.reason == "keypoints_misfit"
    assert found.location.misfit_mm > 8


def test_black_hot_pictures_are_inverted():
    view, meter = scene(), CanthusMeter()
    bare, glasses = grey8(view.celsius), grey8(with_glasses(view))
    (white,), (black,) = (meter.measure(frame, view.keypoints) for frame in (bare, ~bare))
    assert (white.is_black_hot, black.is_black_hot) == (False, True)
    assert black.reading.value == white.reading.value
    assert meter.measure(~glasses, view.keypoints)[0].reason in ("glasses", "dark_face")
    assert CanthusMeter(polarity="black-hot").measure(~glasses, view.keypoints)[0].reason == "glasses"
    assert CanthusMeter(polarity="white-hot").measure(~bare, view.keypoints)[0].reason


def test_the_detector_reads_a_black_hot_file(face, detector, tmp_path):
    for name, picture in (
        ("white.png", to_grey8(face.pixels) // 2),
        ("black.png", ~(to_grey8(face.pixels) // 2)),
    ):
        cv2.imwrite(str(tmp_path / name), picture)
    black, white = read_rows(canthus(tmp_path, tmp_path / "out", workers=1).table)
    assert (black.pop("polarity"), white.pop("polarity")) == ("black-hot", "white-hot")
    assert black | {"image": "white.png"} == white
    assert float(black["right_x"]) == pytest.approx(face.landmarks[39, 0], abs=4)


def test_a_face_before_a_hot_wall_is_not_inverted():
    view = scene()
    frame = grey8(np.where(view.celsius < 23, 40, view.celsius), white_c=42)
    (found,) = CanthusMeter().measure(frame, view.keypoints)
    assert not found.is_black_hot
    assert found.reason or found.reading.value == pytest.approx((LEFT_C - 20) / 22 * 255, abs=2)


def test_a_masked_face_is_found_and_read(face, detector, meter):
    frame, points = face.pixels.copy(), face.landmarks[:, :2]
    cv2.fillPoly(frame, [points[[*range(1, 16), 28]].round().astype(np.int32)], 30_050)
    (found,) = meter.measure(cv2.GaussianBlur(frame, (0, 0), 0.7))
    assert found.celsius == pytest.approx(meter.measure(face.pixels, keypoints_of(face))[0].celsius, abs=0.3)


@pytest.mark.parametrize("names", [("right_canthus", "left_canthus"), ("right", "left")])
def test_a_table_of_canthi_serves_as_keypoints(names, tmp_path):
    view = scene((8, 5, 10))
    np.save(tmp_path / "a.npy", view.celsius)
    header = ",".join(f"{name}_{axis}" for name in names for axis in "xy")
    (tmp_path / "k.csv").write_text(f"image,{header}\na.npy,{','.join(map(str, view.canthi.ravel()))}\n")
    result = canthus(tmp_path / "a.npy", tmp_path / "out", keypoints=tmp_path / "k.csv", unit="celsius")
    (row,) = read_rows(result.table)
    assert float(row["celsius"]) == pytest.approx(LEFT_C, abs=0.1)
    assert [float(row["left_x"]), float(row["left_y"])] == pytest.approx(view.canthi[1], abs=0.01)


def test_a_row_gives_the_scale_and_the_regions_size_and_mean(tmp_path):
    view = scene(px_per_mm=0.8)
    np.save(tmp_path / "a.npy", view.celsius)
    points = write_keypoints(tmp_path / "k.csv", [("a", view.keypoints)])
    (row,) = read_rows(canthus(tmp_path / "a.npy", tmp_path / "out", keypoints=points, unit="celsius").table)
    hull = np.array(json.loads(row["left_region_k4"]), np.float32)
    assert float(row["px_per_mm"]) == pytest.approx(0.8, abs=0.01)
    assert int(row["left_region_pixels"]) == pytest.approx(cv2.contourArea(hull), rel=0.25)
    assert 34 < float(row["left_region_mean"]) < float(row["left_reading"])
