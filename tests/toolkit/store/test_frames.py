import pickle
import shutil

import numpy as np
import pytest

from hpe_convert import relabel
from hpe_convert.store.frames import open_frames
from hpe_datasets.errors import InputError


def test_a_store_gives_the_frames_of_its_source_under_the_same_names(rendered_pairs, clean_store):
    files, stored = open_frames(rendered_pairs), open_frames(clean_store.path)
    parts = [pickle.loads(pickle.dumps(part)) for part in stored.parts(5)]
    frames = [frame for part in parts for frame in part.frames()]
    for ours, theirs in zip(frames, files.frames(), strict=True):
        assert (ours.entry[:2], ours.size_wh, ours.encoded()) == (
            theirs.entry[:2],
            theirs.size_wh,
            theirs.encoded(),
        )
        np.testing.assert_array_equal(ours.pixels()[..., ::-1], clean_store.image(ours.entry.row))
        assert (ours.entry.name, theirs.entry.name) == ours.entry[:2]
    assert stored.index().find("AFLW2000\\IMAGE00003.JPG") == files.index().find("image00003") == 3
    assert b"image00011" not in pickle.dumps(parts[0])
    assert list(stored.inputs()) == [clean_store.path]


def test_the_stamp_follows_the_pixels(rendered_pairs, clean_store, tmp_path):
    copy = shutil.copytree(clean_store.path, tmp_path / "copy")
    crops = relabel(rendered_pairs, tmp_path / "crops", size=32, workers=1)
    assert open_frames(copy).stamp() == open_frames(clean_store).stamp() != open_frames(crops).stamp()


def test_a_store_that_goes_stops_the_reading(clean_store, tmp_path):
    source = open_frames(shutil.copytree(clean_store.path, tmp_path / "copy"))
    source.path.rename(tmp_path / "away")
    with pytest.raises(FileNotFoundError):
        list(source.frames())


def test_a_store_without_images_is_refused(rendered_pairs, tmp_path):
    with pytest.raises(InputError, match="labels only"):
        open_frames(relabel(rendered_pairs, tmp_path / "out", images=False, workers=1))


def test_another_command_s_result_is_a_folder_of_images(rendered_pairs, tmp_path):
    folder = shutil.copytree(rendered_pairs, tmp_path / "export")
    (folder / ".journal").write_text('{"kind": "export"}\n')
    assert len(open_frames(folder).entries) == 12
