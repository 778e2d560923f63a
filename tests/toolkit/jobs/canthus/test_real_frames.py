import json

import cv2
import numpy as np
import pytest
from support.canthus import read_rows

from hpe_convert.jobs.canthus import CanthusMeter, canthus
from hpe_convert.metrics import face_size_px, nme_percent
from hpe_datasets.io.radiometric import decode_thermal
from hpe_datasets.keypoints import parse_openpose


def test_canthus_error_on_labelled_frames(samples, detector, tmp_path):
    labels = json.loads((samples / "sftl54" / "labels48.json").read_text())
    warm = samples / "radiometric" / "fahrenheit_54_points"
    labels["1_11178.npy"] = np.loadtxt(warm / "1_11178.txt")[:48, 1:3] * (640, 512)
    rows = read_rows(canthus(samples / "sftl54" / "gray", tmp_path / "a").table)
    rows += read_rows(canthus(warm, tmp_path / "b", unit="fahrenheit").table)
    assert sorted(row["image"] for row in rows) == sorted(labels)
    truth = np.array([labels[row["image"]] for row in rows])
    found = np.array(
        [[[row[f"{side}_{axis}"] for axis in "xy"] for side in ("right", "left")] for row in rows], float
    )
    errors = nme_percent(found, truth[:, [39, 42]], face_size_px(truth))
    print(f"mean canthus error {errors.mean():.2f}% on {len(rows)} frames; worst {errors.max():.2f}%")
    assert errors.mean() <= 3.7
    assert 34 < float(rows[-1]["celsius"]) < 36


def test_small_faces_beside_a_blackbody(samples, detector, tmp_path):
    folder = samples / "radiometric" / "lepton_centikelvin"
    bare, glasses = read_rows(canthus(folder, tmp_path, unit="centikelvin").table)
    blackbody = decode_thermal((folder / "frontal_a.png").read_bytes()).values.max() / 100 - 273.15
    assert 30 < float(bare["celsius"]) < blackbody - 1
    assert 25 < float(bare["right_refined_x"]) < float(bare["left_refined_x"]) < 60
    assert (glasses["celsius"], glasses["reason"]) == ("", "glasses")


def test_far_faces_in_a_group_are_listed(samples, detector, tmp_path):
    rows = read_rows(canthus(samples / "tfw" / "3312.png", tmp_path).table)
    assert [row["reason"] for row in rows] == ["too_small"] * 2
    assert [float(row["right_x"]) for row in rows] == pytest.approx([195, 273], abs=3)


def test_profiles_and_glasses_give_no_reading(samples, detector, tmp_path):
    rows = read_rows(canthus(samples / "terravic", tmp_path).table)
    read = {row["image"][:3] for row in rows if row["intensity"]}
    assert {"t11", "t22"} <= read <= {"t04", "t08", "t11", "t14", "t20", "t22"}


def test_other_views_of_a_frame_get_the_same_answer(samples, detector):
    def faces(name, scale, turn_deg=0, gamma=1):
        values = decode_thermal(next(samples.glob(name)).read_bytes()).values
        if gamma != 1:
            values = np.uint8(255 * (values / 255) ** gamma)
        size_wh = np.array(values.shape[::-1])
        matrix = scale * cv2.getRotationMatrix2D(size_wh / 2, turn_deg, 1)
        size = np.round(scale * size_wh).astype(int)
        frame = cv2.warpAffine(values, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        return [face for view in (frame, frame[:, ::-1]) for face in meter.measure(view)]

    meter = CanthusMeter()
    for change in ((1.25, -8), (0.9, 5), (0.85, 8), (2,)):
        for bare in ("terravic/t11*", "radiometric/*/frontal_a.png", "radiometric/*/*.npy"):
            assert [face.reason for face in faces(bare, *change)] == ["", ""]
    for change in ((1.25, -8), (1.7, 0, 1.5), (0.5,)):
        for glasses in ("terravic/t16*", "terravic/t25*"):
            assert [face.reason in ("glasses", "uncertain") for face in faces(glasses, *change)] == [True] * 2
        assert all(face.reason for face in faces("terravic/t19*", *change))


def test_real_files_of_other_formats(samples):
    values, unit = decode_thermal((samples / "radiometric" / "no_faces" / "ax8.jpg").read_bytes())
    assert (values.shape, unit) == ((60, 80), "celsius")
    assert 24 < values.min() < values.max() < 26
    people = [parse_openpose(path.read_bytes()) for path in sorted((samples / "openpose").glob("*.json"))]
    assert [len(one) for one in people] == [1, 3, 1]
    assert np.isnan(people[0][0, 3, 0])


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("TKO8-810440-20", 3),
        ("20210523-214354", 1),
        ("20210401-142114", 1),
        ("fs-1228-810781", 0),
        ("fs-1220-814636", 0),
    ],
)
def test_each_bare_eyed_person_of_a_recording_is_read_once(name, count, samples, detector, tmp_path):
    result = canthus(
        samples / "lepton_recordings" / f"{name}.mkv", tmp_path, unit="centikelvin", reference=38
    )
    readings = [float(row["celsius"]) for row in read_rows(result.people) if not row["reason"]]
    assert len(readings) == count
    assert all(34 < value < 39 for value in readings)
