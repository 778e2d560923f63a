"""Seven real frames of 160906_pizza1."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest
from support.domes import label, reasons

from hpe_convert.cube import cube2pose
from hpe_convert.metrics import geodesic_deg
from hpe_datasets.conventions import angles_to_matrix
from hpe_datasets.readers.panoptic import read_calibration

NAME = "160906_pizza1"


def head_id(frame, camera, person):
    return f"{NAME}/00_{camera:02d}/{frame:08d}#{person}"


@pytest.fixture(scope="module")
def expected(samples):
    table = pd.read_csv(samples / "expected/pizza1_directmhp_labels.csv")
    return table.set_axis(list(map(head_id, table.frame, table.camera, table.person, strict=True)))


@pytest.fixture(scope="module")
def store(samples, tmp_path_factory):
    return label(samples / "panoptic", tmp_path_factory.mktemp("pizza"), stride=None)


def test_the_protocol_gives_exactly_the_published_heads(samples, expected, tmp_path):
    store = label(samples / "panoptic" / NAME, tmp_path, protocol="directmhp")
    spoils = expected.status.isin(["no_euler", "few_landmarks"])
    kept = expected[
        ~spoils.groupby([expected.frame, expected.camera]).transform("any") & (expected.status == "kept")
    ]
    assert sorted(store.heads["id"]) == sorted(kept.index)
    kept, box = kept.loc[store.heads["id"]], store.heads["box_xyxy"]
    np.testing.assert_allclose(store.heads["euler_deg"], kept[["yaw", "pitch", "roll"]], atol=0.001)
    np.testing.assert_array_equal(
        np.c_[box[:, :2], box[:, 2:] - box[:, :2]], kept[["box_x", "box_y", "box_w", "box_h"]]
    )


@pytest.mark.parametrize(
    ("head", "note"),
    [
        ((4905, 23, "b6"), "body_only"),
        ((5777, 0, 2), "few_landmarks"),
        ((6577, 0, 2), "bad_fit"),
        ((6328, 0, 2), "bad_fit"),
        ((3961, 8, 3), "hidden"),
        ((3961, 0, 2), "hidden"),
        ((4905, 23, 1), "hidden"),
        ((5777, 23, 1), "hidden"),
        ((3961, 0, 0), ""),  # Cut by the edge, but mostly in the picture.
        ((1613, 8, 4), ""),  # Behind a cup.
    ],
)
def test_known_cases(store, head, note):
    row = store.to_frame().set_index("id").loc[head_id(*head)]
    assert (row.note.partition(":")[0], row.ignore) == (note, bool(note))


def test_swapped_ids_leave_no_stray_bodies_and_the_faceless_sequence_is_listed(store):
    assert {name[-11:] for name in store.heads["id"] if "#b" in name} == {"00004905#b6"}
    assert reasons(store)["160906_band1"] == "no_face_data"


def test_poses_are_the_published_ones_moved_to_the_zero_of_300w_lp(store, expected):
    rows = np.flatnonzero(~store.heads["ignore"])
    published = angles_to_matrix(expected.loc[store.heads["id"][rows], ["yaw", "pitch", "roll"]])
    apart = geodesic_deg(store.heads["rotation_camera"][rows], published @ angles_to_matrix([0, -6.4, 0]))
    assert np.nanmedian(apart) < 2.5
    assert np.nanmax(apart) < 7


def test_noses_and_ear_lines(store, samples):
    folder = samples / "panoptic" / NAME
    cameras, noses, ears = read_calibration(folder / f"calibration_{NAME}.json"), [], []
    for frame in (1147, 1613, 3961, 4905, 5777, 6328, 6577):
        faces = json.loads((folder / f"hdFace3d/faceRecon3D_hd{frame:08d}.json").read_text())["people"]
        bodies = json.loads((folder / f"hdPose3d_stage1_coco19/body3DScene_{frame:08d}.json").read_text())[
            "bodies"
        ]
        joints = np.reshape([body["joints19"] for body in bodies], (-1, 19, 4))[..., :3]
        for face in faces:
            tip = np.reshape(face["face70"]["landmarks"], (70, 3))[30]
            body = joints[np.linalg.norm(joints[:, 1] - tip, axis=1).argmin()]
            for camera in range(31):
                for row in np.flatnonzero(
                    (store.heads["id"] == head_id(frame, camera, face["id"])) & ~store.heads["ignore"]
                ):
                    turn, lens = (
                        cameras.rotation[camera],
                        (cameras.intrinsics[camera], cameras.distortion[camera]),
                    )
                    pixel = cv2.projectPoints(tip[None], turn, cameras.translation_cm[camera], *lens)[
                        0
                    ].ravel()
                    pose, line = cube2pose(store.heads["cube"][row]), turn @ (body[16] - body[18])
                    noses.append(np.linalg.norm(pose.nose_xy - pixel) / pose.edge_px)
                    ears.append(
                        np.degrees(
                            np.arccos(store.heads["rotation_camera"][row, :, 0] @ line / np.linalg.norm(line))
                        )
                    )
    print(f"{len(ears)} heads: nose {np.median(noses):.2%}, ear line {np.median(ears):.2f} degrees")
    assert len(ears) == (~store.heads["ignore"]).sum()
    assert np.median(noses) < 0.03
    assert np.median(ears) < 4
