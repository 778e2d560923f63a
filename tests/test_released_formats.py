"""What a released version wrote must open whole for good, so the files in `released` are never written again.

`store-1` is `relabel` and `split` of a table of three rendered heads, each in a 30 px box, and one absent image.
"""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import hpe_convert

STORE_1 = Path(__file__).parent / "released" / "store-1"
ANGLES_DEG = np.array([(0, 0, 0), (40, -10, 5), (-150, 15, -20)])


def test_store_format_1_opens_whole():
    store = hpe_convert.open_store(STORE_1)
    yaw, pitch, roll = ANGLES_DEG.T
    expected = Rotation.from_euler("XYZ", np.c_[-pitch, yaw, roll], degrees=True).as_matrix()
    assert store.heads["id"].tolist() == ["head0#0", "head1#0", "head2#0"]
    assert store.heads["group"].tolist() == ["person0", "person1", "person2"]
    np.testing.assert_allclose(store.heads["rotation"], expected, atol=1e-6)
    np.testing.assert_allclose(store.heads["euler_deg"], ANGLES_DEG, atol=1e-4)
    np.testing.assert_allclose(store.heads["cube"][0], [(12, 10), (36, 10), (36, 34), (12, 34)] * 2)
    assert [store[row]["image"].shape for row in range(3)] == [(40, 48, 3)] * 3
    assert store.split("default", "train").tolist() == [1, 2]
    assert store.skipped()[["id", "reason"]].to_numpy().tolist() == [["absent", "no_image"]]


def test_store_format_1_is_a_source(tmp_path):
    old, new = hpe_convert.open_store(STORE_1), hpe_convert.relabel(STORE_1, tmp_path / "copy")
    np.testing.assert_array_equal(new.heads["cube"], old.heads["cube"])
    assert new.image_bytes(2) == old.image_bytes(2)
    assert new.split("default", "test").tolist() == [0]
