import unicodedata

import numpy as np
import pytest

from hpe_datasets.io.files import FileTree
from hpe_datasets.io.names import NameIndex, TreeIndex
from hpe_datasets.keypoints import KeypointFiles

PATH_OF_ID = {
    "a/1": "a/1.jpg",
    "c/1": "c/1.jpg",
    "deep/er/tête": "deep/er/tête.png",
    "01/frame_00003": "01/frame_00003_pose.txt",
    "clip/000012": "clip.mp4#12",
    "clip/000001": "clip.mp4#1",
    "twin.jpg": "twin.jpg",
    "twin.png": "twin.png",
    "Case": "Case.png",
    "case": "case.png",
    "v1.2": "v1.2.png",
    "face": "face.png",
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a/1", "a/1"),
        ("A\\1.JPG", "a/1"),
        ("./a//1.mat", "a/1"),
        ("a/1.png", "a/1"),
        ("D:\\data\\c\\1.jpg", "c/1"),
        ("b/1", None),
        ("1.jpg", None),
        (unicodedata.normalize("NFD", "ER/TÊTE"), "deep/er/tête"),
        ("other/er/tête", None),
        ("faces_0/01/frame_00003_rgb.png", "01/frame_00003"),
        ("02/frame_00003_rgb.png", None),
        ("face_rgb.png", None),
        ("videos/CLIP#12", "clip/000012"),
        ("clip.mp4#1", "clip/000001"),
        ("clip.mp4#2", None),
        ("clip.mp4", None),
        ("twin", None),
        ("x/TWIN.PNG", "twin.png"),
        ("twin.bmp", None),
        ("Case.jpg", "Case"),
        ("CASE", None),
        ("V1.2", "v1.2"),
        ("v1", None),
        ("", None),
    ],
)
def test_a_name_finds_one_image_or_none(name, expected):
    ids = list(PATH_OF_ID)
    row = NameIndex(ids, list(PATH_OF_ID.values())).find(name)
    assert (None if row is None else ids[row]) == expected


def test_what_is_found_on_disk_is_found_in_the_store_made_from_it(tmp_path):
    rng = np.random.default_rng(0)
    paths = [f"{folder}/Img_{number}.jpg" for folder in ("a", "b", "a/é") for number in range(5)]
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
        (tmp_path / path).with_suffix(".txt").touch()
    on_disk, in_store = TreeIndex(FileTree(tmp_path)), NameIndex([path[:-4] for path in paths], paths)
    changes = (
        str.upper,
        lambda name: name.replace("/", "\\"),
        lambda name: name[:-4],
        lambda name: unicodedata.normalize("NFD", name),
    )
    for row in rng.integers(len(paths), size=100):
        name = paths[row]
        for change in changes:
            name = change(name) if rng.random() < 0.5 else name
        assert on_disk.resolve([name], [""])[1] == [paths[row]]
        assert in_store.find(name) == row
    assert on_disk.find("a/Img_0.png") is None, "a file of another format may be another picture"


def test_keypoints_may_lie_in_a_folder_of_their_own_but_not_in_another_person_s():
    files = KeypointFiles(dict.fromkeys(["keypoints/x", "a/1", "y.jpg"], np.zeros((1, 5, 3))))
    assert files.key_for("images/x.png") == "keypoints/x"
    assert files.key_for("b/1.png") is None
    assert files.key_for("y.png") is None
