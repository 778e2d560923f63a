import cv2
import numpy as np
import pytest
from support.cameras import r_jpeg
from support.canthus import LEFT_C, centikelvin, grey8, read_rows, scene, write_keypoints

from hpe_convert.jobs.canthus import CanthusMeter, canthus
from hpe_datasets.errors import InputError


@pytest.fixture(scope="module")
def view():
    return scene(px_per_mm=0.5, nose_xy=(60, 65), size_wh=(160, 120))


def with_disc(view, drift_c=0, places=((135, 40),)):
    """A blackbody at 38 C, seen by a camera that reads `drift_c` too much."""
    frame = view.celsius.copy()
    for place in places:
        cv2.circle(frame, place, 8, 38, -1)
    return frame + drift_c


@pytest.mark.parametrize("reference", [38, "38@130,35,140,45", "38@110,10,159,70"])
def test_each_frame_is_corrected_and_keeps_its_raw_value(view, reference, tmp_path):
    drifts = np.array([-3, -2.5, -0.5, 1, 1.5])
    np.save(tmp_path / "a.npy", [centikelvin(with_disc(view, drift)) for drift in drifts])
    points = write_keypoints(tmp_path / "k.csv", [(f"a.npy#{n}", view.keypoints) for n in range(5)])
    options = {"keypoints": points, "unit": "centikelvin", "sequences": "recordings", "reference": reference}
    result = canthus(tmp_path / "a.npy", tmp_path / "out", **options)
    rows, (person,) = read_rows(result.table), read_rows(result.people)
    for name, values in (
        ("celsius", LEFT_C),
        ("raw_celsius", LEFT_C + drifts),
        ("reference_celsius", 38 + drifts),
    ):
        np.testing.assert_allclose([float(row[name]) for row in rows], values, atol=0.1)
    assert float(person["celsius"]) == pytest.approx(LEFT_C, abs=0.1)
    assert float(person["raw_celsius"]) == pytest.approx(LEFT_C - 0.5, abs=0.1)


@pytest.mark.parametrize(("cover_c", "rows"), [(33, slice(20, 60)), (24, slice(20, 60)), (34, slice(20, 41))])
def test_a_covered_blackbody_gives_only_the_raw_value(view, cover_c, rows):
    meter, covered = CanthusMeter("celsius", reference=38), with_disc(view, 1)
    covered[rows, 115:155] = cover_c
    before, during, after = (
        meter.update(frame, view.keypoints)[0] for frame in (with_disc(view, 1), covered, with_disc(view, 1))
    )
    assert (during.celsius, during.reason) == (None, "reference_covered")
    assert during.raw_celsius == pytest.approx(LEFT_C + 1, abs=0.1)
    assert before.celsius == after.celsius == pytest.approx(LEFT_C, abs=0.1)


def test_a_bad_pixel_on_the_blackbody_changes_nothing(view):
    meter = CanthusMeter("celsius", reference=38)
    for value in (-273, 44, 380):
        frame = with_disc(view)
        frame[40, 135] = value
        assert meter.measure(frame, view.keypoints)[0].celsius == pytest.approx(LEFT_C, abs=0.1)


@pytest.mark.parametrize("places", [(), ((135, 40), (135, 90))])
def test_no_disc_or_two_are_no_reference(view, places):
    (found,) = CanthusMeter("celsius", reference=38).measure(with_disc(view, 0, places), view.keypoints)
    assert (found.celsius, found.reason) == (None, "no_reference")


@pytest.mark.parametrize("reference", ["warm", "311", "38@1,2,3", "38@9,9,1,1", "nan"])
def test_bad_references(reference):
    with pytest.raises(InputError, match="--reference must be"):
        CanthusMeter("celsius", reference=reference)


def test_a_reference_needs_degrees(view):
    with pytest.raises(InputError, match="give --unit"):
        CanthusMeter(reference=38).measure(grey8(with_disc(view)), view.keypoints)


def test_emissivity_replaces_an_r_jpegs_own_and_fits_no_other_file(view, tmp_path):
    (tmp_path / "a.jpg").write_bytes(r_jpeg(view.celsius, emissivity=0.8, true_emissivity=0.98))
    np.save(tmp_path / "a.npy", view.celsius)
    points = write_keypoints(tmp_path / "k.csv", [("a", view.keypoints)])
    (own,) = read_rows(canthus(tmp_path / "a.jpg", tmp_path / "own", keypoints=points).table)
    (skin,) = read_rows(
        canthus(tmp_path / "a.jpg", tmp_path / "skin", keypoints=points, emissivity=0.98).table
    )
    assert float(own["celsius"]) > LEFT_C + 2
    assert float(skin["celsius"]) == pytest.approx(LEFT_C, abs=0.1)
    with pytest.raises(InputError, match="only an R-JPEG"):
        canthus(tmp_path / "a.npy", tmp_path / "out", keypoints=points, unit="celsius", emissivity=0.98)


def test_a_small_lamp_is_not_taken_for_the_blackbody(view):
    frame = cv2.circle(with_disc(view), (135, 90), 3, 41, -1)
    (found,) = CanthusMeter("celsius", reference=38).measure(frame, view.keypoints)
    assert found.reference_celsius == pytest.approx(38)
