"""A canthus that is hardly larger than a pixel: it keeps its warmth, and a bad pixel does not pass for it."""

from itertools import product
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from support.cameras import matrix_text
from support.canthus import read_rows, write_keypoints

import dl3dmm
from hpe_convert.finders.thermal_faces import FoundFace
from hpe_convert.jobs.canthus import CanthusMeter, canthus
from hpe_convert.jobs.canthus.repair import with_true_peaks
from hpe_convert.synth.faces import keypoints_of
from hpe_convert.synth.thermal import thermal_faces
from hpe_datasets.records import EDGE_MM

SCALES_PX_PER_MM = (0.23, 0.27, 0.33, 0.45, 0.6, 0.9)


def shot(face, px_per_mm, blur_px, rng):
    """A large face through a small camera: degrees, keypoints, and the peak at the canthi before sampling."""
    zoom = px_per_mm * EDGE_MM / face.edge_px
    optical = cv2.GaussianBlur(face.pixels.astype(np.float32) / 100 - 273.15, (0, 0), blur_px / zoom)
    reach = round(10 * face.edge_px / EDGE_MM)
    peak = max(
        optical[y - reach : y + reach, x - reach : x + reach].max()
        for x, y in face.landmarks[[39, 42], :2].round().astype(int)
    )
    shift, size = rng.uniform(0, 1, 2), np.round(zoom * np.array(optical.shape[::-1])).astype(int)
    frame = cv2.warpAffine(optical, np.c_[zoom * np.eye(2), shift], size, borderMode=cv2.BORDER_REPLICATE)
    frame += 0.04 * rng.standard_normal(frame.shape, np.float32)
    return frame, zoom * keypoints_of(face) + shift, peak


@pytest.fixture(scope="module")
def faces():
    return list(thermal_faces(4, max_yaw_deg=20, size_wh=(480, 400)))


@pytest.fixture(scope="module")
def meter():
    return CanthusMeter("celsius")


def test_a_small_face_reads_as_near_its_true_peak_as_a_large_one(faces, meter):
    rng, biases = np.random.default_rng(0), []
    for px_per_mm in SCALES_PX_PER_MM:
        shots = [shot(face, px_per_mm, blur_px, rng) for face in faces for blur_px in (0.5, 0.6, 0.7, 0.8)]
        errors = np.array([meter.measure(frame, points)[0].celsius - peak for frame, points, peak in shots])
        print(f"{px_per_mm} px/mm: mean {errors.mean():.2f}, from {errors.min():.2f} to {errors.max():.2f}")
        assert -0.6 < errors.min() < errors.max() < 0.1
        biases.append(errors.mean())
    assert min(biases) > -0.35
    assert np.ptp(biases) < 0.15


@pytest.mark.parametrize("px_per_mm", SCALES_PX_PER_MM[:4])
def test_no_bad_pixel_on_or_beside_a_sharp_peak_moves_its_reading(px_per_mm, faces, meter):
    rng, moves = np.random.default_rng(1), []
    for face, blur_px in zip(faces, (0.5, 0.6, 0.7, 0.8), strict=True):
        frame, points, _ = shot(face, px_per_mm, blur_px, rng)
        (sound,) = meter.measure(frame, points)
        x, y = sound.reading.refined[np.nanargmax(sound.reading.sides)].astype(int)
        for right, down, error in product((-1, 0, 1), (-1, 0, 1), (-300, 6, 300, np.nan)):
            spoilt = frame.copy()
            spoilt[y + down, x + right] += error
            moves.append(abs(meter.measure(spoilt, points)[0].celsius - sound.celsius))
    print(f"{px_per_mm} px/mm: moved by at most {max(moves):.2f}")
    assert max(moves) <= 0.3


@pytest.mark.parametrize("name", ["frame.tif", "frame.csv"])
def test_a_small_face_in_doubles_or_text_reads_its_peak(name, tmp_path):
    face = next(thermal_faces(1, max_yaw_deg=20, size_wh=(96, 80)))
    celsius = face.pixels / 100 - 273.15
    assert celsius.max() == pytest.approx(35.2, abs=0.1)
    if name.endswith("csv"):
        (tmp_path / name).write_text(matrix_text(celsius))
    else:
        cv2.imwrite(str(tmp_path / name), celsius)
    points = write_keypoints(tmp_path / "k.csv", [(name, keypoints_of(face))])
    (row,) = read_rows(canthus(tmp_path / name, tmp_path / "out", keypoints=points, unit="celsius").table)
    assert float(row["celsius"]) == pytest.approx(35.2, abs=0.3)


@pytest.mark.parametrize(("px_per_mm", "score", "listed"), [(0.15, 0.4, 1), (0.15, 0.2, 0), (0.4, 0.4, 0)])
def test_a_doubtful_face_without_eyes_is_listed_if_it_is_too_small_to_show_them(px_per_mm, score, listed):
    found = FoundFace(px_per_mm * dl3dmm.builtin_head().mean_landmarks + (60, 60, 0), score)
    finder = SimpleNamespace(detect=lambda frame: [found], reset=lambda state: None)
    frame = np.full((120, 120), 22, np.float32)
    cv2.circle(frame, (60, 55), round(90 * px_per_mm), 33, -1)
    faces = CanthusMeter("celsius", detector=finder).measure(frame)
    assert [face.reason for face in faces] == ["too_small"] * listed


def test_a_round_peak_stands_and_a_spike_does_not():
    y, x = np.mgrid[-4:5, -4:5].astype(np.float32)
    dome, spike = 35 - 0.2 * (x**2 + y**2), np.full(x.shape, 33, np.float32)
    spike[4, 4] = 35
    assert with_true_peaks(dome)[4, 4] == 35
    assert with_true_peaks(spike).max() == 33


@pytest.mark.parametrize("bad", [0, 255])
@pytest.mark.parametrize("cold_corners", [([1], [1]), ([1, 3], [1, 3]), ([1, 1], [1, 3])])
def test_a_bad_pixel_beside_cold_corners_makes_no_peak(bad, cold_corners):
    values = np.full((5, 5), 200, np.uint8)
    values[cold_corners], values[2, 2] = 60, bad
    assert with_true_peaks(values).max() == 200


def test_two_bad_pixels_with_one_between_are_both_mended():
    values = np.full((7, 7), 30_000, np.uint16)
    values[3, [2, 4]] = 0, 31_000
    assert with_true_peaks(values).max() == 30_000
