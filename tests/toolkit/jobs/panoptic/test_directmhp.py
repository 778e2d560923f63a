"""The benchmark's recipe, against a slow version written from its description."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.domes import SIZE_WH, actor, film, label, numbered, one_frame, people, reasons, sequence

from hpe_convert.jobs.panoptic import directmhp
from hpe_convert.synth.panoptic import actors_at, write_calibration
from hpe_datasets.errors import InputError
from hpe_datasets.io.images import encode_image
from hpe_datasets.readers.panoptic.sequence import still_name


def slow_label(points, cameras, row):
    a, b = directmhp.REFERENCE_CM * (1, -1, -1), points[directmhp.LANDMARKS]
    turn = Rotation.align_vectors(b - b.mean(0), a - a.mean(0))[0]
    scale = (turn.apply(a - a.mean(0)) * (b - b.mean(0))).sum() / ((a - a.mean(0)) ** 2).sum()
    x, y, z = Rotation.from_matrix(cameras.rotation[row] @ turn.as_matrix() @ np.diag([1, -1, -1])).as_euler(
        "XYZ", True
    )
    solutions = (np.array([(y, -x, z), (180 - y, 180 - x, z + 180)]) + 180) % 360 - 180
    angles = [s for s in solutions if np.abs(s[1:]).max() < 90]
    sphere = [
        (18 * np.cos(t) * np.sin(p), 18 * np.sin(t) * np.sin(p) + 5, 18 * np.cos(p) - 5)
        for t in np.radians(range(0, 360, 10))
        for p in np.radians(range(0, 180, 10))
    ]
    world = scale * turn.apply(sphere - a.mean(0)) + b.mean(0)
    lens = cameras.intrinsics[row], cameras.distortion[row]
    pixels = cv2.projectPoints(world, cameras.rotation[row], cameras.translation_cm[row], *lens)[0][:, 0]
    return angles, np.clip([*pixels.min(0), *pixels.max(0)], 0, [1920, 1080] * 2).astype(int)


def test_angles_boxes_and_whole_image_drops(tmp_path):
    actors = actors_at(3, 6)
    store = one_frame(tmp_path, *people(*actors), camera_count=15, protocol="directmhp")
    cameras, expected = write_calibration(tmp_path / "again", 15, (1920, 1080)), {}
    for row in range(15):
        found = [slow_label(person.landmarks_cm, cameras, row) for person in actors]
        if all(angles for angles, _ in found):
            for n, (angles, box) in enumerate(found):
                width, height = box[2:] - box[:2]
                if width < 1.5 * height and height < 1.5 * width:
                    expected[f"seq/00_{row:02d}/00000000#{n}"] = angles, box
    assert 40 < len(expected) < 90
    assert store.heads["id"].tolist() == list(expected)
    np.testing.assert_allclose(
        store.heads["euler_deg"], [angles[0] for angles, _ in expected.values()], atol=0.01
    )
    np.testing.assert_allclose(store.heads["box_xyxy"], [box for _, box in expected.values()], atol=1)
    assert set(reasons(store).values()) == {"no_euler", "bad_box"}
    assert (store.manifest["protocol"], store.manifest["rotation_frame"]) == ("directmhp", "camera")


def test_a_bad_box_costs_one_head_and_a_weak_face_the_image(tmp_path):
    faces, _ = people(actor(), actor(z=60), actor(178), actor(z=-230))
    store = one_frame(tmp_path, faces, protocol="directmhp")
    assert store.heads["ignore"].tolist() == [False, False]  # The second is hidden, and stays.
    assert reasons(store) == {f"seq/00_00/00000000#{n}": "bad_box" for n in (2, 3)}
    with pytest.raises(InputError, match="1 few_landmarks"):
        one_frame(tmp_path, [*faces, (-1, np.full((70, 3), np.nan))], protocol="directmhp")


def test_the_split_holds_for_crops(tmp_path):
    folder = sequence(tmp_path / "171204_pose3", [0], 1)
    (path := folder / still_name(0, 0)).parent.mkdir(parents=True)
    path.write_bytes(encode_image(numbered(0)))
    store = label(folder, protocol="directmhp", images=True, size=32)
    assert len(store.split("directmhp", "train")) == store.image_count == 2


def test_sequences_strides_and_split(tmp_path):
    root = tmp_path / "all"
    sequence(root / "171204_pose3", [0, 60, 61, 180])
    sequence(root / "171026_pose3", [0, 60, 180, 9060])
    sequence(root / "171204_pose1", [0])
    store = label(root, protocol="directmhp", stride=None, cameras=[0])
    train = [f"171204_pose3/00_00/{frame:08d}" for frame in (0, 60, 180)]
    val = [f"171026_pose3/00_00/{frame:08d}" for frame in (0, 180)]
    assert store.images["id"].tolist() == val + train
    assert reasons(store)["171204_pose1"] == "not_in_protocol"
    assert set(store.heads["group"][store.split("directmhp", "val")]) == {"171026_pose3"}
    assert len(store.split("directmhp", "train")) == 6

    chosen = label(root, protocol="directmhp", stride=61, cameras=[1], sequences=["171204_pose3"])
    assert chosen.images["id"].tolist() == ["171204_pose3/00_01/00000000", "171204_pose3/00_01/00000061"]
    assert (chosen.manifest["options"]["stride"], chosen.manifest["options"]["cameras"]) == (61, [1])
    assert [directmhp.stride_for(count, 29.97) for count in (9020, 9021)] == [60, 180]


def test_a_frame_that_compresses_too_well_is_dropped(tmp_path):
    folder = sequence(tmp_path / "seq", range(2), 1)
    busy = np.random.default_rng(0).integers(0, 255, (*SIZE_WH[::-1], 3), np.uint8)
    film(folder, 0, [busy, 0 * numbered(1)])
    assert reasons(label(folder, protocol="directmhp", images=True)) == {"seq/00_00/00000001": "blank_frame"}
