import io
import struct
import zipfile
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

from hpe_datasets.errors import BadSample, InputError
from hpe_datasets.io import files
from hpe_datasets.io.images import check_image, decode_image, encode_image
from hpe_datasets.io.matfile import read_mat
from hpe_datasets.io.tables import format_csv, read_table

PIXELS = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)


def encoded(suffix):
    return cv2.imencode(suffix, PIXELS)[1].tobytes()


def reason_of(call, *arguments):
    with pytest.raises(BadSample) as caught:
        call(*arguments)
    return caught.value.reason


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tiff", ".webp", ".ppm"])
def test_whole_images_pass_and_cut_ones_do_not(suffix):
    data = encoded(suffix)
    assert check_image(data).size_wh == (40, 30)
    for length in (0, 3, 20, 200, len(data) // 2):
        assert reason_of(check_image, data[:length]) in ("truncated_image", "broken_image")


def test_jpeg_markers():
    data = encoded(".jpg")
    assert check_image(data + bytes(5000)).kind == "jpeg", "cameras append data"
    with_thumbnail = data[:2] + b"\xff\xe1" + struct.pack(">H", len(data) + 2) + data + data[2:]
    assert reason_of(check_image, with_thumbnail[:-100]) == "truncated_image"
    assert reason_of(check_image, data[:20] + bytes(100) + data[120:]) == "broken_image"
    progressive = io.BytesIO()
    Image.fromarray(PIXELS).save(progressive, "JPEG", progressive=True)
    assert check_image(progressive.getvalue()).size_wh == (40, 30)


def test_too_many_pixels_are_refused_from_the_header():
    data = bytearray(encoded(".png"))
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    assert reason_of(decode_image, bytes(data)) == "broken_image"
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    assert reason_of(decode_image, bytes(data)) == "too_large"


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_deep_images_keep_their_values(dtype):
    pixels = PIXELS[..., 0].astype(dtype) * 200
    np.testing.assert_array_equal(decode_image(encode_image(pixels)), pixels, strict=True)


def mat_bytes(compress):
    rng = np.random.default_rng(0)
    variables = {
        f"v_{kind}": (100 * rng.random((3, 5))).astype(kind) for kind in ("f4", "f8", "i2", "u2", "u1", "i8")
    }
    stream = io.BytesIO()
    others = {
        "text": "abc",
        "record": {"a": 1},
        "a_name_of_many_letters_" * 2: 1.0,
        "empty": np.zeros((0, 0)),
    }
    savemat(stream, others | variables | {"x": np.uint8(7)}, do_compression=compress)
    return stream.getvalue(), [name.encode() for name in [*variables, "x"]]


@pytest.mark.parametrize("compress", [False, True])
def test_mat_files_agree_with_scipy(compress):
    data, names = mat_bytes(compress)
    ours, theirs = read_mat(data, [*names, b"text", b"absent"], "a.mat"), loadmat(io.BytesIO(data))
    assert sorted(ours) == sorted(names)
    for name in names:
        np.testing.assert_array_equal(ours[name], theirs[name.decode()].astype(float), strict=True)


def test_a_damaged_compressed_mat_file_never_gives_other_numbers():
    data, names = mat_bytes(True)
    clean = read_mat(data, names, "a.mat")
    refused = 0
    for at in range(128, len(data)):
        try:
            variables = read_mat(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :], names, "a.mat")
        except BadSample:
            refused += 1
            continue
        for name, values in variables.items():
            np.testing.assert_array_equal(values, clean[name])
    assert refused > 500


@pytest.mark.parametrize(
    "text",
    [
        "id,yaw\n007,1.5\nb,-2\n",
        "\ufeffID;Yaw\r\n007;1,5\r\nb;-2\r\n",
        "My poses, 2026\n\nId\t YAW \n\n007\t1.5\n\t\nb\t-2",
        'id,yaw,\n"007","1,5",\n,,\nb, -2,\n',
        "id,yaw\r007,1.5\rb,-2\r",
    ],
)
def test_tables_as_people_save_them(text):
    table = read_table(text.encode(), ["id"], name="t.csv")
    assert table.text("id").tolist() == ["007", "b"]
    assert table.numbers("yaw").tolist() == [[1.5], [-2]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"id;yaw\na;1,234\nb;1.5\n", "line 2.*decimal mark"),
        (b"id,yaw\na,1,5\nb,2,5\n", "does not fit"),
        (b"id,yaw,Yaw\na,1,2\n", "more than one column"),
        (b"name,yaw\na,1\n", "no header row"),
        ("id,yaw\né,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_ambiguous_tables_name_the_cause(data, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_table(data, ["id"], name="t.csv").numbers("yaw")


def test_text_stays_text_in_a_spreadsheet_and_comes_back():
    texts = ["=1+1", "+x", "-x", "@x", "'=x", "'plain", "a,b", 'a"\nb', "NA", " x", " =x", "' x"]
    data = format_csv(["id", "n"], [(text, -1.5) for text in texts])
    assert b"\n'=1+1,-1.5" in data
    assert read_table(data, ["id"]).text("id").tolist() == texts


def test_limits(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.mat", bytes(files.MAX_LABEL_BYTES + 1))
    (tmp_path / "b.zip").write_bytes((tmp_path / "a.zip").read_bytes())
    tree = files.FileTree(tmp_path / "a.zip")
    assert reason_of(tree.read, tree.files[0]) == "too_large"
    monkeypatch.setattr(files, "_SMALL_ZIP_BYTES", 1000)
    with pytest.raises(InputError, match="expands to"):
        _ = files.FileTree(tmp_path / "b.zip").files


def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real" / "a.jpg").touch()
    (tmp_path / "real" / "up").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    assert [file.name for file in files.FileTree(tmp_path).files] == ["link/a.jpg", "real/a.jpg"]


def test_one_bad_cell_in_a_long_table_with_decimal_commas():
    numbers = read_table(b"id;yaw\n" + b"a;1,5\n" * 300_000 + b"b;n/a\n", ["id"]).numbers("yaw")
    assert (numbers[:-1] == 1.5).all()
    assert np.isnan(numbers[-1])


def test_accents_in_a_zip_that_does_not_declare_utf8(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("tXXte.mat", "x")
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"XX", "ê".encode()))
    tree = files.FileTree(tmp_path / "a.zip")
    assert [(file.name, tree.read(file)) for file in tree.files] == [("tête.mat", b"x")]
