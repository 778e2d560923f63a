import shutil
import zipfile

import numpy as np
import pytest
from support import run_cli

from hpe_convert.finders.weights import BOX_MODEL, MESH_MODEL, SHA256, detector_folder, detector_is_cached
from hpe_convert.jobs.canthus import CanthusMeter
from hpe_convert.metrics import face_size_px, nme_percent
from hpe_convert.synth.thermal import UNIT, thermal_faces


def canthus_error(found, face, shift_xy=(0, 0)):
    landmarks = face.landmarks[:, :2]
    return nme_percent(found.location.canthi, landmarks[[39, 42]] + shift_xy, face_size_px(landmarks))


def test_faces_side_by_side(detector):
    faces = list(thermal_faces(3, max_yaw_deg=25, size_wh=(200, 200)))
    found = CanthusMeter(UNIT).measure(np.hstack([face.pixels for face in faces]))
    assert len(found) == 3
    for number, (one, face) in enumerate(zip(found, faces, strict=True)):
        assert canthus_error(one, face, (200 * number, 0)) < 4
        assert one.euler_deg == pytest.approx(face.euler_deg, abs=10)
        assert one.celsius == pytest.approx(35.7, abs=0.4)


def test_the_papers_protocol_takes_five_of_the_detectors_points(detector):
    face = next(thermal_faces(1, max_yaw_deg=20))
    (found,) = CanthusMeter(UNIT, protocol="paper").measure(face.pixels)
    assert canthus_error(found, face) < 5


@pytest.mark.parametrize("shape", [(2, 2), (3, 900), (120, 160)])
def test_empty_frames_have_no_face(detector, shape):
    meter = CanthusMeter()
    for frame in (np.zeros(shape), np.full(shape, np.nan), np.random.default_rng(0).normal(size=shape)):
        assert meter.measure(frame) == []


def test_tracking_follows_one_face_and_finds_a_second(detector):
    first, second = thermal_faces(2, max_yaw_deg=20, size_wh=(240, 200))
    meter, room = CanthusMeter(UNIT), np.full_like(first.pixels, first.pixels[0, 0])
    for step in range(40):
        found = meter.update(
            np.hstack([np.roll(first.pixels, step, axis=1), second.pixels if step > 2 else room])
        )
        assert found[0].face == 0
        assert canthus_error(found[0], first, (step, 0)) < 4
    assert [face.face for face in found] == [0, 1]
    assert found[0].window_value == pytest.approx(35.7, abs=0.4)
    assert meter.update(np.hstack([room, room])) == []


@pytest.fixture
def wheel(detector, tmp_path, monkeypatch):
    """A wheel with the real files in it, and an empty cache."""
    with zipfile.ZipFile(path := tmp_path / "mediapipe-0.10.21-py3-none-any.whl", "w") as archive:
        for name in SHA256:
            archive.write(detector_folder() / name, f"mediapipe/modules/{name}")
    monkeypatch.setenv("HPE_CONVERT_CACHE", str(tmp_path / "cache"))
    return path


@pytest.mark.parametrize("form", ["wheel", "its folder", "unpacked"])
def test_offline_sources(wheel, tmp_path, form):
    shutil.unpack_archive(wheel, tmp_path / "unpacked", "zip")
    source = {"wheel": wheel, "its folder": tmp_path, "unpacked": tmp_path / "unpacked"}[form]
    assert not detector_is_cached()
    run = run_cli("model", "fetch", "detector", "--from", source)
    assert run.stdout.strip() == str(tmp_path / "cache" / "detector")
    assert detector_is_cached()


def test_other_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("HPE_CONVERT_CACHE", str(tmp_path / "cache"))
    for name in (BOX_MODEL, MESH_MODEL):
        (tmp_path / name).write_bytes(b"something else")
    run = run_cli("model", "fetch", "detector", "--from", tmp_path)
    assert (run.exit_code, "SHA-256" in run.stderr) == (2, True)
