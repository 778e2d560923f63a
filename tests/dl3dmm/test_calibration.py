import json
from dataclasses import replace

import numpy as np
import pytest

import dl3dmm
from dl3dmm import CANTHI, INNER

SUBJECTS = np.arange(60) // 2


@pytest.fixture(scope="module")
def annotated(faces):
    """Annotators who put each canthus 3 mm outwards, and no mouth."""
    rotation, landmarks = faces[0], faces[1].copy()
    landmarks[:, 39] -= 2 * 3 * rotation[:, :2, 0]
    landmarks[:, 42] += 2 * 3 * rotation[:, :2, 0]
    landmarks[:, 48:] = np.nan
    return landmarks


@pytest.fixture(scope="module")
def calibration(head, annotated):
    return dl3dmm.estimate_calibration(head, annotated, SUBJECTS)


def test_the_annotators_offset_is_found(calibration):
    np.testing.assert_allclose(calibration.offsets_mm[list(CANTHI), :2], [[-3, 0], [3, 0]], atol=0.6)
    assert np.isnan(calibration.offsets_mm[48:]).all() and np.isnan(calibration.offsets_mm[:17]).all()
    assert (calibration.frames, calibration.subjects) == (60, 30)


def test_the_mesh_follows_and_keeps_its_size_and_origin(head, calibration):
    warped = calibration.apply(head)
    moved = (warped.mean_landmarks - head.mean_landmarks)[17:48]
    np.testing.assert_allclose(moved, (calibration.offsets_mm - calibration.offsets_mm[30])[17:48], atol=1e-3)
    ring = dl3dmm.canthus_regions(head).rings[1][0]
    np.testing.assert_allclose((warped.mean - head.mean)[ring, 0], 3, atol=1)
    np.testing.assert_allclose(np.ptp(warped.mean, axis=0), np.ptp(head.mean, axis=0), rtol=0.04)


def test_canthi_that_are_left_out_are_predicted_better(head, annotated):
    warped = dl3dmm.estimate_calibration(head, annotated[:40], SUBJECTS[:40]).apply(head)
    without = annotated[40:].copy()
    without[:, CANTHI] = np.nan
    before, after = (
        np.linalg.norm(dl3dmm.fit_landmarks(model, without).landmarks - annotated[40:], axis=2)[
            :, CANTHI
        ].mean()
        for model in (head, warped)
    )
    assert after < before / 2


def test_order_and_unusable_frames_change_nothing(head, annotated, calibration):
    landmarks = np.concatenate([annotated[::-1], np.full((3, 68, 2), np.nan)])
    again = dl3dmm.estimate_calibration(head, landmarks, [*SUBJECTS[::-1], 99, 99, 99])
    np.testing.assert_array_equal(again.offsets_mm, calibration.offsets_mm)


def test_wild_points_do_not_move_it(head, annotated, calibration):
    wild = annotated.copy()
    wild[::10, 39] += 150
    offsets = dl3dmm.estimate_calibration(head, wild, SUBJECTS).offsets_mm
    assert np.nanmax(np.abs(offsets - calibration.offsets_mm)[INNER]) < 0.5


@pytest.mark.parametrize(("frames", "subjects"), [(0, 1), (1, 1), (29, 29), (60, 4)])
def test_too_little_data_gives_none(head, annotated, frames, subjects):
    assert dl3dmm.estimate_calibration(head, annotated[:frames], np.arange(frames) % subjects) is None


def test_a_saved_calibration_gives_the_same_mesh_for_its_own_model_only(head, calibration, tmp_path):
    calibration.save(tmp_path / "c.json")
    loaded = dl3dmm.load_calibration(tmp_path / "c.json")
    np.testing.assert_array_equal(loaded.apply(head).mean, calibration.apply(head).mean)
    with pytest.raises(dl3dmm.ModelError, match="another model"):
        loaded.apply(replace(head, mean=head.mean * 1.1))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "format 2 is not known"),
        ({"offsets_mm": [[0, 0]] * 68}, "not a landmark calibration"),
        ({"offsets_mm": [[0, 0, 900]] * 68}, "over 50 mm"),
        ({"offsets_mm": [[None] * 3] * 68}, "no offsets"),
    ],
)
def test_a_bad_calibration_file_is_refused(calibration, tmp_path, change, cause):
    path = tmp_path / "c.json"
    calibration.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(dl3dmm.ModelError, match=f"c.json: .*{cause}"):
        dl3dmm.load_calibration(path)
