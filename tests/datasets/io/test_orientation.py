import io
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.landmark_files import format_pts
from support.pictures import ORIENTATIONS, turned_image
from support.thermal import face

from hpe_convert import relabel, thermal
from hpe_datasets.exif import turn_upright
from hpe_datasets.io.files import FileTree
from hpe_datasets.io.images import decode_image
from hpe_datasets.io.orientation import decode_upright, drop_orientation, orientation_of
from hpe_datasets.io.radiometric import decode_thermal
from hpe_datasets.records import Item, load_image

NOISE = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)


def as_viewers_show(data):
    pixels = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_loaded_image_is_upright_and_has_no_tag(tmp_path, orientation, suffix):
    data = turned_image(NOISE, orientation, suffix)
    assert np.abs(decode_upright(data).astype(int) - NOISE).mean() < 3
    (tmp_path / f"a{suffix}").write_bytes(data)
    tree = FileTree(tmp_path)
    item = Item("a", f"a{suffix}", tree.files[0])
    plain, size_wh = load_image(tree, item, True, lossless=True)
    assert (orientation_of(plain), size_wh, plain == data) == (1, (40, 30), orientation == 1)
    np.testing.assert_array_equal(decode_image(plain), as_viewers_show(data))
    assert load_image(tree, item, False) == (b"", (40, 30))


@pytest.mark.parametrize(
    ("dtype", "suffix"), [("u1", ".jpg"), ("u2", ".png"), ("u2", ".tif"), ("f4", ".tif")]
)
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_turning_a_thermal_frame_costs_no_precision(orientation, dtype, suffix):
    values = NOISE[..., 0].astype(dtype) * np.array(1 if dtype == "u1" else 199, dtype)
    data = turned_image(values, orientation, suffix)
    expected = as_viewers_show(data) if suffix == ".jpg" else values
    for file in (data, turn_upright(data)):
        np.testing.assert_array_equal(decode_thermal(file).values, expected, strict=True)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_an_r_jpeg_keeps_its_temperatures(samples, orientation):
    original = drop_orientation((samples / "radiometric/no_faces/ax8.jpg").read_bytes())
    exif = Image.Exif()
    exif[0x0112] = orientation
    block = exif.tobytes()
    data = original[:2] + b"\xff\xe1" + (len(block) + 2).to_bytes(2) + block + original[2:]
    grid = Image.fromarray(decode_thermal(original).values)
    grid.getexif()[0x0112] = orientation
    expected = np.array(ImageOps.exif_transpose(grid))
    plain = turn_upright(data)
    assert (orientation_of(plain), decode_image(plain).shape) == (1, as_viewers_show(data).shape)
    for file in (data, plain):
        values, unit = decode_thermal(file)
        np.testing.assert_array_equal(values, expected)
        assert unit == "celsius"


def test_thermal_stores_the_upright_picture(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (480, 640), np.uint8)
    (source := tmp_path / "in").mkdir()
    files = [turned_image(pixels, orientation) for orientation in ORIENTATIONS]
    for number, data in enumerate(files):
        (source / f"{number}.jpg").write_bytes(data)
        (source / f"{number}.pts").write_bytes(format_pts(face((5 * number, 0, 0))))
    store = thermal(source, tmp_path / "out", workers=1)
    assert store.images["size_wh"].tolist() == [[640, 480]] * 8
    for row, data in enumerate(files):
        np.testing.assert_array_equal(store.image(row), as_viewers_show(data))


def test_a_tag_added_to_a_benchmark_s_image_is_dropped(rendered_pairs, tmp_path):
    source = shutil.copytree(rendered_pairs, tmp_path / "in")
    original = (source / "image00000.jpg").read_bytes()
    exif = Image.Exif()
    exif[0x0112] = 6
    block = exif.tobytes()
    (source / "image00000.jpg").write_bytes(
        original[:2] + b"\xff\xe1" + (len(block) + 2).to_bytes(2) + block + original[2:]
    )
    assert relabel(source, tmp_path / "out", workers=1).image_bytes(0) == original
