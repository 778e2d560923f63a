import numpy as np
import pytest
from scipy.io import loadmat, savemat

from hpe_convert import InputError, relabel
from hpe_convert.synth.faces import aflw2000_variables, random_faces
from hpe_datasets.io.files import File, FileTree
from hpe_datasets.io.images import encode_image
from hpe_datasets.landmarks import MIRROR_ORDER
from hpe_datasets.readers.w300lp import W300Lp, source_face
from hpe_datasets.records import ReadOptions

NAMES = [
    "AFW/AFW_7_1_0",
    "AFW/AFW_7_1_1",
    "AFW/AFW_7_1_10",
    "AFW_Flip/AFW_7_1_0",
    "IBUG/IBUG_image_092 _01_0",
]


@pytest.fixture(scope="module")
def faces():
    return list(random_faces(len(NAMES)))


@pytest.fixture
def root(faces, tmp_path):
    root = tmp_path / "300W_LP"
    for name, face in zip(NAMES, faces, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        points = (face if name.endswith("_0") else faces[0]).landmarks[:, :2] + 1
        pose = aflw2000_variables(face, np.random.default_rng(0))["Pose_Para"]
        savemat(
            root / f"{name}.mat",
            {"Pose_Para": pose, "pt2d": (points[MIRROR_ORDER] if "Flip" in name else points).T},
        )
        (root / f"{name}.jpg").write_bytes(encode_image(face.pixels))
    (root / "landmarks" / "AFW").mkdir(parents=True)
    savemat(root / "landmarks" / "AFW" / "AFW_7_1_1_pts.mat", {"pts_2d": faces[1].landmarks[:, :2] + 1})
    return root


def test_ids_groups_noses_and_landmarks(root, faces, tmp_path):
    store = relabel(root, tmp_path / "out")
    assert store.images["id"].tolist() == NAMES
    assert store.heads["group"].tolist() == ["AFW_7_1"] * 4 + ["IBUG_image_092 _01"]
    assert store.skipped().empty
    np.testing.assert_allclose(
        store.heads["cube"][:, :4].mean(axis=1), [face.nose_xy for face in faces], atol=0.01
    )
    expected = np.array([face.landmarks[:, :2] for face in faces])
    expected[2] = np.nan  # A rotated copy with no landmarks of its own.
    np.testing.assert_allclose(store.heads["landmarks"], expected, atol=1e-3)


def test_one_flipped_folder_is_still_known_as_flipped(root, faces, tmp_path):
    store = relabel(root / "AFW_Flip", tmp_path / "out")
    assert store.images["id"].tolist() == ["AFW_Flip/AFW_7_1_0"]
    np.testing.assert_allclose(store.heads["landmarks"][0], faces[3].landmarks[:, :2], atol=1e-3)


def test_a_folder_of_two_datasets_is_refused(root, source, tmp_path):
    with pytest.raises(InputError, match="aflw2000 and 300w-lp"):
        relabel(tmp_path, tmp_path / "out")


def test_real_files(samples, tmp_path):
    store = relabel(samples / "300W_LP", tmp_path / "out")
    assert (len(store), len(set(store.heads["group"]))) == (10, 4)
    for sample in store:
        points = sample["landmarks"]
        stored = loadmat(samples / "300W_LP" / f"{sample['image_id']}.mat")["Pose_Para"][0]
        np.testing.assert_allclose(sample["euler_deg"], np.degrees(stored[[1, 0, 2]]), atol=1e-4)
        if sample["image_id"].endswith("_0"):
            assert np.linalg.norm(sample["cube"][:4].mean(axis=0) - points[30]) < 9
            assert points[39, 0] < points[42, 0]
        else:
            assert np.isnan(points).all()


def test_all_real_names(samples, tmp_path):
    names = (samples / "expected" / "300W_LP_all_names.txt").read_text().splitlines()
    tree = FileTree(tmp_path)
    tree.files = [File(f"300W_LP/{name}.{suffix}", 1, 1) for name in names for suffix in ("jpg", "mat")]
    ids = [item.id for item in W300Lp(tree, ReadOptions()).list_items().items]
    assert sorted(ids) == sorted(names)
    assert (len(set(ids)), len(set(map(source_face, ids)))) == (122_450, 3837)


@pytest.mark.parametrize("name", NAMES[:3], ids=["own_points", "points_file", "no_points"])
def test_a_resized_picture_is_noticed(root, tmp_path, name):
    (root / f"{name}.jpg").write_bytes(encode_image(np.full((300, 300, 3), 128, np.uint8)))
    store = relabel(root, tmp_path / "out")
    assert store.skipped()[["id", "reason"]].to_numpy().tolist() == [[name, "size_mismatch"]]
